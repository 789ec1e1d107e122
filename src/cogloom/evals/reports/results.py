"""What an eval found, as plain data."""

from typing import Any

from pydantic import Field

from cogloom.evals.scoring.cases import Case
from cogloom.util.frozen import Frozen

VERSION = 1


class EvalResults(Frozen):
    version: int = VERSION
    eval_id: str
    name: str
    passed: bool | None  # None if there is no gate, and some case fell short.
    statuses: dict[str, int]
    unscored: int  # Cases that lack a score which they should have.
    scores: dict[str, float | None]
    evaluators: dict[str, dict[str, Any]]
    gates: list[dict[str, Any]]
    coverage: dict[str, Any]
    probes: dict[str, dict[str, int]]
    baseline: dict[str, dict[str, Any]] | None
    regressed: list[str]  # These three are against the baseline.
    improved: list[str]
    changes: list[dict[str, Any]]
    ablations: list[dict[str, Any]]
    variants: list[dict[str, Any]]
    agreement: dict[str, dict[str, Any]] | None
    usage: dict[str, Any]
    user_usage: dict[str, Any] | None  # The simulated user's.
    warnings: list[str]
    scenarios: list[Case] = Field(repr=False)
