"""A score that is kept with a run."""

from dataclasses import dataclass, field
from time import time as now
from typing import Literal

FEEDBACK = "feedback"
LABEL = "label"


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
