"""Makes another graph from a graph: with probes put in, or with a node left out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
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
from cogloom.spec.validation import copy_containers, parse
from cogloom.util.errors import GraphError, InputError, suggest
from cogloom.util.frozen import Frozen, as_list, value_error
from cogloom.util.imports import load_object

_EXIT_KEYS = ("next", "routes", "on_error")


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
            raise value_error(
                "bad-value", "give a probe either `before: NODE`, or `after: NODE` and perhaps a `route`."
            )
        if self.route and self.use == "force_verdict":
            raise value_error("bad-value", "the route that is to be forced goes under `with`.")
        return self


@dataclass(frozen=True)
class NamedProbe:
    index: int  # Its place in the suite's list.
    name: str
    spec: ProbeSpec

    @property
    def side(self) -> str:
        return "before" if self.spec.before else "after"

    @property
    def path(self) -> str:
        """The path of the node that it is next to."""
        return str(self.spec.before or self.spec.after)

    @property
    def forces_verdict(self) -> bool:
        """Whether it stands in for its node's choice of route, and so goes before the node whatever its side."""
        return bool(self.spec.use == "force_verdict")


def _copy_graph(graph: Source) -> tuple[Source, dict[str, NodeSpec]]:
    """Returns a copy of a graph to change, and each node's ways out. Raises GraphError if the edges are wrong."""
    require_graph(graph)
    copy = Source(
        copy_containers(graph.data),
        graph.file,
        dict(graph.lines),
        list(graph.problems),
        graph.base,
        variables=graph.variables,
    )
    nodes = graph.data.get("nodes")
    if isinstance(nodes, dict):
        nodes = {name: _keep_exit_keys(declared) for name, declared in nodes.items()}
    edges_alone = Source({"start": graph.data.get("start"), "nodes": nodes}, graph.file, graph.lines)
    outline = outline_of(edges_alone)
    if edges_alone.problems:
        raise GraphError(edges_alone.problems)
    return copy, outline.spec.nodes


def _keep_exit_keys(declared: Any) -> Any:
    if not isinstance(declared, dict):
        return declared
    return {key: declared[key] for key in _EXIT_KEYS if key in declared}


def _point_edge(declared: dict[str, Any], keys: tuple[str, ...], target: Target) -> None:
    holder = declared["routes"] if keys[0] == "routes" else declared
    holder[keys[-1]] = target


def _parse_exits(declared: Mapping[str, Any]) -> NodeSpec:
    return NodeSpec.model_validate({key: declared.get(key) for key in _EXIT_KEYS})


def _retarget(data: dict[str, Any], old: str, new: Target) -> None:
    """Makes the start and every edge that leads to `old` lead to `new`."""
    data["start"] = _replace_target(data["start"], old, new)
    for declared in data["nodes"].values():
        for keys, target in _parse_exits(declared).ways:
            _point_edge(declared, keys, _replace_target(target, old, new))


def _replace_target(target: Any, old: str, new: Target) -> Target:
    names: list[str] = []
    for name in map(str, as_list(target)):
        if name == old:
            names += targets_of(new)
        else:
            names.append(name)
    return [name for name in dict.fromkeys(names) if name != END] or END


def _find_outer_node(path: str, nodes: Collection[str]) -> str | None:
    """Returns the node whose subgraph a path such as "outer/inner" leads into."""
    if path in nodes:
        return None
    return next((name for name in nodes if path.startswith(f"{name}/")), None)


def with_probes(graph: Source, suite: Source, given: Sequence[Any], *, skips_absent: bool = False) -> Source:
    """Returns a graph with a suite's probes in it as nodes. Their problems are reported at their place in the suite."""
    return _place_probes(_parse_probes(suite, given), suite, skips_absent, graph)


def _parse_probes(suite: Source, given: Sequence[Any]) -> list[NamedProbe]:
    """Parses a suite's probes, and gives each a name of its own."""
    probes: dict[str, NamedProbe] = {}
    for index, declared in enumerate(given):
        spec = parse(ProbeSpec, declared, ("probes", index), suite)
        if spec is None:
            continue
        function = getattr(spec.use, "function", None)
        use = getattr(function, "__name__", spec.use)
        name = spec.name or str(use).rpartition(":")[2]
        if name in probes:
            name = f"{name} {index + 1}"
        probes[name] = NamedProbe(index, name, spec)
    return list(probes.values())


