"""A run as the page reads it. Of a damaged record, it gives what there is."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from cogloom.core.events import Event, RunStarted, VisitFinished, VisitStarted, parse_event
from cogloom.evals.reports.blame_wording import find_blamed_run
from cogloom.spec.schema import END, targets_of
from cogloom.spec.sketch import Part, Sketch, Way, with_edges_taken
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record, RunListing
from cogloom.viewer.blame_report import describe_rescue
from cogloom.viewer.diagram import diagram_of
from cogloom.viewer.evals import read_blame
from cogloom.viewer.page import picture_for


@dataclass(frozen=True)
class Salvaged:
    """As much of a run's record as can be read.

    Long strings stay references into `texts`, since a conversation's prompts repeat each other.
    """

    listed: RunListing
    events: list[Event]
    texts: dict[str, str]
    last: int
    unreadable: int

    @property
    def start(self) -> RunStarted | None:
        if self.events and isinstance(self.events[0], RunStarted):
            return self.events[0]
        return None

    @property
    def sketch(self) -> Sketch:
        """The sketch that the run kept of its graph or, if that is lost, one of the edges that it took."""
        if self.start:
            with suppress(ValueError):
                kept = Sketch.model_validate_json(self.texts.get(self.start.sketch, self.start.sketch))
                return with_edges_taken(kept, self.events)
        return _sketch_as_walked(self.listed.graph, self.events)


def salvage_run(record: Record, name: str, after: int = 0) -> Salvaged:
    """Reads a run's events past the number `after`, and counts those that cannot be read."""
    listed, rows, stored_texts = record.as_stored(record.find(name), after)
    events = []
    for seq, kind, data in rows:
        with suppress(ValueError, TypeError, RecursionError):
            events.append(parse_event({**json.loads(data), "seq": seq, "type": kind}))
    texts = {}
    for reference, text in stored_texts.items():
        with suppress(ValueError):
            texts[reference] = json.loads(text)
    last = rows[-1][0] if rows else after
    return Salvaged(listed, events, texts, last, unreadable=last - after - len(events))


def run_for(record: Record, name: str, after: int = 0) -> dict[str, Any]:
    """Returns a run's events past the number `after`. The first answer also has the picture of its graph."""
    run = salvage_run(record, name, after)
    shown = asdict(run.listed)
    if not after:
        sketch = run.sketch
        shown["picture"] = picture_for(diagram_of(sketch))
        shown["nodes"] = dict(_describe_nodes(sketch, ""))
        shown["has_file"] = bool(run.start and run.start.origin)
        shown["blame"] = _find_cause(record, run)
    shown["last"] = run.last
    shown["unreadable"] = run.unreadable
    shown["events"] = [
        event.model_dump(mode="json", exclude={"origin", "sketch", "shape", "version"})
        for event in run.events
        if event.type != "checkpointed"
    ]
    private = _list_private_texts(run.start)
    shown["texts"] = {reference: text for reference, text in run.texts.items() if reference not in private}
    return shown


def _list_private_texts(start: RunStarted | None) -> set[str]:
    """Returns the references to the graph's files and sketch. The page is for sending on, and has no use for them."""
    if start is None:
        return set()
    references = {start.sketch}
    if start.origin:
        references.update(start.origin.texts.values())
    return references


def _find_cause(record: Record, run: Salvaged) -> dict[str, Any] | None:
    """Returns the cause that `blame` found for the failure of a run's case, if that is in this run."""
    if run.start is None or not run.start.eval_id:
        return None
    run_id = run.listed.run_id
    for finding in read_blame(StoredEval(record.database, run.start.eval_id), run_id):
        cause = finding["cause"]
        if cause and find_blamed_run(finding) == run_id:
            return {**cause, "rescue": describe_rescue(cause)}
    return None


def _describe_nodes(sketch: Sketch, prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each node's name, with the keys of its graph to which a write adds, and the key that holds its items."""
    for part in sketch.parts:
        yield prefix + part.name, {"merges": list(sketch.merges), "each": part.each}
        if part.inner:
            yield from _describe_nodes(part.inner, f"{prefix}{part.name}/")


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
