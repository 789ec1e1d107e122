"""What a model or tool call needs from the run that it is part of."""

from __future__ import annotations

from typing import Any, Protocol

from cogloom.core.decisions import Decision, Pending
from cogloom.core.events import Event
from cogloom.core.limits import Budget
from cogloom.core.past import Past
from cogloom.core.secrets import Secrets
from cogloom.core.tape import Tape
from cogloom.core.unsettled import Unsettled
from cogloom.core.wording import Wording


class Journal(Protocol):
    may_cut_prompt: bool
    wording: Wording | None  # Of a built-in node's request.
    node: str
    scope: str
    tape: Tape | None
    budget: Budget
    secrets: Secrets
    past: Past

    def emit(self, event: Event) -> None: ...
    async def saved(self) -> None:
        """Returns once all that was emitted is in the record."""

    def note(self, text: str) -> None: ...
    def count_call(self) -> None:
        """Raises NodeError if the node has made all the model calls that it declares."""

    def name_call(self, *content: Any) -> str:
        """An id for a call that depends on its place and content, and not on what runs beside it."""


class ToolJournal(Journal, Protocol):
    unsettled: Unsettled

    def decision(self, pending: Pending, call: str) -> Decision:
        """What a person decided. Raises Waiting if nobody has."""

    def stand_in(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """The `result` or `error` to use in place of running the tool, if a probe or a recording gives one."""

    def refuse_if_pending(self, tool: str, arguments: dict[str, Any]) -> None:
        """Raises ToolError if an earlier run of the thread is waiting on this very call."""