def _place_probes(probes: Sequence[NamedProbe], suite: Source, skips_absent: bool, graph: Source) -> Source:
    """Puts in the probes that belong in this graph. A subgraph's are put in when the subgraph is loaded."""
    probed, nodes = _copy_graph(graph)
    in_this_graph = []
    in_subgraphs: dict[str, list[NamedProbe]] = {}
    for probe in probes:
        if probe.path in nodes or _is_at_the_exit(probe):
            in_this_graph.append(probe)
        elif outer := _find_outer_node(probe.path, nodes):
            inner_spec = probe.spec.model_copy(update={probe.side: probe.path.removeprefix(f"{outer}/")})
            in_subgraphs.setdefault(outer, []).append(replace(probe, spec=inner_spec))
        elif not skips_absent:
            message = f'the graph has no node "{probe.path}". {suggest(probe.path, nodes)}'
            suite.report(("probes", probe.index), "unknown-node", message)

    for outer, inner_probes in in_subgraphs.items():
        declared = probed.data["nodes"][outer]
        change = partial(_place_probes, inner_probes, suite, skips_absent)
        declared["use"] = Changed(declared.get("use"), change, inner_probes, suite)

    # Each goes next to its node, so those after it are put in last first.
    for probe in reversed(in_this_graph):
        if probe.spec.after and not probe.forces_verdict:
            _insert_after(probe, probed, suite)
    for probe in in_this_graph:
        if probe.forces_verdict:
            _check_verdict(probe, nodes[probe.path], suite)
        if probe.spec.before or probe.forces_verdict:
            _insert_before(probe, probed, suite)
    if suite.problems:
        raise GraphError(suite.problems)
    return probed


def _insert_after(probe: NamedProbe, graph: Source, suite: Source) -> None:
    """Puts a probe on each way out of its node, or on the one route that it names."""
    declared = graph.data["nodes"][probe.path]
    ways = _parse_exits(declared).ways
    route = probe.spec.route
    chosen = [(keys, target) for keys, target in ways if route is None or keys[-1].casefold() == route.casefold()]
    if not chosen:
        fix = suggest(str(route), [keys[-1] for keys, _ in ways])
        suite.report(("probes", probe.index, "route"), "unknown-route", f'"{probe.path}" has no such route. {fix}')
    for keys, target in chosen:
        label = f" ({keys[-1]})" if len(ways) > 1 else ""
        node_name = _add_probe_node(probe, graph, suite, target, label)
        _point_edge(declared, keys, node_name)


def _insert_before(probe: NamedProbe, graph: Source, suite: Source) -> None:
    _retarget(graph.data, probe.path, _name_probe_node(probe))
    _add_probe_node(probe, graph, suite, probe.path)


def _add_probe_node(probe: NamedProbe, graph: Source, suite: Source, target: Target, label: str = "") -> str:
    """Adds a node for a probe that leads to `target`, and returns the node's name."""
    node_name, declared = declare_probe_node(probe, suite, target, label)
    graph.data["nodes"][node_name] = declared
    graph.elsewhere[node_name] = suite, ("probes", probe.index)
    return node_name


def declare_probe_node(probe: NamedProbe, suite: Source, target: Target, label: str = "") -> tuple[str, dict[str, Any]]:
    """Returns the name and the declaration of a node that runs a probe and leads to `target`."""
    spec = probe.spec
    use = spec.use
    if isinstance(use, str) and ".py:" in use:
        file, _, function = use.rpartition(":")
        use = f"{suite.folder / file}:{function}"
    is_after = bool(spec.after) and not probe.forces_verdict
    marks = ProbeMarks(probe.name, spec.before or spec.after, spec.visit, spec.turn, is_after)
    declared = {"use": use, "with": dict(spec.settings), "probe": marks, "next": target}
    if spec.model:
        declared["model"] = spec.model
    return _name_probe_node(probe, label), declared


def _name_probe_node(probe: NamedProbe, label: str = "") -> str:
    return f"probe {probe.name}{label}".replace(":", " ").replace("|", " ")


def _is_at_the_exit(probe: NamedProbe) -> bool:
    return probe.spec.before == END and not probe.forces_verdict


def _check_verdict(probe: NamedProbe, target: NodeSpec, suite: Source) -> None:
    """Reports a probe that would force a route which its node does not have."""
    if "route" not in probe.spec.settings:
        return
    route = str(probe.spec.settings["route"])
    routes = [name.casefold() for name in target.routes or ()]
    if route.casefold() not in routes:
        fix = suggest(route, routes) if routes else "Put the probe before a node that has routes."
        suite.report(("probes", probe.index), "unknown-route", f'that node has no route "{route}". {fix}')


