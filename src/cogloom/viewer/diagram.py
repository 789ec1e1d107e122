"""What a picture of a graph shows, apart from any format."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from cogloom.core.errors import GraphError
from cogloom.graphs.binding_nodes import GRAPH_SUFFIXES
from cogloom.graphs.outline import outline_of, require_graph
from cogloom.graphs.source import Source
from cogloom.graphs.spec import END, NodeSpec

# Dark enough to read as text on white, and told apart by their labels too.
VERDICT_COLOURS = {"continue": "#0b62b8", "replan": "#b45f06", "escalate": "#c0204a", "terminate": "#157347"}
PLAIN_COLOUR = "#566070"


@dataclass(frozen=True)
class Box:
    id: str
    label: str
    caption: str = ""
    kind: Literal["terminal", "step", "choice", "subgraph", "probe"] = "step"


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    label: str = ""
    colour: str = PLAIN_COLOUR
    is_for_errors: bool = False


@dataclass(frozen=True)
class Diagram:
    name: str
    boxes: list[Box]
    arrows: list[Arrow]


def diagram_of(source: Source) -> Diagram:
    """Only the nodes and edges are read, so drawing imports no code and needs no key."""
    require_graph(source)
    source = replace(source, data=_shape_only(source.data))
    spec = outline_of(source).spec
    # A node that is cut off, or a loop with no way out, is just what a picture helps to find.
    if problems := [problem for problem in source.problems if problem.code not in ("unreachable", "no-end")]:
        raise GraphError(problems)
    ids = {name: f"n{index}" for index, name in enumerate(spec.nodes)} | {END: "exit"}
    boxes = [Box("entry", "start", kind="terminal")]
    arrows = [Arrow("entry", ids[str(spec.start)])]
    for name, node in spec.nodes.items():
        boxes.append(_box(ids[name], name, node))
        for keys, target in node.edges:
            label = keys[1] if keys[0] == "routes" else "on error" if keys[0] == "on_error" else ""
            colour = VERDICT_COLOURS.get(label.lower(), PLAIN_COLOUR)
            arrows.append(Arrow(ids[name], ids[target], label, colour, is_for_errors=keys == ("on_error",)))
    return Diagram(
        spec.name or (source.file.stem if source.file else "graph"), [*boxes, Box("exit", END, kind="terminal")], arrows
    )


def _shape_only(data: dict[str, object]) -> dict[str, object]:
    def stripped(node: object) -> object:
        if not isinstance(node, dict):
            return node
        each = node.get("each")
        each = {k: v for k, v in each.items() if k not in ("parallel", "max")} if isinstance(each, dict) else each
        return node | {"request": None, "each": each}

    nodes = data.get("nodes")
    kept = {key: value for key, value in data.items() if key not in ("models", "tools", "limits")}
    return kept | ({"nodes": {name: stripped(node) for name, node in nodes.items()}} if isinstance(nodes, dict) else {})


def _box(identity: str, name: str, node: NodeSpec) -> Box:
    if node.probe:
        return Box(identity, node.probe.name, "probe", "probe")
    use = (node.use if isinstance(node.use, str) else "").replace("\\", "/").rpartition("/")[2]
    notes = [use if use != name else "", f"each of {node.each.source}" if node.each else ""]
    caption = ", ".join(note for note in notes if note)
    if use.lower().endswith(GRAPH_SUFFIXES):
        return Box(identity, name, caption, "subgraph")
    return Box(identity, name, caption, "choice" if node.routes else "step")
