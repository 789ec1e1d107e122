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
    """Leniently, an edge may lead to a node that is not there."""
    require_graph(source)
    source, seen = (
        replace(source, data=_shape_only(source.data), problems=list(source.problems)),
        {} if seen is None else seen,
    )
    spec = outline_of(source).spec
    # A node that is cut off, or a loop with no way out, is just what a picture helps to find.
    if (
        problems := [each for each in source.problems if each.code not in ("unreachable", "no-end")]
    ) and not is_lenient:
        raise GraphError(problems)
    inner: dict[str, Sketch | None] = {}
    for name, node in spec.nodes.items():
        if isinstance(node.use, Changed):
            probed = _source_of(node.use, source.folder)
            inner[name] = sketch_of_source(probed, is_lenient=True, seen=seen, depth=depth + 1) if probed else None
        elif hasattr(node.use, "_program"):
            inner[name] = node.use._program.sketch
        elif isinstance(node.use, str | Path) and str(node.use).lower().endswith(GRAPH_SUFFIXES):
            inner[name] = _subgraph(locate(str(node.use), source.folder), seen, depth + 1)
    return sketch_of_nodes(spec.name or (source.file.stem if source.file else "graph"), spec.start, spec.nodes, inner)


def _source_of(use: Any, folder: Path) -> Source | None:
    if isinstance(use, Changed):
        return (whole := _source_of(use.use, folder)) and use.change(whole)
    return source_at(locate(str(use), folder)) if str(use).lower().endswith(GRAPH_SUFFIXES) else None


def _subgraph(path: Path, seen: Seen, depth: int) -> Sketch | None:
    """One that cannot be read, or that contains itself, stays a closed box."""
    try:
        if (path := path.resolve()) not in seen and depth <= MAX_NESTING:
            seen[path] = None
            seen[path] = sketch_of_source(source_at(path), is_lenient=True, seen=seen, depth=depth)
    except (InputError, ValueError):
        return None
    return seen.get(path)


def _shape_only(data: dict[str, object]) -> dict[str, object]:
    def stripped(node: object) -> object:
        if not isinstance(node, dict):
            return node
        each = node.get("each")
        each = {k: v for k, v in each.items() if k not in ("parallel", "max")} if isinstance(each, dict) else each
        return node | {"request": None, "retry": None, "timeout": None, "each": each}

    nodes = data.get("nodes")
    kept = {key: value for key, value in data.items() if key not in ("models", "tools", "limits")}
    return kept | ({"nodes": {name: stripped(node) for name, node in nodes.items()}} if isinstance(nodes, dict) else {})
