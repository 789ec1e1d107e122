"""A run as the page reads it. Of a damaged record, it gives what there is."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from cogloom.core.events import Event, RunStarted, VisitFinished, VisitStarted, parse_event
from cogloom.core.sketch import Part, Sketch, Way
from cogloom.stores.record import Record
from cogloom.viewer.diagram import diagram_of
from cogloom.viewer.page import picture_for


def run_for(record: Record, name: str, after: int = 0) -> dict[str, Any]:
    """Long strings stay references into `texts`, since a conversation's prompts repeat each other."""
    listed, rows, stored = record.as_stored(record.find(name), after)
    events, texts, last = list[Event](), dict[str, str](), rows[-1][0] if rows else after
    for seq, kind, data in rows:
        with suppress(ValueError, TypeError, RecursionError):
            events.append(parse_event({**json.loads(data), "seq": seq, "type": kind}))
    for reference, text in stored.items():
        with suppress(ValueError):
            texts[reference] = str(json.loads(text))
    found = asdict(listed) | {"last": last, "unreadable": last - after - len(events)}
    if not after:
        start = events[0] if events and isinstance(events[0], RunStarted) else None
        try:
            sketch = Sketch.model_validate_json(texts.pop(start.sketch, start.sketch) if start else "")
        except ValueError:
            sketch = _as_walked(listed.graph, events)
        for reference in start.origin.texts.values() if start and start.origin else ():
            texts.pop(reference, None)  # The page is for sending on, and has no use for the graph's files.
        found |= {"picture": picture_for(diagram_of(sketch)), "has_file": bool(start and start.origin)}
    shown = [event.model_dump(mode="json", exclude={"origin", "sketch", "shape", "version"}) for event in events]
    return found | {"events": shown, "texts": texts}


def _as_walked(name: str, events: Sequence[Event]) -> Sketch:
    ways: dict[str, dict[str, Way]] = {}
    for event in events:
        if isinstance(event, VisitStarted | VisitFinished) and "/" not in event.scope:
            taken = ways.setdefault(str(event.node), {})
            if isinstance(event, VisitFinished):
                way = event.route or ("on_error" if event.error else "next")
                taken[way] = Way(name=way, label=event.route or "", to=None if event.next == "end" else event.next)
    parts = [Part(name=node, label=node, ways=list(taken.values())) for node, taken in ways.items()]
    return Sketch(name=name, starts=[Way(name="next", to=part.name) for part in parts[:1]], parts=parts)
