"""A graph's nodes and edges, checked as far as they can be without importing any of its code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from cogloom.spec.schema import END, VERSION, GraphSpec, NodeSpec, targets_of
from cogloom.spec.source import Source
from cogloom.spec.validation import parse
from cogloom.util.errors import GraphError, closest, suggest

MAX_NODES = 1000
_RESERVED = (END, "__start__", "__end__", "__interrupt__")


@dataclass(frozen=True)
class Outline:
    spec: GraphSpec
    is_sound: bool  # Every edge is known, so what follows from the paths can be trusted.

    @property
    def successors(self) -> dict[str, list[str]]:
        return {name: [target for _, target in node.edges] for name, node in self.spec.nodes.items()}


def require_graph(source: Source) -> None:
    """Raises GraphError for a source that is not worth reading key by key."""
    data = source.data
    if not isinstance(data, dict):
        what = "is empty" if data is None else "does not hold keys and values"
        message = f"the file {what}. A graph needs `start` and `nodes`; `cogloom init` writes an example."
        raise GraphError([source.problem((), "not-a-graph", message)])
    if isinstance(version := data.get("version"), int) and version > VERSION:
        message = f"this file is version {version} and this Cogloom reads version {VERSION}. Upgrade Cogloom."
        raise GraphError([source.problem(("version",), "bad-version", message)])
    if isinstance(data.get("nodes"), dict) and len(data["nodes"]) > MAX_NODES:
        message = f"there are more than {MAX_NODES} nodes. Move some into subgraphs."
        raise GraphError([source.problem(("nodes",), "too-large", message)])


def outline_of(source: Source) -> Outline:
    spec = parse(GraphSpec, source.data, (), source)
    if spec is None:
        raise GraphError(source.problems)
    names = declared(source, "nodes", spec.nodes)
    known_before = len(source.problems)
    if not names and not source.is_faulty("nodes"):
        source.report((), "missing-key", '"nodes" is missing or empty. Declare at least one node.')
    if spec.start is None and not source.is_faulty("start"):
        source.report((), "missing-key", '"start" is missing. Name the node that runs first.')
    starts = targets_of(spec.start) if spec.start is not None else ()
    for start in starts:
        if names and start not in names:
            source.report(("start",), "unknown-node", f'no node "{start}". {_fix(start, names)}')
    for name, node in spec.nodes.items():
        _check_node(name, node, names, source)
    has_whole_nodes = len(names) == len(spec.nodes) and all(node.edges for node in spec.nodes.values())
    has_whole_edges = not any(source.is_faulty("nodes", name, key) for name in names for key in ("routes", "on_error"))
    is_sound = len(source.problems) == known_before and has_whole_nodes and has_whole_edges and bool(starts)
    outline = Outline(spec, is_sound)
    if starts and set(starts) <= spec.nodes.keys():
        _check_paths(outline, starts, names, source)
    return outline


def declared(source: Source, section: str, parsed: Mapping[str, Any]) -> list[str]:
    """The names in a section, with those of entries that were too wrong to parse."""
    written = source.data.get(section)
    return list(dict.fromkeys([*parsed, *map(str, written if isinstance(written, dict) else ())]))


def reachable(starts: Iterable[str], successors: Mapping[str, Iterable[str]]) -> set[str]:
    seen, waiting = set(starts), list(starts)
    while waiting:
        new = set(successors.get(waiting.pop(), ())) - seen
        seen |= new
        waiting += new
    return seen


def predecessors(successors: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, targets in successors.items():
        for target in targets:
            found.setdefault(target, []).append(name)
    return found


def _check_node(name: str, node: NodeSpec, names: list[str], source: Source) -> None:
    at = ("nodes", name)
    if name in _RESERVED or not name.strip() or set(name) & set(":|") or not name.isprintable():
        message = f'a node cannot be called "{name}": end is the exit, and ":" and "|" are reserved. Rename it.'
        source.report(at, "bad-name", message)
    if node.next is not None and node.routes is not None:
        source.report((*at, "next"), "next-and-routes", f'"{name}" has both `next` and `routes`. Keep one.')
    elif node.next is None and not node.routes and not any(source.is_faulty(*at, key) for key in ("next", "routes")):
        source.report(
            (*at, "next"), "no-exit", f'"{name}" leads nowhere. Give it `next` (end is the exit) or `routes`.'
        )
    for keys, target in node.edges:
        if target != END and target not in names:
            source.report((*at, *keys), "unknown-node", f'no node "{target}". {_fix(target, [*names, END])}')


def _fix(target: str, names: list[str]) -> str:
    listed = [name.strip() for name in target.split(",")]
    if len(listed) > 1 and set(listed) <= set(names):
        return f"To start branches, write [{', '.join(listed)}]."
    return suggest(target, names)


def _check_paths(outline: Outline, starts: Iterable[str], names: list[str], source: Source) -> None:
    """A broken edge gets the benefit of the doubt: it leads to the node that it resembles, and to the end."""
    successors: dict[str, list[str]] = {name: [*names, END] for name in names}
    for name, node in outline.spec.nodes.items():
        targets = [closest(target, names) or END if target not in (*names, END) else target for _, target in node.edges]
        is_whole = bool(node.next or node.routes) and all(target in (*names, END) for _, target in node.edges)
        was_cut = source.is_faulty("nodes", name, "routes") and is_whole
        successors[name] = [*names, END] if was_cut else targets if is_whole else [*targets, END]
    reached = reachable(starts, successors)
    ending = reachable([END], predecessors(successors))
    stuck = [name for name in names if name in reached and name not in ending]
    for name in names:
        if name not in reached:
            source.report(
                ("nodes", name), "unreachable", f'no path from the start reaches "{name}". Route to it, or remove it.'
            )
    if stuck:
        listed = ", ".join(f'"{name}"' for name in stuck[:8])
        source.report(
            ("nodes", stuck[-1]), "no-end", f"no path leads from {listed} to the end. Add `next: end` or a route out."
        )
