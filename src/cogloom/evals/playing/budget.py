"""The budget of model calls that all the runs of one `blame` or `tune` share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cogloom.core.events import Event, ModelCalled
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.util.errors import LimitReached


class OutOfBudget(Exception):
    """Ends a search, or the part of one that is in hand."""


@dataclass
class _Counts:
    sent: int = 0  # Requests that this process really sent, to any model.
    tokens: int = 0
    charged: float = 0  # What the finished work cost, whether this process or an earlier one paid for it.
    has_refused: bool = False


class CallBudget(Hook):
    """Holds a search to a number of model calls.

    As a hook of the search's runs, it refuses a request once `limit` have really been sent. A search also plans with
    it: `charge` counts each finished piece of work, even one that an earlier try at the same search paid for, and
    `can_afford` goes by that count. So a search that is started again makes the same choices.

    A budget with a `parent` is for one stage of a search. It shares its parent's counts, and stops at a lower limit.
    """

    def __init__(self, limit: float, parent: CallBudget | None = None) -> None:
        self.limit = limit
        self._parent = parent
        self._counts: _Counts = parent._counts if parent else _Counts()

    @property
    def sent(self) -> int:
        return self._counts.sent

    @property
    def usage(self) -> dict[str, int]:
        return {"model_calls": self._counts.sent, "tokens": self._counts.tokens}

    @property
    def is_spent(self) -> bool:
        """Whether a request has been refused."""
        return self._counts.has_refused

    def charge(self, calls: float) -> None:
        self._counts.charged += calls

    def can_afford(self, calls: float) -> bool:
        if self._parent and not self._parent.can_afford(calls):
            return False
        return self._counts.charged + calls <= self.limit

    def share_of_rest(self, share: float) -> CallBudget:
        """Returns a budget for a stage that may use this share of what is left."""
        charged = self._counts.charged
        return CallBudget(charged + share * (self.limit - charged), parent=self)

    @contextmanager
    def holding_back(self, calls: int) -> Iterator[None]:
        """Keeps some calls from the work inside, so that the work after it has them."""
        self.limit -= calls
        try:
            yield
        finally:
            self.limit += calls
            self._counts.has_refused = False

    def before_sending(self) -> None:
        if self._counts.sent >= self.limit:
            self._counts.has_refused = True
            raise LimitReached(f"The budget of {self.limit:,} model calls is spent.")
        self._counts.sent += 1

    def on_event(self, visit: Visit, event: Event) -> Event:
        if isinstance(event, ModelCalled) and event.reply and event.reply.tokens:
            self._counts.tokens += event.reply.tokens.input + event.reply.tokens.output
        return event
