"""An eval, a benchmark or a tuning as the page reads it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from cogloom.evals.reports.comparisons import changed_cases
from cogloom.evals.reports.wording import faults_of, verdict_on
from cogloom.evals.scoring.cases import Case
from cogloom.spec.sketch import Sketch
from cogloom.stores.database import Database
from cogloom.stores.evals import TUNING, StoredEval
from cogloom.util.values import digest
from cogloom.viewer.diagram import diagram_of
from cogloom.viewer.page import picture_for
from cogloom.viewer.paging import paged

MOST_CASES = 2000  # In each list.
Groups = dict[tuple[str | None, str | None], list[Case]]  # By the node that was left out, and the variant.


def summary_in(row: dict[str, Any]) -> dict[str, Any] | None:
    """None until it has ended."""
    with suppress(ValueError):
        if isinstance(found := json.loads(row["summary"] or "null"), dict) and found.keys() & {"scores", "tuning"}:
            return found
    return None


def _heading(database: Database, row: dict[str, Any], summary: dict[str, Any] | None) -> dict[str, Any]:
    if StoredEval(database, row["eval_id"]).lease().is_held:
        status = "running"
    elif not summary:
        status = "interrupted"
    elif "tuning" in summary:
        status = "completed"
    else:
        status = "failed" if not summary["passed"] else "passed" if summary["gates"] else "completed"
    return {key: row[key] for key in ("eval_id", "name", "started")} | {"status": status}


def evals_for(database: Database, page: int) -> dict[str, Any]:
    place, found = paged(page, StoredEval.newest(database, 0)[1]), []
    for row in StoredEval.newest(database, place["size"], place["skip"])[0]:
        summary = summary_in(row)
        tuning = (summary or {}).get("tuning")
        scores = {key: tuning[key] for key in ("before", "after")} if tuning else summary["scores"] if summary else {}
        found.append(_heading(database, row, summary) | {"scores": scores})
    return place | {"evals": found}


def eval_for(database: Database, name: str, known: str = "") -> dict[str, Any]:
    """Only its stamp, if that is still the one that is `known`."""
    stored = StoredEval.find(database, name)
    summary = summary_in(row := stored.row())
    heading = _heading(database, row, summary)
    if (stamp := digest(heading, row["summary"], stored.size(), stored.blame.size())) == known:
        return {"stamp": stamp}
    if stored.eval_id.startswith(TUNING):
        return heading | {"stamp": stamp, "tuning": _tuning(summary["tuning"], stored) if summary else None}
    groups, unreadable = cases_of(stored)
    sketch = summary and summary.pop("sketch", None)
    first = next((variant["name"] for variant in (summary or {}).get("variants", ())), None)
    return heading | {
        "stamp": stamp,
        "unreadable": unreadable,
        "summary": summary and {key: value for key, value in summary.items() if key not in ("origin", "asked")},
        "picture": picture_for(diagram_of(Sketch.model_validate(sketch))) if sketch else None,
        "comparisons": list(_comparisons(summary, groups, cases_of(stored.baseline)[0])) if summary else [],
        "lists": [_listed(f"without {cut}" if cut else name or first, its) for (cut, name), its in groups.items()],
        "blame": blame_of(stored),
    }


def cases_of(stored: StoredEval, run_id: str | None = None) -> tuple[Groups, int]:
    """With how many could not be read. Given a run, only those that mention it."""
    groups: Groups = defaultdict(list, {(None, None): []})
    unreadable = 0
    for text in stored.case_texts(run_id).values():
        try:
            case = Case.model_validate_json(text)
            groups[case.without, case.variant].append(case)
        except ValueError:
            unreadable += 1
    return groups, unreadable


def blame_of(stored: StoredEval, run_id: str | None = None) -> list[dict[str, Any]]:
    """What `blame` found about the cases that still fail in the same runs. Given a run, about its case alone."""
    found = []
    for text in stored.blame.case_texts(run_id).values():
        with suppress(ValueError, LookupError):
            found.append(json.loads(text)["found"])
    failing = [case.run_ids for case in cases_of(stored, run_id)[0][None, None] if faults_of(case)] if found else []
    return sorted((each for each in found if each["run_ids"] in failing), key=_order)


def _order(case: dict[str, Any]) -> tuple[Any, ...]:
    return len(case["id"]), case["id"], case["repeat"]


def _comparisons(summary: dict[str, Any], groups: Groups, baseline: Groups) -> Iterator[dict[str, Any]]:
    main = groups[None, None]
    directions = {name: each["higher_is_better"] for name, each in summary["evaluators"].items()}

    def compared(now: list[Case], before: list[Case], scores: dict[str, Any], costs: dict[str, Any]) -> dict[str, Any]:
        found = changed_cases(now, before, directions)
        spent = {f"{key.replace('_', ' ')} a case": costs[key] for key in ("model_calls", "tokens") if key in costs}
        return {
            "scores": {name: pair | {"said": verdict_on(pair, found["changes"])} for name, pair in scores.items()},
            "costs": {name: pair | {"said": verdict_on(pair, ())} for name, pair in spent.items()},
            "errors": sum(bool(case.error) for case in now),
            "total": len(now),
            **{kind: len(found[kind]) for kind in ("regressed", "improved")},
            "changes": found["changes"][:MOST_CASES],
        }

    if summary["baseline"]:
        named = {"kind": "baseline", "name": summary.get("baseline_name"), "has_cases": "baseline_name" in summary}
        yield named | compared(main, baseline[None, None], summary["baseline"], {})
    for cut in summary["ablations"]:
        its = groups.get((cut["without"], None), [])
        yield {"kind": "ablation", "name": cut["without"]} | compared(its, main, cut["scores"], cut)
    for variant in summary.get("variants", [])[1:]:
        its = groups.get((None, variant["name"]), [])
        yield {"kind": "variant", "name": variant["name"]} | compared(its, main, variant["change"], variant)


def _listed(name: str | None, cases: Sequence[Case]) -> dict[str, Any]:
    """Worst first, so that the limit hides only those that passed."""
    shown = sorted(map(_case, cases), key=lambda case: (not case["falls_short"], _order(case)))
    short = sum(case["falls_short"] for case in shown)
    return {"name": name, "total": len(shown), "short": short, "cases": shown[:MOST_CASES]}


def _case(case: Case) -> dict[str, Any]:
    results = [
        result.model_dump(include={"name", "score", "reason", "error"}) | {"falls_short": not result.passed}
        for result in case.results
        if result.applies
    ]
    known = {"id", "repeat", "status", "error", "run_ids", "input", "output", "ground_truth"}
    return case.model_dump(include=known) | {"results": results, "falls_short": bool(faults_of(case))}


def _tuning(tuning: dict[str, Any], stored: StoredEval) -> dict[str, Any]:
    """The page is for sending on, so it names no folder."""
    name = tuning["graph"].replace("\\", "/").rpartition("/")[2]
    scores = {name: pair | {"said": verdict_on(pair, ())} for name, pair in tuning["scores"].items()}
    tokens = tuning["tokens"] | {"said": verdict_on(tuning["tokens"], ())}
    diff = next((row["diff"].split("\n")[2:] for row in stored.diff.cases().values()), None)
    return tuning | {"graph": name, "diff": diff, "scores": scores, "tokens": tokens}
