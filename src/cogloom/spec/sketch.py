"""A graph's nodes and edges alone, for drawing. Each run keeps its graph's, whatever becomes of the file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from cogloom.core.events import Event, VisitFinished
from cogloom.spec.functional import is_entrypoint, name_of
from cogloom.spec.schema import END, Changed, NodeSpec, Target, targets_of
from cogloom.util.frozen import Frozen

_LARGEST_INNER = 60
_START = "__start__"
_END = "__end__"
_Kind = Literal["step", "choice", "subgraph", "probe"]


class Way(Frozen):
    name: str  # A route, or else "next" or "on_error".
    label: str = ""
    to: str | None  # None is the exit.


class Part(Frozen):
    name: str
    label: str
    caption: str = ""
    kind: _Kind = "step"
    ways: list[Way] = []
    each: str | None = None  # The key that holds its items.
    inner: Sketch | None = None  # A subgraph's, unless it is too large to show in place.


class Sketch(Frozen):
    name: str
    starts: list[Way]
    parts: list[Part]
    merges: dict[str, str] = {}  # How a write is added to each of the user's keys that has `merge`.

    @property
    def size(self) -> int:
        return len(self.parts) + sum(part.inner.size for part in self.parts if part.inner)


def with_edges_taken(sketch: Sketch, events: Iterable[Event]) -> Sketch:
    """Returns a sketch that also has the edges which a LangGraph app took without declaring them, such as hand-offs."""
    finished = [event for event in events if isinstance(event, VisitFinished) and event.foreign]
    return with_edges(sketch, [(str(event.node), way) for event in finished for way in event.ways])


def with_edges(sketch: Sketch, edges: Sequence[tuple[str, str]], prefix: str = "") -> Sketch:
    """Returns a sketch that has these edges of LangGraph nodes. Each is a node's path and its target's name."""
    names = {part.name for part in sketch.parts}
    parts = []
    for part in sketch.parts:
        path = prefix + part.name
        taken = {target for source, target in edges if source == path}
        ways = list(part.ways)
        for target in sorted(taken - {way.name for way in ways}):
            if target == END:
                ways.append(Way(name=END, to=None))
            elif target in names:
                ways.append(Way(name=target, to=target))
        inner = with_edges(part.inner, edges, f"{path}/") if part.inner else None
        parts.append(part.model_copy(update={"ways": ways, "inner": inner}))
    return sketch.model_copy(update={"parts": parts})


def sketch_of_nodes(
    name: str, start: Target | None, nodes: Mapping[str, NodeSpec], inner: Mapping[str, Sketch | None]
) -> Sketch:
    """Sketches a graph from its declared nodes. `inner` has an entry for each node that is a subgraph."""
    parts = [_sketch_node(node_name, node, inner) for node_name, node in nodes.items()]
    starts = [Way(name="next", to=first) for first in targets_of(start or [])]
    return Sketch(name=name, starts=starts, parts=parts)


def _sketch_node(name: str, node: NodeSpec, inner: Mapping[str, Sketch | None]) -> Part:
    if node.probe:
        kind: _Kind = "probe"
        label = node.probe.name
        caption = "probe"
    else:
        kind = _choose_kind(is_subgraph=name in inner, is_choice=bool(node.routes))
        label = name
        caption = _write_caption(name, node)
    ways = [_sketch_edge(keys, target) for keys, target in node.edges]
    each = node.each.source if node.each else None
    return Part(
        name=name, label=label, caption=caption, kind=kind, ways=ways, each=each, inner=_if_small(inner.get(name))
    )


def _choose_kind(*, is_subgraph: bool, is_choice: bool) -> _Kind:
    if is_subgraph:
        return "subgraph"
    return "choice" if is_choice else "step"


def _write_caption(name: str, node: NodeSpec) -> str:
    """Says what a node uses, unless its name says so already, and which list it runs over."""
    use = node.use
    while isinstance(use, Changed):
        use = use.use
    notes = []
    if isinstance(use, str):
        short_use = use.replace("\\", "/").rpartition("/")[2]
        if short_use and short_use != name:
            notes.append(short_use)
    if node.each:
        notes.append(f"each of {node.each.source}")
    return ", ".join(notes)


def _sketch_edge(keys: tuple[str, ...], target: str) -> Way:
    label = ""
    if keys[0] == "routes":
        label = keys[1]
    elif keys[0] == "on_error":
        label = "on error"
    return Way(name=keys[-1], label=label, to=None if target == END else target)


def _if_small(sketch: Sketch | None) -> Sketch | None:
    return sketch if sketch and sketch.size <= _LARGEST_INNER else None


def sketch_of_langgraph(graph: Any) -> Sketch:
    """Sketches a compiled LangGraph graph.

    It reads the builder, since `get_graph` leaves out what follows a router that does not declare its targets.
    """
    if is_entrypoint(graph):  # Its tasks are not known until they are called.
        name = name_of(graph)
        only = Part(name=name, label=name, ways=[Way(name=END, to=None)])
        return Sketch(name=name, starts=[Way(name=name, to=name)], parts=[only])
    builder = graph.builder
    subgraphs = dict(graph.get_subgraphs())
    parts = []
    for name, node in builder.nodes.items():
        routers = builder.branches.get(name, {}).values()
        caption = ""
        if any(router.ends is None for router in routers):
            caption = "its targets are not declared"
        kind = _choose_kind(is_subgraph=name in subgraphs, is_choice=bool(routers or node.ends))
        ways = _sketch_langgraph_ways(builder, name)
        inner = None
        if hasattr(subgraphs.get(name), "builder"):
            inner = _if_small(sketch_of_langgraph(subgraphs[name]))
        parts.append(Part(name=name, label=name, caption=caption, kind=kind, ways=ways, inner=inner))
    return Sketch(name=graph.name, starts=_sketch_langgraph_ways(builder, _START), parts=parts)


def _sketch_langgraph_ways(builder: Any, name: str) -> list[Way]:
    """Returns the ways out of a LangGraph node. An edge has no name there, so its target stands for one."""
    fixed = [target for source, target in builder.edges if source == name]
    fixed += [target for sources, target in builder.waiting_edges if name in sources]
    labels: dict[str, list[str]] = {target: [] for target in sorted(fixed)}
    for label, target in _list_choices(builder, name):
        labels.setdefault(target, [])
        if label != target:
            labels[target].append(str(label))
    if not labels and not builder.branches.get(name):
        labels[_END] = []

    ways = []
    for target, words in labels.items():
        label = ", ".join(words)
        if target == _END:
            ways.append(Way(name=END, label=label, to=None))
        else:
            ways.append(Way(name=target, label=label, to=target))
    return ways


def _list_choices(builder: Any, name: str) -> list[tuple[Any, str]]:
    """Returns the label and the target of each way that a LangGraph node, or a router after it, may choose."""
    ends = getattr(builder.nodes.get(name), "ends", None) or ()
    labels = ends if isinstance(ends, dict) else {}
    choices = [(labels.get(target, target), target) for target in ends]
    for router in builder.branches.get(name, {}).values():
        choices += (router.ends or {}).items()
    return choices