@node(routes=["continue", "terminate"], model_calls=0)
def _unjudged(state: State) -> Update:
    return {"route": "continue" if Workspace.of(state).ready else "terminate"}


def without_node(program: Program, what: str) -> Source:
    """Returns a graph with one node left out. `what` is NODE, or NODE=ROUTE for a node that has routes."""
    smaller, nodes = _copy_graph(program.source)
    name, route = split_omission(what, nodes)
    outer = _find_outer_node(name, nodes)
    if outer:
        child = program.nodes[outer]
        if isinstance(child.body, Program) or child.foreign:
            inner_what = what.strip().removeprefix(f"{outer}/")
            inner = without_node(child.body, inner_what) if isinstance(child.body, Program) else smaller
            declared = smaller.data["nodes"][outer]
            declared["use"] = Changed(declared["use"], lambda _: replace(inner, problems=[]), without=inner_what)
            return smaller
    if name not in nodes:
        raise InputError(f'The graph has no node "{name}" to leave out. {suggest(name, nodes)}')
    _leave_out(name, route, nodes[name], program, smaller.data)
    _drop_unreachable(smaller.data)
    return smaller


def split_omission(what: str, names: Collection[str]) -> tuple[str, str]:
    """Splits NODE=WAY into its two parts. The second is empty if there is none, or if the whole is a node's name."""
    if what in names:
        return what, ""
    name, _, way = what.partition("=")
    return name.strip(), way.strip()


def _leave_out(name: str, route: str, exits: NodeSpec, program: Program, data: dict[str, Any]) -> None:
    """Removes a node from a graph's data. A judge or a planner is replaced by a node that asks no model."""
    routes = {key.casefold(): target for key, target in (exits.routes or {}).items()}
    traits = program.nodes[name].traits
    chosen = route.casefold()
    if route and chosen not in routes:
        raise InputError(f'"{name}" has no route "{route}". {suggest(route, routes, "Name the node alone.")}')
    if "judges" in traits and {"continue", "terminate"} <= routes.keys():
        ending = "terminate" if chosen in ("", "continue") else chosen
        new_routes = {"continue": routes["continue"], "terminate": routes[ending]}
        data["nodes"][name] = {"use": _unjudged, "routes": new_routes}
    elif "plans" in traits and not routes:  # Something has to make a step for `execute`.
        data["nodes"][name] = {"use": _unplanned, "next": exits.next}
    elif routes and not route:
        raise InputError(f'"{name}" picks a route. Name the one that stands in, as in {name}={next(iter(routes))}.')
    else:
        target = routes[chosen] if routes else (exits.next or END)
        if name in targets_of(target) or (target == END and program.start == name):
            raise InputError(f'Without "{name}" there would be nothing to run, or no way on.')
        del data["nodes"][name]
        _retarget(data, name, target)


def _drop_unreachable(data: dict[str, Any]) -> None:
    successors = {}
    for name, declared in data["nodes"].items():
        successors[name] = [target for _, target in _parse_exits(declared).edges]
    reached = reachable([str(start) for start in as_list(data["start"])], successors)
    data["nodes"] = {name: declared for name, declared in data["nodes"].items() if name in reached}


@node(reads=["input"], writes=["plan"], model_calls=0)
def _unplanned(state: State) -> Update:
    work = Workspace.of(state)
    if not work.plan and work.transcript.items:  # The executor carries on with the conversation.
        return {"plan": []}
    return {"plan": [{"id": "1", "goal": state["input"]}]}


def with_variables(graph: Source, suite: Source) -> Source:
    """Returns a graph with a suite's `variables`. A value that begins with a dot is a path from the suite."""
    variables = {}
    given = suite.data.get("variables")
    if isinstance(given, dict):
        for name, value in given.items():
            text = str(value)
            variables[name] = str(suite.folder / text) if text.startswith(".") else text
    return replace(graph, variables=variables)


def load_named_graph(reference: Any, suite: Source) -> Any:
    """Loads the Python object that a suite's `graph` names. Returns None if it names a file."""
    if not isinstance(reference, str) or ":" not in reference:
        return None
    if reference.lower().endswith((".yaml", ".yml", ".json")):
        return None
    return load_object(reference, suite.folder)
