"""What is said of an eval wherever it is named: its status, its scores, and what it ran on."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cogloom.evals.reports import wording
from cogloom.evals.reports.wording import Figures
from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.viewer.blocks import Block, styled, write_number

_MOST_NAMED = 3  # Models or versions.


def summary_in(row: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the summary in an eval's row, or None until the eval has ended."""
    with suppress(ValueError):
        summary = json.loads(row["summary"] or "null")
        if isinstance(summary, dict) and ("scores" in summary or "tuning" in summary):
            return summary
    return None


def make_heading(database: Database, row: dict[str, Any], summary: Figures | None) -> dict[str, Any]:
    if StoredEval(database, row["eval_id"]).lease().is_held:
        status = "running"
    elif not summary:
        status = "interrupted"
    elif "tuning" in summary:
        status = "completed"
    elif summary["passed"] is False:
        status = "failed"
    elif summary["gates"]:
        status = "passed"
    else:
        status = "completed"
    heading = {"eval_id": row["eval_id"], "name": row["name"], "started": row["started"], "status": status}
    return heading | {"used": describe_use(summary or {})}


def describe_use(summary: Figures, variant: int = 0) -> dict[str, str]:
    """Returns, by a name for each, the model, the graph's version and the judge. What is not known is left out."""
    if not summary.get("used"):
        return {}
    used = summary["used"][variant]
    facts = {
        "Model": _name_some(used["models"]),
        "Version": _name_some(used["graph_versions"]),
        "Judge": summary["judge"],
    }
    return {name: text for name, text in facts.items() if text}


def _name_some(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        text += f" and {len(names) - _MOST_NAMED} more"
    return text


def word_scores(summary: Figures) -> dict[str, Block]:
    """Returns each score's mean. One that some cases lack says so."""
    return {
        name: word_mean(mean, summary["evaluators"][name], summary["evaluators"][name]["higher_is_better"])
        for name, mean in summary["scores"].items()
    }


def word_mean(mean: float | None, counts: Figures, higher_is_better: bool) -> Block:
    caveat = wording.qualify_mean(mean, counts, write_number, higher_is_better=higher_is_better)
    return [styled("bold", write_number(mean)), styled("problem", caveat)]
