"""What a model or tool call needs from the run that it is part of."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from cogloom.core.approvals import Decision, Pending
from cogloom.core.events import Event
from cogloom.core.limits import Budget
from cogloom.core.messages import Reply
from cogloom.core.prompt_match import Wording
from cogloom.core.recording import Recording
from cogloom.core.replay import ReplayIndex
from cogloom.core.unknown_outcomes import Unsettled
from cogloom.util.secrets import Secrets


class Journal(Protocol):
    wording: Wording | None  # Of a built-in node's request.
    node: str
    scope: str
    recording: Recording | None
    budget: Budget
    secrets: Secrets
    past: ReplayIndex

    def emit(self, event: Event) -> None: ...
    async def saved(self) -> None:
        """Returns once all that was emitted is in the record."""

    def note(self, text: str) -> None: ...
    def count_call(self) -> None:
        """Raises NodeError if the node has made all the model calls that it declares."""

    async def sent(
        self, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """Sends a request, in sight of the run's hooks."""

    def name_call(self, *content: Any) -> str:
        """An id for a call that depends on its place and content, and not on what runs beside it."""


class ToolJournal(Journal, Protocol):
    unsettled: Unsettled
    used_fixture: set[str]  # The calls that have.

    def decision(self, pending: Pending, call: str) -> Decision:
        """What a person decided. Raises Waiting if nobody has."""

    def stand_in(self, tool: str, arguments: dict[str, Any], is_idempotent: bool = False) -> dict[str, Any] | None:
        """The `result` or `error` to use in place of running the tool, from a probe, a recording or a rerun."""

    async def acted(self, tool: Any, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]) -> Any:
        """Runs a tool, in sight of the run's hooks."""

    def refuse_if_pending(self, tool: str, arguments: dict[str, Any]) -> None:
        """Raises ToolError if an earlier run of the thread is waiting on this very call."""
