"""What is expected of a case, which is all that scoring needs to know of its scenario."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


class Expectation(Protocol):
    """What a case is scored against. A Scenario is one."""

    @property
    def ground_truth(self) -> Any: ...

    @property
    def expect(self) -> Mapping[str, Any]:
        """By evaluator, its settings for this case."""

    @property
    def metadata(self) -> Mapping[str, Any]: ...

    @property
    def user(self) -> str | None:
        """Who owns the judge's runs, since those quote the case."""


@dataclass(frozen=True)
class Expected:
    """The Expectation of runs that had no scenario."""

    ground_truth: Any = None
    expect: Mapping[str, Any] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    user: str | None = None
