"""From a file or a Python declaration to a checked Program, or to every problem that it has."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from cogloom.core.plugin import offering
from cogloom.models.spec import ModelSpec
from cogloom.spec.bind_agent import bind_character, bind_plugins, source_for_character, tools_of
from cogloom.spec.bind_nodes import NodeBinder
from cogloom.spec.bind_state import bind_state
from cogloom.spec.bind_tools import bind_tool, server_tools_named
from cogloom.spec.character_file import is_character_file
from cogloom.spec.check_edges import declared, outline_of, require_graph
from cogloom.spec.check_state import check_dataflow
from cogloom.spec.program import BoundNode, Program
from cogloom.spec.schema import GraphSpec
from cogloom.spec.source import Source
from cogloom.spec.transforms import named_object, with_probes, with_variables, without
from cogloom.spec.validation import parse
from cogloom.spec.variables import fill_in
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError, Problem, suggest
from cogloom.util.imports import locate
from cogloom.util.origin import Origin, reading_from

MAX_NESTING = 10


@dataclass(frozen=True)
class _Lineage:
    """What a subgraph knows of the graphs above it."""

    files: tuple[Path, ...] = ()
    roles: frozenset[str] = frozenset()
    loaded: dict[tuple[Path, frozenset[str]], Program | GraphError] = field(default_factory=dict)


def load_file(path: Path, origin: Origin | None = None) -> Program:
    """With an origin, the graph as it was when that was taken."""
    origin = origin or Origin(file=os.path.abspath(path), folder=str(Path.cwd()))  # noqa: PTH100
    with reading_from(origin):
        return replace(load_program(source_at(path)), origin=origin)


def source_at(path: Path) -> Source:
    """A character's file will do for a graph, and so will a suite, which stands for its graph with the probes in."""
    source = source_for_character(path) if is_character_file(path) else read_source(path)
    if not isinstance(source.data, dict) or "nodes" in source.data or not {"graph", "scenarios"} <= source.data.keys():
        return source
    if named := named_object(source.data["graph"], source):
        if not hasattr(named, "_program"):
            raise InputError(f"The graph of {path} is not a Cogloom graph, so it can only be evaluated.")
        graph = named._program.source
    else:
        inner = locate(str(source.data["graph"]), path.parent)
        graph = source_for_character(inner) if is_character_file(inner) else read_source(inner)
    graph = with_variables(graph, source)
    probes = source.data.get("probes") or []
    return with_probes(graph, source, probes if isinstance(probes, list) else [probes])


def load_program(source: Source, lineage: _Lineage | None = None) -> Program:
    """Raises GraphError, with all of the problems, if there are any."""
    lineage = lineage or _Lineage()
    require_graph(source)
    as_declared = Source(
        source.data,
        source.file and source.file.absolute(),
        source.lines,
        base=source.folder,
        variables=source.variables,
    )
    environment = fill_in(source)
    outline = outline_of(source)
    reading = bind_character(outline.spec, source)
    plugins = bind_plugins(outline.spec, reading, source)
    spec = outline.spec.model_copy(update={"tools": tools_of(plugins, source) | outline.spec.tools})
    keys = bind_state(spec, source)
    roles = lineage.roles.union(declared(source, "models", spec.models))
    files = (*lineage.files, source.file.resolve()) if source.file else lineage.files
    load_subgraph = partial(_subgraph, parent=source, lineage=_Lineage(files, roles, lineage.loaded))
    tools = {
        name: bind_tool(name, tool, source, environment.filled, load_subgraph) for name, tool in spec.tools.items()
    }
    infos = {name: tool.info if (tool := tools.get(name)) else None for name in declared(source, "tools", tools)}
    infos |= dict.fromkeys(server_tools_named(spec))
    binder = NodeBinder(source, keys, infos, load_subgraph, spec.instructions)
    with offering(plugins):
        nodes = _bound_nodes(spec, binder)
    program = Program(
        name=spec.name or (source.file.stem if source.file else "graph"),
        folder=source.folder,
        spec=spec,
        keys=keys,
        nodes={name: node for name, node in nodes.items() if node},
        tools={name: tool for name, tool in tools.items() if tool},
        models={**_named_models(spec, roles, source), **spec.models, **environment.unusable_models},
        secrets=[*environment.secrets, *(reading.masked if reading else ())],
        source=as_declared,
        reading=reading,
        plugins=plugins,
        model_warnings=list(_model_warnings(spec, source)),
    )
    _check_fallbacks(spec, roles, source)
    check_dataflow(program, outline, source)
    if source.problems:
        raise GraphError([*source.problems, *environment.unusable_models.values()])
    return program


