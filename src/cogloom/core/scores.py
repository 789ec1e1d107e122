"""A score that is kept with a run."""

from dataclasses import dataclass, field
from time import time as now
from typing import Any, Literal

from cogloom.util.errors import InputError
from cogloom.util.values import shorten

FEEDBACK = "feedback"
LABEL = "label"
LONGEST_COMMENT = 10_000
BY_ITS_USER = "user"  # The stamp of feedback that the run's own user gave.
_PASS_MARK = 0.5


@dataclass(frozen=True)
class Score:
    run_id: str
    name: str  # "feedback", "label", or an evaluator's. A run has one score of each name.
    score: float | None  # None if an evaluator could not score the run.
    passed: bool | None
    reason: str = ""  # Of feedback, its comment.
    source: Literal["feedback", "label", "evaluator"] = "evaluator"
    stamp: str = ""  # The evaluator's fingerprint.
    time: float = field(default_factory=now)
    higher_is_better: bool = True

    def as_json(self) -> dict[str, Any]:
        data = {name: getattr(self, name) for name in ("score", "passed", "reason", "source", "time")}
        if self.source == "feedback":
            data["comment"] = self.reason
        return data


def make_feedback(run_id: str, score: Any, comment: Any, *, is_by_its_user: bool) -> Score:
    """Returns feedback as a run's score. Raises InputError if the score or the comment cannot be one."""
    if not (isinstance(score, int | float) and 0 <= score <= 1):
        raise InputError(f"A score is a number from 0 to 1, not {shorten(ascii(score), 60)}.")
    if not (isinstance(comment, str) and len(comment) <= LONGEST_COMMENT):
        raise InputError(f"A comment is text of up to {LONGEST_COMMENT:,} characters.")
    stamp = BY_ITS_USER if is_by_its_user else ""
    return Score(run_id, FEEDBACK, float(score), score >= _PASS_MARK, comment, "feedback", stamp)


def make_label(run_id: str, *, is_right: bool) -> Score:
    return Score(run_id, LABEL, float(is_right), is_right, source="label")
