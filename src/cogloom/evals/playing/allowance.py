"""The budget of model calls that all the runs of one `blame` or `tune` share."""

from dataclasses import dataclass

from cogloom.core.events import Event, ModelCalled
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.util.errors import LimitReached


class OutOfBudget(Exception):
    """Ends a search, or the part of one that is in hand."""


@dataclass(eq=False)
class Allowance(Hook):
    """Counts each request that is really sent, by any model."""

    most: float
    model_calls: int = 0
    tokens: int = 0
    is_spent: bool = False  # A call has been refused.

    def before_sending(self) -> None:
        if self.model_calls >= self.most:
            self.is_spent = True
            raise LimitReached(f"The budget of {self.most:,} model calls is spent.")
        self.model_calls += 1

    def on_event(self, visit: Visit, event: Event) -> Event:
        if isinstance(event, ModelCalled) and event.reply and event.reply.tokens:
            self.tokens += event.reply.tokens.input + event.reply.tokens.output
        return event

    @property
    def usage(self) -> dict[str, int]:
        return {"model_calls": self.model_calls, "tokens": self.tokens}
