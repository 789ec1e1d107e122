"""Makes another graph from a graph: with probes put in, or with a node left out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from cogloom.core.limits import Positive
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.workspace import Workspace
from cogloom.spec.check_edges import outline_of, reachable, require_graph
from cogloom.spec.program import Program
from cogloom.spec.schema import END, Changed, NodeSpec, ProbeMarks, Target, targets_of
from cogloom.spec.source import Source
from cogloom.spec.validation import copied, parse
from cogloom.util.errors import GraphError, InputError, suggest
from cogloom.util.frozen import Frozen, as_list, invalid
from cogloom.util.imports import load_object


class ProbeSpec(Frozen):
    use: Any
    settings: dict[str, Any] = Field({}, alias="with")
    before: str | None = None
    after: str | None = None
    route: str | None = Field(None, description="With `after`: only on this edge.")
    name: str | None = None
    model: str | None = Field(None, description="For the probe's own calls. No override of the graph's reaches it.")
    visit: Positive | None = Field(None, description="Only the Nth time that a run passes it.")
    turn: Positive | None = Field(None, description="Only in the Nth message of a scenario.")

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if (self.before is None) == (self.after is None) or (self.route and self.before):
            raise invalid("bad-value", "give a probe either `before: NODE`, or `after: NODE` and perhaps a `route`.")
        if self.route and self.use == "force_verdict":
            raise invalid("bad-value", "the route that is to be forced goes under `with`.")
        return self


NamedProbe = tuple[int, str, ProbeSpec]  # With its place in the suite's list.


def _copy(graph: Source) -> tuple[Source, dict[str, NodeSpec]]:
    require_graph(graph)
    copy = Source(
        copied(graph.data), graph.file, dict(graph.lines), list(graph.problems), graph.base, variables=graph.variables
    )
    shapes = graph.data.get("nodes")
    ways = ("next", "routes", "on_error")
    bare = (
        {n: {k: v[k] for k in ways if k in v} if isinstance(v, dict) else v for n, v in shapes.items()}
        if isinstance(shapes, dict)
        else shapes
    )
    outline = outline_of(check := Source({"start": graph.data.get("start"), "nodes": bare}, graph.file, graph.lines))
    if check.problems:
        raise GraphError(check.problems)
    return copy, outline.spec.nodes


def _point(declared: dict[str, Any], keys: tuple[str, ...], target: Target) -> None:
    (declared["routes"] if keys[0] == "routes" else declared)[keys[-1]] = target


def _exits(declared: Mapping[str, Any]) -> NodeSpec:
    return NodeSpec.model_validate({key: declared.get(key) for key in ("next", "routes", "on_error")})


def _retarget(data: dict[str, Any], old: str, new: Target) -> None:
    def moved(target: Any) -> Target:
        names = (each for name in map(str, as_list(target)) for each in targets_of(new if name == old else name))
        return [name for name in dict.fromkeys(names) if name != END] or END

    data["start"] = moved(data["start"])
    for declared in data["nodes"].values():
        for keys, target in _exits(declared).ways:
            _point(declared, keys, moved(target))


def _outer(path: str, nodes: Collection[str]) -> str | None:
    """The node whose subgraph a path such as "outer/inner" leads into."""
    return None if path in nodes else next((name for name in nodes if path.startswith(f"{name}/")), None)


def with_probes(graph: Source, suite: Source, given: Sequence[Any], *, skips_absent: bool = False) -> Source:
    """Problems are reported at their place in the suite."""
    return _with_placed(_named(suite, given), suite, skips_absent, graph)


def _named(suite: Source, given: Sequence[Any]) -> list[NamedProbe]:
    named: dict[str, NamedProbe] = {}
    for index, declared in enumerate(given):
        if probe := parse(ProbeSpec, declared, ("probes", index), suite):
            use = getattr(getattr(probe.use, "function", None), "__name__", probe.use)
            name = probe.name or str(use).rpartition(":")[2]
            name = name if name not in named else f"{name} {index + 1}"
            named[name] = index, name, probe
    return list(named.values())


def _with_placed(probes: Sequence[NamedProbe], suite: Source, skips_absent: bool, graph: Source) -> Source:
    wrapped, nodes = _copy(graph)
    data, placed, inside = wrapped.data, [], dict[str, list[NamedProbe]]()
    for index, name, probe in probes:
        side, where = ("before", probe.before) if probe.before else ("after", str(probe.after))
        if where in nodes or _is_at_the_exit(probe):
            placed.append((index, name, probe))
        elif outer := _outer(where, nodes):
            moved = probe.model_copy(update={side: where.removeprefix(f"{outer}/")})
            inside.setdefault(outer, []).append((index, name, moved))
        elif not skips_absent:
            message = f'the graph has no node "{where}". {suggest(where, nodes)}'
            suite.report(("probes", index), "unknown-node", message)
    for outer, its in inside.items():
        declared = data["nodes"][outer]
        declared["use"] = Changed(declared.get("use"), partial(_with_placed, its, suite, skips_absent), its, suite)

    def insert(index: int, name: str, probe: ProbeSpec, label: str, target: Target) -> str:
        key, data["nodes"][key] = probe_node(name, probe, suite, target, label)
        wrapped.elsewhere[key] = suite, ("probes", index)
        return key

    # Each goes next to its node, so those after it are put in last first.
    for index, name, probe in reversed([each for each in placed if each[2].after and each[2].use != "force_verdict"]):
        declared = data["nodes"][str(probe.after)]
        edges = _exits(declared).ways
        chosen = [edge for edge in edges if probe.route is None or edge[0][-1].casefold() == probe.route.casefold()]
        if not chosen:
            fix = suggest(str(probe.route), [keys[-1] for keys, _ in edges])
            suite.report(("probes", index, "route"), "unknown-route", f'"{probe.after}" has no such route. {fix}')
        for keys, target in chosen:
            _point(declared, keys, insert(index, name, probe, f" ({keys[-1]})" if len(edges) > 1 else "", target))
    for index, name, probe in (each for each in placed if each[2].before or each[2].use == "force_verdict"):
        where = str(probe.before or probe.after)
        if probe.use == "force_verdict":
            _check_verdict(probe, nodes[where], suite, index)
        _retarget(data, where, f"probe {name}".replace(":", " ").replace("|", " "))
        insert(index, name, probe, "", where)
    if suite.problems:
        raise GraphError(suite.problems)
    return wrapped


def probe_node(
    name: str, probe: ProbeSpec, suite: Source, target: Target, label: str = ""
) -> tuple[str, dict[str, Any]]:
    """Its name among the nodes, and its declaration."""
    use = probe.use
    if isinstance(use, str) and ".py:" in use:
        where, _, function = use.rpartition(":")
        use = f"{suite.folder / where}:{function}"
    is_after = bool(probe.after) and probe.use != "force_verdict"
    marks = ProbeMarks(name, probe.before or probe.after, probe.visit, probe.turn, is_after)
    declared = {"use": use, "with": dict(probe.settings), "probe": marks, "next": target}
    key = f"probe {name}{label}".replace(":", " ").replace("|", " ")
    return key, declared | ({"model": probe.model} if probe.model else {})


def _is_at_the_exit(probe: ProbeSpec) -> bool:
    return probe.before == END and probe.use != "force_verdict"


def _check_verdict(probe: ProbeSpec, target: NodeSpec, suite: Source, index: int) -> None:
    routes = [route.casefold() for route in target.routes or ()]
    if "route" in probe.settings and (route := str(probe.settings["route"])).casefold() not in routes:
        fix = suggest(route, routes, "" if routes else "Put the probe before a node that has routes.")
        suite.report(("probes", index), "unknown-route", f'that node has no route "{route}". {fix}')


@node(routes=["continue", "terminate"], model_calls=0)
def _unjudged(state: State) -> Update:
    return {"route": "continue" if Workspace.of(state).ready else "terminate"}


def without(program: Program, what: str) -> Source:
    """`what` is NODE, or NODE=ROUTE for a node that has routes."""
    smaller, nodes = _copy(program.source)
    name, _, route = (what, "", "") if what in nodes else (part.strip() for part in what.partition("="))
    if outer := _outer(name, nodes):
        child, rest, declared = (
            program.nodes[outer],
            what.strip().removeprefix(f"{outer}/"),
            smaller.data["nodes"][outer],
        )
        if isinstance(child.body, Program) or child.foreign:
            inner = without(child.body, rest) if isinstance(child.body, Program) else smaller
            declared["use"] = Changed(declared["use"], lambda _: replace(inner, problems=[]), without=rest)
            return smaller
    if name not in nodes:
        raise InputError(f'The graph has no node "{name}" to leave out. {suggest(name, nodes)}')
    data, routes = smaller.data, {key.casefold(): target for key, target in (nodes[name].routes or {}).items()}
    traits = program.nodes[name].traits
    if route and route.casefold() not in routes:
        raise InputError(f'"{name}" has no route "{route}". {suggest(route, routes, "Name the node alone.")}')
    if "judges" in traits and {"continue", "terminate"} <= routes.keys():
        ending = routes["terminate" if route.casefold() in ("", "continue") else route.casefold()]
        data["nodes"][name] = {"use": _unjudged, "routes": {"continue": routes["continue"], "terminate": ending}}
    elif "plans" in traits and not routes:  # Something has to make a step for `execute`.
        data["nodes"][name] = {"use": _unplanned, "next": nodes[name].next}
    elif routes and not route:
        raise InputError(f'"{name}" picks a route. Name the one that stands in, as in {name}={next(iter(routes))}.')
    else:
        target = routes[route.casefold()] if routes else nodes[name].next or END
        if name in targets_of(target) or (target == END and program.start == name):
            raise InputError(f'Without "{name}" there would be nothing to run, or no way on.')
        del data["nodes"][name]
        _retarget(data, name, target)
    successors = {each: [to for _, to in _exits(declared).edges] for each, declared in data["nodes"].items()}
    reached = reachable([str(start) for start in as_list(data["start"])], successors)
    data["nodes"] = {each: declared for each, declared in data["nodes"].items() if each in reached}
    return smaller


@node(reads=["input"], writes=["plan"], model_calls=0)
def _unplanned(state: State) -> Update:
    work = Workspace.of(state)
    if not work.plan and work.transcript.items:  # The executor carries on with the conversation.
        return {"plan": []}
    return {"plan": [{"id": "1", "goal": state["input"]}]}


def with_variables(graph: Source, suite: Source) -> Source:
    """A value that begins with a dot is a path from the suite."""
    given = suite.data.get("variables")
    texts = {name: str(value) for name, value in given.items()} if isinstance(given, dict) else {}
    return replace(
        graph, variables={name: str(suite.folder / t) if t.startswith(".") else t for name, t in texts.items()}
    )


def named_object(reference: Any, suite: Source) -> Any:
    """What a suite's `graph` names, if that is not a file."""
    is_code = (
        isinstance(reference, str) and ":" in reference and not reference.lower().endswith((".yaml", ".yml", ".json"))
    )
    return load_object(reference, suite.folder) if is_code else None
