"""An eval as the page reads it."""

import json
from contextlib import suppress
from typing import Any

from cogloom.spec.sketch import Sketch
from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.util.values import as_text, shorten
from cogloom.viewer.diagram import diagram_of
from cogloom.viewer.page import picture_for

MOST_CASES = 2000


def _summary(row: dict[str, Any]) -> dict[str, Any] | None:
    with suppress(ValueError):
        return found if isinstance(found := json.loads(row["summary"] or "null"), dict) and "scores" in found else None
    return None


def _heading(database: Database, row: dict[str, Any], summary: dict[str, Any] | None) -> dict[str, Any]:
    if StoredEval(database, row["eval_id"]).lease().is_held:
        status = "running"
    else:
        status = (
            "interrupted"
            if not summary
            else "completed"
            if summary["passed"] and not summary["gates"]
            else "passed"
            if summary["passed"]
            else "failed"
        )
    return {key: row[key] for key in ("eval_id", "name", "started")} | {"status": status}


def evals_for(database: Database, limit: int) -> list[dict[str, Any]]:
    pairs = [(row, _summary(row)) for row in StoredEval.newest(database, limit)]
    return [
        _heading(database, row, summary) | {"scores": summary["scores"] if summary else {}} for row, summary in pairs
    ]


def eval_for(database: Database, name: str) -> dict[str, Any]:
    """Its cases come worst first, so that a limit on them hides only those that passed."""
    stored = StoredEval.find(database, name)
    summary, cases, unreadable = _summary(row := stored.row()), [], 0
    for text in stored.case_texts().values():
        try:
            if (case := json.loads(text))["without"] is None and case.get("variant") is None:
                cases.append(_case(case))
        except (ValueError, LookupError, TypeError):
            unreadable += 1
    cases.sort(key=lambda case: (not case["falls_short"], len(case["id"]), case["id"], case["repeat"]))
    picture = (
        picture_for(diagram_of(Sketch.model_validate(sketch)))
        if (sketch := summary and summary.pop("sketch", None))
        else None
    )
    (summary or {}).pop("origin", None)
    counts = {"total": len(cases), "short": sum(case["falls_short"] for case in cases), "unreadable": unreadable}
    return (
        _heading(database, row, summary)
        | counts
        | {"summary": summary, "picture": picture, "cases": cases[:MOST_CASES]}
    )


def _case(case: dict[str, Any]) -> dict[str, Any]:
    results = [
        {key: result[key] for key in ("name", "score", "reason", "error")} | {"falls_short": not result["passed"]}
        for result in case["results"]
        if result["applies"]
    ]
    given = (
        case["input"].get("input", "")
        if isinstance(case["input"], dict) and "input" in case["input"]
        else case["input"]
    )
    texts = {"input": given, "output": case["output"], "ground_truth": case["ground_truth"]}
    return {
        **{key: case[key] for key in ("id", "repeat", "error", "run_ids")},
        **{key: "" if value is None else shorten(as_text(value), 300) for key, value in texts.items()},
        "results": results,
        "falls_short": bool(case["error"]) or any(result["falls_short"] for result in results),
    }
