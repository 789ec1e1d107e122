"""Puts into words why a run could not settle its task."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cogloom.core.verdict import Verdict
from cogloom.core.work import Progress


def escalation_in(state: Mapping[str, Any]) -> str | None:
    """Why the answer is uncertain: the run gave up on a person, or its last verdict asked for one."""
    return state.get("escalation") or verdict_doubt(state)


def verdict_doubt(state: Mapping[str, Any]) -> str | None:
    verdict = Verdict.model_validate(state["verdict"]) if "verdict" in state else None
    progress = Progress.model_validate(state["progress"])
    if verdict is None or verdict.recommendation != "ESCALATE" or progress.is_answered:
        return None
    if "unreadable" in verdict.rules:
        return "The work could not be checked, because the model gave no readable verdict."
    if "dead_end" in verdict.rules:
        return "A step failed in the same way before and after a replan."
    if "replans_spent" not in verdict.rules:
        return f"The task needs a person. {verdict.progress_assessment}".strip()
    has_stalled = "no_progress" in verdict.rules or any(each.get("stalled") for each in state["findings"][-1:])
    opening = "The run has stalled: its calls brought nothing new" if has_stalled else "The task is not settled"
    if progress.barren:
        return f"{opening}, and the planner found no new step."
    return f"{opening}, and its replans ({progress.replans}) are spent."
