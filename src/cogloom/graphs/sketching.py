"""Sketches a graph: from its nodes as they were declared, from a Program, or from a plain LangGraph graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from cogloom.core.sketch import Part, Sketch, Way
from cogloom.graphs.spec import END, NodeSpec

if TYPE_CHECKING:
    from cogloom.graphs.program import Program

_LARGEST_INNER = 60
_START, _END = "__start__", "__end__"


def sketch_of_nodes(
    name: str, start: str | None, nodes: Mapping[str, NodeSpec], inner: Mapping[str, Sketch | None]
) -> Sketch:
    """`inner` has an entry for each node that is a subgraph."""
    parts = []
    for key, node in nodes.items():
        ways = [
            Way(
                name=keys[-1],
                label=keys[1] if keys[0] == "routes" else "on error" * (keys[0] == "on_error"),
                to=None if to == END else to,
            )
            for keys, to in node.edges
        ]
        use = node.use.replace("\\", "/").rpartition("/")[2] if isinstance(node.use, str) else ""
        notes = [use if use != key else "", f"each of {node.each.source}" if node.each else ""]
        kind: Any = "probe" if node.probe else "subgraph" if key in inner else "choice" if node.routes else "step"
        label, caption = (node.probe.name, "probe") if node.probe else (key, ", ".join(filter(None, notes)))
        parts.append(
            Part(name=key, label=label, caption=caption, kind=kind, ways=ways, inner=_if_small(inner.get(key)))
        )
    return Sketch(name=name, starts=[Way(name="next", to=start)] if start else [], parts=parts)


def _if_small(sketch: Sketch | None) -> Sketch | None:
    return sketch if sketch and sketch.size <= _LARGEST_INNER else None


def sketch_of_program(program: Program) -> Sketch:
    inner = {name: node.body.sketch for name, node in program.nodes.items() if hasattr(node.body, "sketch")}
    return sketch_of_nodes(
        program.name, program.start, {name: node.spec for name, node in program.nodes.items()}, inner
    )


def sketch_of_langgraph(graph: Any) -> Sketch:
    """An edge has no name there, so its target stands for one. `get_graph` keeps one label for each target."""
    drawn, inner, ways = graph.get_graph(), dict(graph.get_subgraphs()), dict[str, list[Way]]()
    for edge in drawn.edges:
        branches = graph.builder.branches.get(edge.source, {}).values()
        labels = [str(key) for each in branches for key, to in (each.ends or {}).items() if to == edge.target != key]
        to = None if edge.target == _END else edge.target
        ways.setdefault(edge.source, []).extend(
            Way(name=to or END, label=label, to=to) for label in labels or [str(edge.data or "")]
        )
    choices = {edge.source for edge in drawn.edges if edge.conditional}
    parts = [
        Part(
            name=name,
            label=name,
            kind="subgraph" if name in inner else "choice" if name in choices else "step",
            ways=ways.get(name, []),
            inner=_if_small(sketch_of_langgraph(inner[name])) if hasattr(inner.get(name), "builder") else None,
        )
        for name in drawn.nodes
        if name not in (_START, _END)
    ]
    return Sketch(name=graph.name, starts=ways.get(_START, []), parts=parts)
