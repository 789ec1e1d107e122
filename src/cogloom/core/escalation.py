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
        return "The evaluator gave no readable verdict."
    if "dead_end" in verdict.rules:
        return "A step failed in the same way before and after a replan."
    if "conflict" in verdict.rules and "replans_spent" not in verdict.rules:
        return "The sources disagree, and a replan did not settle it."
    if "replans_spent" not in verdict.rules:
        return f"The evaluator asked for a person. {verdict.progress_assessment}".strip()
    if progress.barren:
        return "The task is not settled, and the planner found no new step."
    return f"The task is not settled, and its replans ({progress.replans}) are spent."
