"""The cases of an eval before they are played: each scenario, in each arm, for each repeat."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cogloom.core.items import DEFAULT_USER
from cogloom.evals.playing.subject import Subject
from cogloom.evals.suites.scenarios import Scenario
from cogloom.spec.program import Program


def case_key(case_id: str, repeat: int, without: str | None = None, variant: str | None = None) -> str:
    """Returns the key that a case is saved and recorded under, such as "refund #2 without plan"."""
    key = f"{case_id} #{repeat}"
    if without:
        key += f" without {without}"
    if variant:
        key += f" as {variant}"
    return key


@dataclass(frozen=True)
class Arm:
    """One way in which every scenario is run: on a variant of the graph, or without one of its nodes."""

    subject: Program | Subject
    model: Any
    fingerprint: str  # Of all that its results depend on, but for the scenario.
    variant: str | None = None
    is_first: bool = True  # Whether its variant is the suite's first.
    without: str | None = None  # The node that is left out.
    tool_context: Mapping[str, Any] = field(default_factory=dict)  # Its variant's.


@dataclass(frozen=True)
class PlannedCase:
    """A case that is yet to be played or reused: one repeat of one scenario in one arm."""

    arm: Arm
    scenario: Scenario
    repeat: int

    @cached_property
    def key(self) -> str:
        """The key that the case is saved and recorded under."""
        return case_key(self.scenario.id, self.repeat, self.arm.without, self.arm.variant)

    @property
    def owner(self) -> str:
        """The user with whose data the case is erased."""
        return self.scenario.user or DEFAULT_USER
