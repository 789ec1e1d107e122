"""A run that a tool or a node starts by hand is a run of its own, and its model calls count against the outer one."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from cogloom.core.events import Event, InnerCall, ModelCalled

if TYPE_CHECKING:
    from cogloom.engine.journal import VisitJournal

outer_journal: ContextVar[VisitJournal | None] = ContextVar("outer_journal", default=None)


def report_to(outer: VisitJournal, run_id: str, event: Event) -> None:
    """Records an inner run's model call in the outer run, as usage alone. Other events are ignored."""
    if isinstance(event, ModelCalled):
        outer.emit(
            InnerCall(
                run_id=run_id,
                model=event.model,
                tokens=event.tokens,
                cost=event.cost,
                cost_estimated=event.cost_estimated,
            )
        )
    elif isinstance(event, InnerCall):  # From a run that is nested deeper still.
        outer.emit(event)
