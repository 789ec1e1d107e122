"""Sketches a graph's file. Only its nodes and edges are read, so this imports no code and needs no key."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from cogloom.spec.bind_nodes import GRAPH_SUFFIXES
from cogloom.spec.check_edges import outline_of, require_graph
from cogloom.spec.loader import MAX_NESTING, source_at
from cogloom.spec.schema import Changed
from cogloom.spec.sketch import Sketch, sketch_of_nodes
from cogloom.spec.source import Source
from cogloom.util.errors import GraphError, InputError
from cogloom.util.imports import locate

Seen = dict[Path, Sketch | None]


def sketch_of_source(source: Source, *, is_lenient: bool = False, seen: Seen | None = None, depth: int = 0) -> Sketch:
    """Sketches a graph's declaration, with its subgraphs. With `is_lenient`, an edge may lead to a missing node."""
    require_graph(source)
    source = replace(source, data=_shape_only(source.data), problems=list(source.problems))
    if seen is None:
        seen = {}
    spec = outline_of(source).spec
    # A node that is cut off, or a loop with no way out, is just what a picture helps to find.
    problems = [problem for problem in source.problems if problem.code not in ("unreachable", "no-end")]
    if problems and not is_lenient:
        raise GraphError(problems)
    inner: dict[str, Sketch | None] = {}
    for name, node in spec.nodes.items():
        if isinstance(node.use, Changed):
            probed = _source_of(node.use, source.folder)
            inner[name] = None
            if probed:
                inner[name] = sketch_of_source(probed, is_lenient=True, seen=seen, depth=depth + 1)
        elif hasattr(node.use, "_program"):
            inner[name] = node.use._program.sketch
        elif isinstance(node.use, str | Path) and str(node.use).lower().endswith(GRAPH_SUFFIXES):
            inner[name] = _sketch_subgraph(locate(str(node.use), source.folder), seen, depth + 1)
    default_name = source.file.stem if source.file else "graph"
    return sketch_of_nodes(spec.name or default_name, spec.start, spec.nodes, inner)


def _source_of(use: Any, folder: Path) -> Source | None:
    """Returns the declaration of the subgraph that a node uses, with any changes, or None if it has no file."""
    if isinstance(use, Changed):
        original = _source_of(use.use, folder)
        return use.change(original) if original else None
    if str(use).lower().endswith(GRAPH_SUFFIXES):
        return source_at(locate(str(use), folder))
    return None


def _sketch_subgraph(path: Path, seen: Seen, depth: int) -> Sketch | None:
    """Sketches a subgraph's file. One that cannot be read, or that contains itself, gives None: a closed box."""
    try:
        path = path.resolve()
        if path not in seen and depth <= MAX_NESTING:
            seen[path] = None
            seen[path] = sketch_of_source(source_at(path), is_lenient=True, seen=seen, depth=depth)
    except (InputError, ValueError):
        return None
    return seen.get(path)


def _shape_only(data: dict[str, object]) -> dict[str, object]:
    """Returns a graph's declaration without the settings that have no part in its picture."""
    shape = {key: value for key, value in data.items() if key not in ("models", "tools", "limits")}
    nodes = data.get("nodes")
    if isinstance(nodes, dict):
        shape["nodes"] = {name: _node_shape_only(node) for name, node in nodes.items()}
    return shape


def _node_shape_only(node: object) -> object:
    if not isinstance(node, dict):
        return node
    each = node.get("each")
    if isinstance(each, dict):
        each = {key: value for key, value in each.items() if key not in ("parallel", "max")}
    return node | {"request": None, "retry": None, "timeout": None, "each": each}
