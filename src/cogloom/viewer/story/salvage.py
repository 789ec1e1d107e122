"""Reads as much of a run's record as can be read."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cogloom.core.events import Event, RunStarted, VisitFinished, VisitStarted, parse_event
from cogloom.spec.schema import END, targets_of
from cogloom.spec.sketch import Part, Sketch, Way, with_edges_taken
from cogloom.stores.record import Record, RunListing
from cogloom.viewer.story.texts import Texts

_LEFT_PACKED = ("request", "entry")


@dataclass(frozen=True)
class Salvaged:
    """A run's readable events. A model's request stays as it is stored, since prompts repeat each other."""

    listed: RunListing
    events: list[Event]
    stored_updates: dict[int, Any]  # By the number of their event.
    texts: Texts
    last: int

    @property
    def unreadable(self) -> int:
        return self.last - len(self.events)

    @property
    def start(self) -> RunStarted | None:
        if self.events and isinstance(self.events[0], RunStarted):
            return self.events[0]
        return None

    @cached_property
    def sketch(self) -> Sketch:
        return self.sketch_after(self.events)

    def sketch_after(self, events: Sequence[Event]) -> Sketch:
        """Returns the sketch that the run kept of its graph or, if that is lost, one of the edges in some events."""
        if self.start:
            with suppress(ValueError):
                return with_edges_taken(Sketch.model_validate_json(self.start.sketch), events)
        return _sketch_as_walked(self.listed.graph, events)


def salvage_run(record: Record, name: str) -> Salvaged:
    listed, rows, stored_texts = record.as_stored(record.find(name), 0)
    texts = Texts(stored_texts)
    events = []
    stored_updates = {}
    for seq, kind, row in rows:
        with suppress(ValueError, TypeError, AttributeError, RecursionError):
            fields = json.loads(row)
            if kind == "visit_finished":
                stored_updates[seq] = fields.get("update")
            if texts.are_referred_to_in(row):
                fields |= {field: texts.expand(value) for field, value in fields.items() if field not in _LEFT_PACKED}
            events.append(parse_event({**fields, "seq": seq, "type": kind}))
    return Salvaged(listed, events, stored_updates, texts, last=rows[-1][0] if rows else 0)


def _sketch_as_walked(name: str, events: Sequence[Event]) -> Sketch:
    ways: dict[str, dict[tuple[str, str], Way]] = {}
    for event in events:
        if isinstance(event, VisitStarted | VisitFinished) and "/" not in event.scope:
            taken = ways.setdefault(str(event.node), {})
            if isinstance(event, VisitFinished):
                for target in targets_of(event.next):
                    to = None if target == END else target
                    taken[event.way, target] = Way(name=event.way, label=event.route or "", to=to)
    parts = [Part(name=node, label=node, ways=list(taken.values())) for node, taken in ways.items()]
    starts = [Way(name="next", to=parts[0].name)] if parts else []
    return Sketch(name=name, starts=starts, parts=parts)
