"""The budget of model calls that all the runs of one `blame` or `tune` share.

It is not `core.budget.Budget`, which holds one run to the limits in its graph file. Every run of a search has that too.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cogloom.core.events import ModelCalled
from cogloom.core.journal import Question
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.util.errors import LimitReached


class OutOfBudget(Exception):
    """Raised when a search, or its present stage, cannot afford its next piece of work."""


@dataclass
class _Counts:
    """What a search has used. The budgets of all its stages share one of these."""

    sent: int = 0  # Requests that this process really sent, to any model.
    tokens: int = 0
    charged: float = 0  # What the finished work cost, whether this process or an earlier one paid for it.
    has_refused: bool = False


class SearchBudget(Hook):
    """Holds a search, which is one `blame` or `tune` with all its runs, to a number of model calls.

    It keeps two counts. `sent` counts the requests that this process really sends. The budget is a hook of the search's
    runs, and refuses a request once `limit` have been sent.

    The other count is for planning. `charge` adds each finished piece of work to it, even work that an earlier process
    paid for and saved, and `can_afford` goes by it. So a search that is started again makes the same choices.

    A budget with a `parent` is for one stage of a search. It shares its parent's counts, and stops at a lower limit.
    """

    sees_app_models = True

    def __init__(self, limit: float, parent: SearchBudget | None = None) -> None:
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
        """Counts the model calls of a finished piece of work, whether it was done now or by an earlier search."""
        self._counts.charged += calls

    def can_afford(self, calls: float) -> bool:
        """Tells whether work of this many model calls fits both in this stage and in the whole search."""
        if self._parent and not self._parent.can_afford(calls):
            return False
        return self._counts.charged + calls <= self.limit

    def share_of_rest(self, share: float) -> SearchBudget:
        """Returns a budget for a stage that may use this share of what is left."""
        charged = self._counts.charged
        left = self.limit - charged
        return SearchBudget(charged + share * left, parent=self)  # A limit counts from the start of the search.

    @contextmanager
    def holding_back(self, calls: int) -> Iterator[None]:
        """Lowers the limit by `calls` during the work inside, so that the work after it still has that many."""
        self.limit -= calls
        try:
            yield
        finally:
            self.limit += calls
            self._counts.has_refused = False  # A refusal under the lower limit must not stop the work that follows.

    def before_sending(self) -> None:
        """Counts a request that a run is about to send. Raises LimitReached, which stops that run, if none is left."""
        if self._counts.sent >= self.limit:
            self._counts.has_refused = True
            raise LimitReached(f"The budget of {self.limit:,} model calls is spent.")
        self._counts.sent += 1

    def after_model(self, visit: Visit, question: Question, called: ModelCalled) -> None:
        """Counts the tokens of each real reply. They are only reported, and have no limit here."""
        if called.tokens:
            self._counts.tokens += called.tokens.input + called.tokens.output
