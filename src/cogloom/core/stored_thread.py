"""A thread as a run reads it: notes on its older part, and the messages that follow them.

The notes are made once and kept, so a turn costs the same however long its thread is. The messages that they stand for
stay in the store, and are read only if a node asks for `state["messages"]`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from cogloom.core.messages import Message

NOTES = "cogloom:notes"  # Their key in an update for the thread. No state key has a colon.


@dataclass(frozen=True)
class ThreadNotes:
    """What a model sees in the place of a thread's older messages."""

    budget: int  # The room for history of the model that they were made for, in tokens.
    compaction: int  # The row of the `compact` node's result that the thread began with then, or 0.
    upto: int  # The last row that they stand for.
    spoken: int  # How many of those messages a user or the agent said.
    system: list[Message]  # The system messages among them, which stay as they are.
    messages: list[Message]


@dataclass(frozen=True)
class StoredThread:
    notes: ThreadNotes | None = None
    messages: list[Message] = field(default_factory=list)  # Those after the notes.
    rows: list[int] = field(default_factory=list)  # Of each message. It is 0 for one that a `compact` node left.
    compaction: int = 0
    last_row: int = 0

    @property
    def at_hand(self) -> list[Message]:
        """The messages, after the system messages of the part that the notes stand for."""
        return [*self.notes.system, *self.messages] if self.notes else self.messages


ReadThread = Callable[[int], StoredThread]  # Gives the thread with the notes for a budget, or whole for `WHOLE`.
WHOLE = 0


class RecentMessages(list[Message]):
    """The value of `messages` in a run of a thread. It lacks what the notes stand for, which `whole` reads."""

    def __init__(self, messages: Iterable[Message], stored: StoredThread, read: ReadThread) -> None:
        """`messages` begins with those that `stored` has at hand."""
        super().__init__(messages)
        self.stored = stored
        self._read = read

    def __add__(self, more: Any) -> Any:
        return self.replace([*self, *more])

    def replace(self, messages: Iterable[Message]) -> RecentMessages:
        return RecentMessages(messages, self.stored, self._read)

    def for_budget(self, budget: int) -> RecentMessages:
        """Returns the messages that follow the notes for a budget. If there are no such notes, that is all of them."""
        if self.stored.notes is None or self.stored.notes.budget == budget:
            return self
        stored = self._read(budget)
        of_this_run = self[len(self.stored.at_hand) :]
        return RecentMessages([*stored.at_hand, *of_this_run], stored, self._read)


def lacks_older_messages(value: Any) -> bool:
    return isinstance(value, RecentMessages) and value.stored.notes is not None


def whole(value: Any) -> Any:
    """Returns a state key's value. If the key is `messages`, any older messages that it lacks are read and added."""
    return list(value.for_budget(WHOLE)) if isinstance(value, RecentMessages) else value
