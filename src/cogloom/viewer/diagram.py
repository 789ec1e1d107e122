"""What a picture of a graph shows, apart from any format."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from cogloom.spec.sketch import Sketch, Way

# Dark enough to read as text on white, and told apart by their labels too.
VERDICT_COLOURS = {"continue": "#0b62b8", "replan": "#944c00", "escalate": "#c0204a", "terminate": "#157347"}
PLAIN_COLOUR = "#566070"


@dataclass(frozen=True)
class Box:
    id: str
    label: str
    caption: str = ""
    kind: str = "step"  # Or a part's other kinds, "terminal", "port" for a subgraph's own, or "missing".
    node: str | None = None  # As the record names it, such as "outer/inner".
    depth: int = 0
    inside: list[Box] = field(default_factory=list)  # An open subgraph's.


@dataclass(frozen=True)
class Arrow:
    id: str
    source: str
    target: str
    label: str = ""
    owner: str | None = None  # The box that it leaves, or whose subgraph it enters. None enters the whole graph.
    way: str | None = None  # None for an entrance.

    @property
    def verdict(self) -> str | None:
        return self.label.lower() if self.label.lower() in VERDICT_COLOURS else None

    @property
    def colour(self) -> str:
        return VERDICT_COLOURS.get(self.label.lower(), PLAIN_COLOUR)


@dataclass(frozen=True)
class Diagram:
    name: str
    boxes: list[Box]
    arrows: list[Arrow]
    counts: Counter[str] | None = None  # By id, how often a run passed there.

    @property
    def all_boxes(self) -> list[Box]:
        boxes = list(self.boxes)
        for box in boxes:
            boxes += box.inside
        return boxes

    def times(self, id: str) -> str:
        """Returns the text that says how often a run passed a box or an arrow, which is empty if it never did."""
        if self.counts and self.counts[id]:
            return f" \u00d7{self.counts[id]:,}"
        return ""

    def label_of(self, box: Box) -> str:
        """Returns a box's label and, if it is a node's, the number of visits."""
        if box.node is None:
            return box.label
        return box.label + self.times(box.id)


def diagram_of(sketch: Sketch) -> Diagram:
    arrows: list[Arrow] = []
    boxes = _lay_out(sketch, None, "", 0, arrows)
    return Diagram(sketch.name, boxes, arrows)


def _lay_out(sketch: Sketch, parent: str | None, prefix: str, depth: int, arrows: list[Arrow]) -> list[Box]:
    """Returns the boxes of a graph, or of the subgraph in the box `parent`, and adds its arrows to `arrows`."""
    base = f"{parent}_" if parent else ""
    end_kind = "port" if parent else "terminal"
    ids = {part.name: f"{base}n{index}" for index, part in enumerate(sketch.parts)}
    open_subgraphs = {part.name for part in sketch.parts if part.inner}
    boxes = [Box(f"{base}entry", "start", kind=end_kind)]

    def find_target(node: str | None) -> str:
        if node is None:
            return f"{base}exit"
        if node in open_subgraphs:
            return f"{ids[node]}_entry"
        if node not in ids:
            ids[node] = f"{base}n{len(ids)}"
            boxes.append(Box(ids[node], node, "no such node", "missing"))
        return ids[node]

    def add_arrow(source: str, way: Way, owner: str | None, name: str | None) -> None:
        arrows.append(Arrow(f"e{len(arrows)}", source, find_target(way.to), way.label, owner, name))

    for way in sketch.starts:
        add_arrow(f"{base}entry", way, parent, None)
    for part in sketch.parts:
        id = ids[part.name]
        node = prefix + part.name
        inside = []
        source = id
        if part.inner:
            inside = _lay_out(part.inner, id, f"{node}/", depth + 1, arrows)
            source = f"{id}_exit"
        boxes.append(Box(id, part.label, part.caption, part.kind, node, depth, inside))
        for way in part.ways:
            add_arrow(source, way, id, way.name)
    return [*boxes, Box(f"{base}exit", "end", kind=end_kind)]
