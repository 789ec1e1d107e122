"""One try at one scenario: what the subject did, and how that was scored."""

from typing import Any

from pydantic import ConfigDict, Field

from cogloom.util.frozen import Frozen

# The fields of a Case that say how it is scored and found again, and not what its runs did.
_FIELDS_OF_SCORING = {"ground_truth", "metadata", "results", "digest", "fingerprint"}
_FIELDS_OF_PROVENANCE = {"models", "graph_version"}  # A case that was stored before format 4 lacks them.


class Result(Frozen):
    """What one evaluator or probe made of one case."""

    name: str
    score: float | None = None  # None is unscored: neither a pass nor a zero.
    passed: bool | None = None  # Whether the score meets its evaluator's threshold.
    reason: str | None = None
    error: str | None = None  # Why there is no score.
    applies: bool = True  # False if the scenario has no expectation for it.
    fingerprint: str = Field("", repr=False)  # Of all that went into it, to know when it must be scored again.


class Case(Frozen):
    """What a graph did in one try at a scenario, or in one stored run, and the results of scoring that."""

    model_config = ConfigDict(extra="ignore")

    id: str  # The scenario's, or the stored run's.
    repeat: int = 1
    without: str | None = None  # The node that was left out of the graph.
    variant: str | None = None  # None for the first.
    input: Any = None
    ground_truth: Any = None
    metadata: dict[str, Any] = {}
    output: Any = None
    status: str = "failed"
    error: str | None = None  # Set if there is nothing fair to score.
    is_miss: bool = False  # Whether a replay met a call that was not recorded.
    path: list[str] = []  # The nodes that were visited, in order.
    edges: list[tuple[str, str]] = []  # Each a node, and the route or else the key that it left by.
    tool_calls: list[dict[str, Any]] = []
    conversation: list[dict[str, Any]] = []  # Empty if there was only one message and its answer.
    simulation: dict[str, Any] | None = None  # A simulated user's turns and usage.
    verdicts: list[str] = []
    sources: list[str] = []
    unresolved: list[str] = []
    evidence: list[str] = []  # Texts from tools and from memory, which an answer should be faithful to.
    probes: list[dict[str, Any]] = []  # One for each time that a probe fired.
    injected: list[str] = []  # The probes that stood in for a tool or chose a route.
    truncated: bool = False  # Whether a model's server seems to have cut a prompt short.
    usage: dict[str, Any] = {}
    run_ids: list[str] = []
    models: list[str] = []  # Those that the graph called.
    graph_version: str | None = None  # That of its last run.
    results: list[Result] = []
    digest: str = Field("", repr=False)  # Of the scenario's turns. A baseline's case must have the same.
    fingerprint: str = Field("", repr=False)  # Of all that playing it depends on, to know when it must be played again.

    @property
    def is_main(self) -> bool:
        """Whether the case ran on the whole graph of the first variant. The report's figures are of such cases."""
        return self.without is None and self.variant is None

    @property
    def is_unscored(self) -> bool:
        """Whether some evaluator or probe failed to score the case."""
        return any(result.error for result in self.results)

    def score(self, name: str) -> float | None:
        """Returns the score that an evaluator or probe gave, or None if it gave none."""
        return next((result.score for result in self.results if result.name == name), None)


def did_the_same(case: Case, other: Case) -> bool:
    """Tells whether two cases have the same runs, which did the same. What was expected of them may differ."""
    ignored = _FIELDS_OF_SCORING | _FIELDS_OF_PROVENANCE
    return case.model_dump(mode="json", exclude=ignored) == other.model_dump(mode="json", exclude=ignored)


def has_failed(case: Case) -> bool:
    """Tells whether a case did not run to its end, or did not pass some evaluator."""
    return bool(case.error) or any(result.passed is False for result in case.results)
