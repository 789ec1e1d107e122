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
    version = data.get("version")
    if isinstance(version, int) and version > VERSION:
        message = f"this file is version {version} and this Cogloom reads version {VERSION}. Upgrade Cogloom."
        raise GraphError([source.problem(("version",), "bad-version", message)])
    if isinstance(data.get("nodes"), dict) and len(data["nodes"]) > MAX_NODES:
        message = f"there are more than {MAX_NODES} nodes. Move some into subgraphs."
        raise GraphError([source.problem(("nodes",), "too-large", message)])


def outline_of(source: Source) -> Outline:
    """Parses a graph, and reports the problems with its nodes' names and edges."""
    spec = parse(GraphSpec, source.data, (), source)
    if spec is None:
        raise GraphError(source.problems)
    names = list_declared(source, "nodes", spec.nodes)
    problems_before = len(source.problems)
    if not names and not source.is_faulty("nodes"):
        source.report((), "missing-key", '"nodes" is missing or empty. Declare at least one node.')
    if spec.start is None and not source.is_faulty("start"):
        source.report((), "missing-key", '"start" is missing. Name the node that runs first.')
    starts = targets_of(spec.start) if spec.start is not None else ()
    for start in starts:
        if names and start not in names:
            source.report(("start",), "unknown-node", f'no node "{start}". {_suggest_target(start, names)}')
    for name, node in spec.nodes.items():
        _check_node(name, node, names, source)
    has_whole_nodes = len(names) == len(spec.nodes) and all(node.edges for node in spec.nodes.values())
    has_whole_edges = not any(source.is_faulty("nodes", name, key) for name in names for key in ("routes", "on_error"))
    is_sound = len(source.problems) == problems_before and has_whole_nodes and has_whole_edges and bool(starts)
    outline = Outline(spec, is_sound)
    if starts and set(starts) <= spec.nodes.keys():
        _check_paths(outline, starts, names, source)
    return outline


def list_declared(source: Source, section: str, parsed: Mapping[str, Any]) -> list[str]:
    """Returns the names in a section, with those of entries that were too wrong to parse."""
    names = list(parsed)
    entries = source.data.get(section)
    if isinstance(entries, dict):
        names += map(str, entries)
    return list(dict.fromkeys(names))


def reachable(starts: Iterable[str], successors: Mapping[str, Iterable[str]]) -> set[str]:
    seen = set(starts)
    waiting = list(starts)
    while waiting:
        new = set(successors.get(waiting.pop(), ())) - seen
        seen |= new
        waiting += new
    return seen


def predecessors(successors: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    sources: dict[str, list[str]] = {}
    for name, targets in successors.items():
        for target in targets:
            sources.setdefault(target, []).append(name)
    return sources


def _check_node(name: str, node: NodeSpec, names: list[str], source: Source) -> None:
    at = ("nodes", name)
    if name in _RESERVED or not name.strip() or set(name) & set(":|") or not name.isprintable():
        message = f'a node cannot be called "{name}": end is the exit, and ":" and "|" are reserved. Rename it.'
        source.report(at, "bad-name", message)
    if node.next is not None and node.routes is not None:
        source.report((*at, "next"), "next-and-routes", f'"{name}" has both `next` and `routes`. Keep one.')
    elif node.next is None and not node.routes and not any(source.is_faulty(*at, key) for key in ("next", "routes")):
        message = f'"{name}" leads nowhere. Give it `next` (end is the exit) or `routes`.'
        source.report((*at, "next"), "no-exit", message)
    for keys, target in node.edges:
        if target != END and target not in names:
            fix = _suggest_target(target, [*names, END])
            source.report((*at, *keys), "unknown-node", f'no node "{target}". {fix}')


def _suggest_target(target: str, names: list[str]) -> str:
    listed = [name.strip() for name in target.split(",")]
    if len(listed) > 1 and set(listed) <= set(names):
        return f"To start branches, write [{', '.join(listed)}]."
    return suggest(target, names)


def _check_paths(outline: Outline, starts: Iterable[str], names: list[str], source: Source) -> None:
    """Reports the nodes that no path reaches, and those from which no path leads to the end."""
    successors = {name: [*names, END] for name in names}  # A node that could not be parsed may lead anywhere.
    for name, node in outline.spec.nodes.items():
        successors[name] = _guess_successors(name, node, names, source)
    reached = reachable(starts, successors)
    ending = reachable([END], predecessors(successors))
    for name in names:
        if name not in reached:
            message = f'no path from the start reaches "{name}". Route to it, or remove it.'
            source.report(("nodes", name), "unreachable", message)
    stuck = [name for name in names if name in reached and name not in ending]
    if stuck:
        listed = ", ".join(f'"{name}"' for name in stuck[:8])
        message = f"no path leads from {listed} to the end. Add `next: end` or a route out."
        source.report(("nodes", stuck[-1]), "no-end", message)


def _guess_successors(name: str, node: NodeSpec, names: list[str], source: Source) -> list[str]:
    """Returns where a node may lead.

    A broken edge gets the benefit of the doubt: it leads to the node that it resembles, and to the end.
    """
    targets = []
    is_whole = bool(node.next or node.routes)
    for _, target in node.edges:
        if target == END or target in names:
            targets.append(target)
        else:
            targets.append(closest(target, names) or END)
            is_whole = False
    if not is_whole:
        return [*targets, END]
    if source.is_faulty("nodes", name, "routes"):  # A route that was set aside may have led anywhere.
        return [*names, END]
    return targets
