"""What a model or tool call needs from the run that it is part of."""

from __future__ import annotations

from typing import Any, Protocol

from cogloom.core.decisions import Decision, Pending
from cogloom.core.events import Event
from cogloom.core.limits import Budget
from cogloom.core.past import Past
from cogloom.core.secrets import Secrets


class Journal(Protocol):
    compacts: bool
    budget: Budget
    secrets: Secrets
    past: Past

    def emit(self, event: Event) -> None: ...
    def note(self, text: str) -> None: ...
    def count_call(self) -> None:
        """Raises NodeError if the node has made all the model calls that it declares."""

    def name_call(self, *content: Any) -> str:
        """An id for a call that depends on its place and content, and not on what runs beside it."""


class ToolJournal(Journal, Protocol):
    scope: str

    def decision(self, pending: Pending, call: str) -> Decision:
        """What a person decided. Raises Waiting if nobody has."""

    def refuse_if_pending(self, tool: str, arguments: dict[str, Any]) -> None:
        """Raises ToolError if an earlier run of the thread is waiting on this very call."""
