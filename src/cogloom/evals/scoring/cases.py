"""One try at one scenario: what the subject did, and how that was scored."""

from typing import Any

from pydantic import ConfigDict, Field

from cogloom.util.frozen import Frozen


class Result(Frozen):
    name: str
    score: float | None = None  # None is unscored: neither a pass nor a zero.
    passed: bool | None = None  # By its evaluator's threshold.
    reason: str | None = None
    error: str | None = None
    applies: bool = True  # False if the scenario has no expectation for it.
    fingerprint: str = Field("", repr=False)  # Of all that went into it, to know when it must be scored again.


class Case(Frozen):
    model_config = ConfigDict(extra="ignore")

    id: str
    repeat: int = 1
    without: str | None = None
    variant: str | None = None  # None for the first.
    input: Any = None
    ground_truth: Any = None
    metadata: dict[str, Any] = {}
    output: Any = None
    status: str = "failed"
    error: str | None = None  # Set if there is nothing fair to score.
    is_miss: bool = False
    path: list[str] = []
    edges: list[tuple[str, str]] = []  # Each a node, and the route or else the key that it left by.
    tool_calls: list[dict[str, Any]] = []
    conversation: list[dict[str, Any]] = []  # Empty if there was only one message and its answer.
    simulation: dict[str, Any] | None = None
    verdicts: list[str] = []
    sources: list[str] = []
    unresolved: list[str] = []
    evidence: list[str] = []
    probes: list[dict[str, Any]] = []
    injected: list[str] = []  # The probes that stood in for a tool or chose a route.
    truncated: bool = False
    usage: dict[str, Any] = {}
    run_ids: list[str] = []
    results: list[Result] = []
    digest: str = Field("", repr=False)  # Of the scenario's turns.
    fingerprint: str = Field("", repr=False)

    @property
    def is_main(self) -> bool:
        return self.without is None and self.variant is None

    @property
    def is_unscored(self) -> bool:
        return any(result.error for result in self.results)

    def score(self, name: str) -> float | None:
        return next((result.score for result in self.results if result.name == name), None)


def has_failed(case: Case) -> bool:
    """Tells whether a case did not run to its end, or did not pass some evaluator."""
    return bool(case.error) or any(result.passed is False for result in case.results)
