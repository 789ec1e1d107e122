"""The private part of a context, for probes and the nodes of memory. The loop's nodes may not use it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from cogloom.core.context import Context

if TYPE_CHECKING:
    from cogloom.agents.runtime import Runtime
    from cogloom.core.events import Compacted
    from cogloom.core.journal import Journal
    from cogloom.core.messages import ToolCall
    from cogloom.core.node import Trait
    from cogloom.core.run import Run
    from cogloom.core.stored_thread import ThreadNotes
    from cogloom.core.transcript import Entry
    from cogloom.memory.memory import Memory
    from cogloom.memory.turn import Turn


@dataclass(frozen=True)
class ForkQuestion:
    """How a probe puts a question to a fork of the run."""

    start: str | None = None
    tools: Sequence[str] = ()
    is_next_turn: bool = False  # And so not a question about the task in hand.
    max_tokens: int | None = None


class InnerContext(Context):
    journal: Journal
    graph_traits: set[Trait]  # Those of any node in the run's graph.
    context_window: int | None  # As it is declared for the node's model.
    is_catching_up: bool

    @abstractmethod
    def provided(self, name: str) -> Any:
        """What one of the run's hooks offers under that name, or None."""

    @abstractmethod
    async def is_action(self, call: ToolCall) -> bool | None:
        """Tells whether a call may change something. None if its tool may, but would refuse these arguments."""

    @abstractmethod
    def has_begun(self, call: ToolCall) -> bool:
        """Tells whether this visit had come to the same call before it stopped."""

    @abstractmethod
    async def pause(self, seconds: float) -> None:
        """Waits, unless the tools' results come from a recording."""

    @abstractmethod
    def keep_if_it_fails(self, step: str, entries: list[Entry]) -> None:
        """Has the entries, as they then are, added to the transcript if the visit fails and takes `on_error`."""

    @abstractmethod
    def record_notes(self, event: Compacted, notes: ThreadNotes | None) -> None:
        """Records that a thread's older messages were condensed, and has the thread keep the notes for later runs."""

    @abstractmethod
    def tool_texts(self) -> list[str]:
        """Returns the results and errors of the run's tool calls so far."""

    @property
    def agent(self) -> Runtime | None:
        return cast("Runtime | None", self.provided("agent"))

    @property
    def memory(self) -> Memory:
        return cast("Memory", self.provided("memory"))

    @property
    def turn(self) -> Turn:
        return cast("Turn", self.provided("turn"))

    async def ask_a_fork(self, question: str, how: ForkQuestion) -> Run:
        return cast("Run", await self.provided("ask_a_fork")(question, how))


def journal_of(ctx: Context) -> Journal:
    return cast(InnerContext, ctx).journal
