"""The plan as a list with each step's state, which is streamed whenever it changes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from cogloom.core.events import Event, PlanChanged, StepFinished, StepStarted, VisitFinished


class PlanList:
    """It follows a run's events. Each pass through a graph has a plan of its own."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._plans: dict[str, list[dict[str, Any]]] = {}
        self._states: dict[str, dict[str, str]] = defaultdict(dict)
        for event in events:
            self.follow(event)

    def follow(self, event: Event) -> PlanChanged | None:
        """Returns the plan if that event has changed it."""
        visit = event.scope
        if isinstance(event, StepStarted | StepFinished):
            visit = event.scope.rpartition("/")[0]
        graph = visit.rpartition("/")[0]
        states = self._states[graph]
        if isinstance(event, StepStarted):
            states[event.step] = "running"
        elif isinstance(event, StepFinished):
            states[event.finding.step] = "failed" if event.finding.failed else "done"
        elif isinstance(event, VisitFinished) and not event.foreign and "plan" in event.update:
            self._plans[graph] = event.update["plan"]
        else:
            return None
        steps = [step | {"state": states.get(step["id"], "pending")} for step in self._plans.get(graph, ())]
        return PlanChanged(steps=steps, node=event.node, scope=visit, time=event.time, seq=event.seq)