def _bound_nodes(spec: GraphSpec, binder: NodeBinder) -> dict[str, BoundNode | None]:
    """Probes are bound last, since they may also name the LangChain tools that the other nodes call."""
    bound = {name: binder.bind(name, node) for name, node in spec.nodes.items() if not node.probe}
    if probes := {name: node for name, node in spec.nodes.items() if node.probe}:
        called = {tool: None for node in bound.values() if node for tool in node.langchain_tools}
        binder = replace(binder, tools={**called, **binder.tools})
        bound |= {name: binder.bind(name, node) for name, node in probes.items()}
    return {name: bound[name] for name in spec.nodes}


def variant_of(program: Program, suite: Source, probes: Sequence[Any], left_out: str | None = None) -> Program:
    """The program with a suite's probes in it, and perhaps with a node left out."""
    graph = without(program, left_out) if left_out else program.source
    return replace(
        load_program(with_probes(graph, suite, probes, skips_absent=bool(left_out))), override=program.override
    )


def _model_warnings(spec: GraphSpec, source: Source) -> Iterator[Problem]:
    for role, model in spec.models.items():
        for each in (model, *model.fallback):
            if isinstance(each, ModelSpec) and each.key_warning:
                yield source.problem(("models", role), "borrowed-key", each.key_warning)


def _check_fallbacks(spec: GraphSpec, roles: frozenset[str], source: Source) -> None:
    for role, model in spec.models.items():
        for name in sorted(set(model.fallback_roles) - roles - {"default"}):
            fix = suggest(name, sorted(roles), "Declare it under `models`, or write openai:NAME.")
            source.report(("models", role, "fallback"), "unknown-model", f'no model "{name}". {fix}')


def _named_models(spec: GraphSpec, roles: frozenset[str], source: Source) -> Mapping[str, ModelSpec | Problem]:
    """The models that nodes name directly, in place of a role."""
    found = {}
    for name, node in spec.nodes.items():
        if node.model is None or node.model == "default" or node.model in roles:
            continue
        if ":" not in node.model:
            fix = suggest(node.model, sorted(roles), "Declare it under `models`, or write openai:NAME.")
            source.report(("nodes", name, "model"), "unknown-model", f'no model "{node.model}". {fix}')
        elif model := parse(
            ModelSpec, {"use" if ".py:" in node.model else "model": node.model}, ("nodes", name), source
        ):
            found[node.model] = model
    return found


def _subgraph(use: Any, parent: Source, lineage: _Lineage) -> Program | None:
    if isinstance(use, Source):
        return load_program(use, lineage)
    if not isinstance(use, str | Path):
        program: Program = use._program
        return program
    path = Path(os.path.normpath(locate(str(use), parent.file.parent if parent.file else Path())))
    if path.resolve() in lineage.files:
        raise InputError(f"{use} would contain itself. Loop with a route instead.", "bad-subgraph")
    if len(lineage.files) >= MAX_NESTING:
        raise InputError(f"subgraphs are nested more than {MAX_NESTING} deep. Flatten them.", "too-large")
    key = path.resolve(), lineage.roles
    if key not in lineage.loaded:
        try:
            lineage.loaded[key] = load_program(replace(source_at(path), variables=parent.variables), lineage)
        except GraphError as error:
            lineage.loaded[key] = error
    loaded = lineage.loaded[key]
    if isinstance(loaded, Program):
        return loaded
    if loaded.problems[0].line is None:  # The file itself could not be read, which is the parent's mistake.
        raise InputError(loaded.problems[0].message, loaded.problems[0].code)
    parent.problems += loaded.problems
    return None
