"""Lays a run's path over a diagram, by counting how often the run passed each box and arrow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cogloom.core.events import Event, VisitFinished, VisitStarted
from cogloom.spec.schema import END, targets_of
from cogloom.viewer.diagram import Arrow, Box, Diagram


def with_path(diagram: Diagram, events: Sequence[Event], *, is_strict: bool) -> Diagram | None:
    """Returns the diagram with a run's counts, or None if the run took an edge that the diagram lacks.

    Visits within a closed subgraph are not shown. Only with `is_strict` must the run begin at an entrance: a probe's
    fork may begin anywhere, so on a run's own graph the entrance is not held to.
    """
    tally = _Tally(diagram, is_strict)
    for event in events:
        if isinstance(event, VisitStarted | VisitFinished) and not tally.count(event):
            return None
    return replace(diagram, counts=tally.counts)


def count_path(diagram: Diagram, events: Sequence[Event]) -> Counter[str]:
    """Counts how often a run passed each box and arrow of its own graph, and passes over whatever does not fit."""
    tally = _Tally(diagram, is_strict=False)
    for event in events:
        if isinstance(event, VisitStarted | VisitFinished):
            tally.count(event)
    return tally.counts


class _Tally:
    def __init__(self, diagram: Diagram, is_strict: bool) -> None:
        self.counts = Counter[str]()
        self._is_strict = is_strict
        self._boxes = {(box.node, box.depth): box for box in diagram.all_boxes}
        self._exits = _index_exits(diagram)
        self._entrances = {arrow.target.removesuffix("_entry"): arrow for arrow in diagram.arrows if arrow.way is None}
        self._nodes = {box.id: box.node for box in diagram.all_boxes}  # By an arrow's target. None for an end.
        self._prefixes = {box.id: "" for box in diagram.boxes}  # By box, the path of the subgraph that it is in.
        for box in diagram.all_boxes:
            if box.inside:
                self._nodes[f"{box.id}_entry"] = box.node
            for inner in box.inside:
                self._prefixes[inner.id] = f"{box.node}/"

    def count(self, event: VisitStarted | VisitFinished) -> bool:
        """Counts the start or the end of a visit, and returns whether it fits the diagram."""
        visit_numbers = [part for part in event.scope.split("/") if part.isdigit()]
        depth = len(visit_numbers) - 1
        box = self._boxes.get((event.node, depth))
        if box is None:
            return depth > 0  # It may be in a closed subgraph.
        if isinstance(event, VisitStarted):
            return self._count_start(event, box, is_visit_one=visit_numbers[-1] == "1")
        return self._count_finish(event, box)

    def _count_start(self, event: VisitStarted, box: Box, *, is_visit_one: bool) -> bool:
        self.counts[box.id] += 1
        is_first = is_visit_one if event.after is None else not event.after
        if not is_first:
            return True
        entrance = self._entrances.get(box.id)
        if entrance is None:
            return bool(event.foreign) or not self._is_strict
        self.counts[entrance.id] += 1
        if is_visit_one or event.foreign:
            self.counts[entrance.source] += 1
        return True

    def _count_finish(self, event: VisitFinished, box: Box) -> bool:
        if event.foreign:  # Its graph need not declare where it can go.
            arrows = [arrow for way in event.ways for arrow in self._exits.get((box.id, way), [])]
        else:
            arrows = self._exits.get((box.id, event.way)) or self._exits.get((box.id, event.way.casefold()), [])
            went_to = [self._node_named(name, box) for name in targets_of(event.next)]
            if [self._nodes[arrow.target] for arrow in arrows] != went_to:
                return False
        for arrow in arrows:
            self.counts[arrow.id] += 1
            if self._nodes[arrow.target] is None:  # An end has no visit to count it.
                self.counts[arrow.target] += 1
        return True

    def _node_named(self, name: str, beside: Box) -> str | None:
        return None if name == END else self._prefixes[beside.id] + name


def _index_exits(diagram: Diagram) -> dict[tuple[str | None, str], list[Arrow]]:
    """Returns the arrows that leave each box by each way. A way is there as it is spelt, and also case-folded."""
    exits = defaultdict(list)
    for arrow in diagram.arrows:
        if arrow.way:
            exits[arrow.owner, arrow.way].append(arrow)
    folded = {(owner, way.casefold()): arrows for (owner, way), arrows in exits.items()}
    return folded | dict(exits)
