"""What came of a tool call, and what a hook can say about one before it is made."""

from dataclasses import dataclass
from typing import Any, Literal

from cogloom.core.approvals import Who
from cogloom.util.frozen import Frozen

# The error of a call that paused its LangGraph app. LangGraph goes on by making that call again.
PAUSED_THE_APP = "It stopped the graph."


class ToolOutcome(Frozen):
    """A call's result or error, as the record and a recording keep it."""

    result: Any = None
    error: str | None = None
    outcome_unknown: bool = False  # It failed, and may still have taken effect.
    injected_by: str | None = None  # The probe that stood in for the tool.
    from_record: bool = False  # An earlier call stood in for it.
    used_fixture: bool = False
    native: Any = None  # What a LangChain tool returned or raised, where `result` and `error` do not say it all.
    is_whole: bool = True  # False if that could not be stored.

    @staticmethod
    def of(source: Frozen) -> "ToolOutcome":
        """Copies the fields of an outcome from a `tool_finished` event."""
        return ToolOutcome.model_construct(**{name: getattr(source, name) for name in ToolOutcome.model_fields})


@dataclass(frozen=True)
class Ask:
    """The call has to wait for a person."""

    question: str
    kind: Literal["approval", "unknown_outcome"] = "approval"
    by: Who = "operator"
    arguments: dict[str, Any] | None = None  # Those of the earlier call that the question is about.
    idempotency_key: str | None = None  # That call's, which a repeat shares.


@dataclass(frozen=True)
class Refuse:
    """The call is not made, and its caller is told why."""

    reason: str


@dataclass(frozen=True)
class Substitute:
    """The caller gets this outcome in place of the tool's own."""

    outcome: ToolOutcome
    is_also_made: bool = False  # For the sake of what it does to a fixture.
