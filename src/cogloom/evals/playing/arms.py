"""The cases of an eval before they are played: each scenario, in each arm, for each repeat."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cogloom.core.items import DEFAULT_USER
from cogloom.evals.playing.subject import Subject
from cogloom.evals.suites.scenarios import Scenario
from cogloom.spec.program import Program


@dataclass(frozen=True)
class Arm:
    """One way in which every scenario is run: on a variant of the graph, or without one of its nodes."""

    subject: Program | Subject
    model: Any
    fingerprint: str  # Of all that its results depend on, but for the scenario.
    variant: str | None = None
    is_first: bool = True  # Whether its variant is the suite's first.
    without: str | None = None


@dataclass(frozen=True)
class PlannedCase:
    arm: Arm
    scenario: Scenario
    repeat: int

    @cached_property
    def key(self) -> str:
        """What the case is saved and recorded under."""
        key = f"{self.scenario.id} #{self.repeat}"
        if self.arm.without:
            key += f" without {self.arm.without}"
        if self.arm.variant:
            key += f" as {self.arm.variant}"
        return key

    @property
    def owner(self) -> str:
        """The user with whose data the case is erased."""
        return self.scenario.user or DEFAULT_USER
