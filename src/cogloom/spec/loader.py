"""From a file or a Python declaration to a checked Program, or to every problem that it has."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from cogloom.core.messages import ToolInfo
from cogloom.core.plugin import offer_plugins
from cogloom.models.spec import ModelSpec
from cogloom.spec.app_file import names_an_object, source_for_object
from cogloom.spec.bind_agent import bind_character, bind_plugins, parse_plugin_tools, source_for_character
from cogloom.spec.bind_nodes import NodeBinder
from cogloom.spec.bind_state import bind_state
from cogloom.spec.bind_tools import bind_tool, server_tools_named
from cogloom.spec.character_file import is_character_file
from cogloom.spec.check_edges import list_declared, outline_of, require_graph
from cogloom.spec.check_state import check_dataflow
from cogloom.spec.program import BoundNode, Program
from cogloom.spec.schema import GraphSpec
from cogloom.spec.source import At, Source
from cogloom.spec.transforms import load_named_graph, with_probes, with_variables, without_node
from cogloom.spec.validation import parse
from cogloom.spec.variables import fill_variables
from cogloom.spec.version import version_of_graph
from cogloom.spec.yaml_file import read_source
from cogloom.tools.base import Tool
from cogloom.util.errors import GraphError, InputError, Problem, suggest
from cogloom.util.imports import locate
from cogloom.util.named_files import noting_files
from cogloom.util.origin import Origin, reading_from

MAX_NESTING = 10


@dataclass(frozen=True)
class _Lineage:
    """What a subgraph knows of the graphs above it."""

    files: tuple[Path, ...] = ()
    roles: frozenset[str] = frozenset()
    loaded: dict[tuple[Path, frozenset[str]], Program | GraphError] = field(default_factory=dict)


def load_file(path: Path, origin: Origin | None = None) -> Program:
    """Loads a graph file. With an origin, it loads the graph as it was when the origin was taken."""
    origin = origin or Origin(file=os.path.abspath(path), folder=str(Path.cwd()))  # noqa: PTH100
    with reading_from(origin):
        return replace(load_program(source_at(path)), origin=origin)


def source_at(path: Path) -> Source:
    """Reads the graph that a file declares.

    A character's file will do for a graph, and so will a suite, which stands for its graph with the probes in.
    So will `file.py:name` of an app.
    """
    if names_an_object(path):
        return source_for_object(path)
    if path.suffix == ".py":
        raise GraphError([Problem("not-a-graph", f"name the app in it too, as in {path.name}:NAME.", str(path))])
    source = _read_graph_or_character(path)
    if _is_suite(source.data):
        return _read_graph_of_suite(source, path)
    return source


def is_suite_file(path: Path) -> bool:
    """Tells whether a path is that of a suite. Raises GraphError if its file cannot be read."""
    if names_an_object(path) or path.suffix == ".py":
        return False
    return _is_suite(_read_graph_or_character(path).data)


def _is_suite(data: Any) -> bool:
    return isinstance(data, dict) and "nodes" not in data and "graph" in data and "scenarios" in data


def _read_graph_or_character(path: Path) -> Source:
    return source_for_character(path) if is_character_file(path) else read_source(path)


def _read_graph_of_suite(suite: Source, path: Path) -> Source:
    named = load_named_graph(suite.data["graph"], suite)
    if not named:
        graph = _read_graph_or_character(locate(str(suite.data["graph"]), path.parent))
    elif hasattr(named, "_program"):
        graph = named._program.source
    else:
        raise InputError(f"The graph of {path} is not a Cogloom graph. To run it, name it as file.py:name.")
    probes = suite.data.get("probes") or []
    if not isinstance(probes, list):
        probes = [probes]
    return with_probes(with_variables(graph, suite), suite, probes)


def load_program(source: Source, lineage: _Lineage | None = None) -> Program:
    """Binds and checks a declared graph. Raises GraphError, with all of the problems, if there are any."""
    with noting_files() as named_files:
        program = _bind_program(source, lineage or _Lineage())
    return replace(program, version=version_of_graph(program, named_files))


def _bind_program(source: Source, lineage: _Lineage) -> Program:
    require_graph(source)
    absolute_file = source.file.absolute() if source.file else None
    as_declared = Source(source.data, absolute_file, source.lines, base=source.folder, variables=source.variables)
    environment = fill_variables(source)
    outline = outline_of(source)

    reading = bind_character(outline.spec, source)
    plugins = bind_plugins(outline.spec, reading, source)
    spec = outline.spec.model_copy(update={"tools": parse_plugin_tools(plugins, source) | outline.spec.tools})
    keys = bind_state(spec, source)

    roles = lineage.roles.union(list_declared(source, "models", spec.models))
    files = (*lineage.files, source.file.resolve()) if source.file else lineage.files
    load_subgraph = partial(_load_subgraph, parent=source, lineage=_Lineage(files, roles, lineage.loaded))
    tools = {
        name: bind_tool(name, tool, source, environment.filled, load_subgraph) for name, tool in spec.tools.items()
    }
    binder = NodeBinder(source, keys, _describe_tools(tools, spec, source), load_subgraph, spec.instructions)
    with offer_plugins(plugins):
        nodes = _bind_nodes(spec, binder)

    secrets = list(environment.secrets)
    if reading:
        secrets += reading.masked
    default_name = source.file.stem if source.file else "graph"
    program = Program(
        name=spec.name or default_name,
        folder=source.folder,
        spec=spec,
        keys=keys,
        nodes={name: node for name, node in nodes.items() if node},
        tools={name: tool for name, tool in tools.items() if tool},
        models={**_parse_named_models(spec, roles, source), **spec.models, **environment.unusable_models},
        secrets=secrets,
        source=as_declared,
        reading=reading,
        plugins=plugins,
        model_warnings=list(_find_model_warnings(spec, source)),
    )
    _check_fallbacks(spec, roles, source)
    check_dataflow(program, outline, source)
    if source.problems:
        raise GraphError([*source.problems, *environment.unusable_models.values()])
    return program


def _describe_tools(tools: Mapping[str, Tool | None], spec: GraphSpec, source: Source) -> dict[str, ToolInfo | None]:
    """Returns the tools that nodes may name. One that could not be bound, or that a server offers, has no info."""
    infos: dict[str, ToolInfo | None] = {}
    for name in list_declared(source, "tools", tools):
        tool = tools.get(name)
        infos[name] = tool.info if tool else None
    return infos | dict.fromkeys(server_tools_named(spec))


def _bind_nodes(spec: GraphSpec, binder: NodeBinder) -> dict[str, BoundNode | None]:
    """Binds each node. Probes come last, since they may also name the LangChain tools that the other nodes call."""
    bound = {name: binder.bind(name, node) for name, node in spec.nodes.items() if not node.probe}
    probes = {name: node for name, node in spec.nodes.items() if node.probe}
    if probes:
        called = {tool: None for node in bound.values() if node for tool in node.langchain_tools}
        binder = replace(binder, tools={**called, **binder.tools})
        bound |= {name: binder.bind(name, node) for name, node in probes.items()}
    return {name: bound[name] for name in spec.nodes}


def variant_of(program: Program, suite: Source, probes: Sequence[Any], left_out: str | None = None) -> Program:
    """Returns a program with a suite's probes in it, and perhaps with a node left out."""
    graph = without_node(program, left_out) if left_out else program.source
    probed = with_probes(graph, suite, probes, skips_absent=bool(left_out))
    return replace(load_program(probed), override=program.override)


def _find_model_warnings(spec: GraphSpec, source: Source) -> Iterator[Problem]:
    for role, first_choice in spec.models.items():
        for model in (first_choice, *first_choice.fallback):
            if isinstance(model, ModelSpec) and model.key_warning:
                yield source.problem(("models", role), "borrowed-key", model.key_warning)


def _check_fallbacks(spec: GraphSpec, roles: frozenset[str], source: Source) -> None:
    for role, model in spec.models.items():
        for name in sorted(set(model.fallback_roles) - roles - {"default"}):
            _report_unknown_role(name, ("models", role, "fallback"), roles, source)


def _parse_named_models(spec: GraphSpec, roles: frozenset[str], source: Source) -> Mapping[str, ModelSpec | Problem]:
    """Returns the models that nodes name directly, in place of a role."""
    models = {}
    for name, node in spec.nodes.items():
        if node.model is None or node.model == "default" or node.model in roles:
            continue
        if ":" not in node.model:
            _report_unknown_role(node.model, ("nodes", name, "model"), roles, source)
            continue
        key = "use" if ".py:" in node.model else "model"
        model = parse(ModelSpec, {key: node.model}, ("nodes", name), source)
        if model:
            models[node.model] = model
    return models


def _report_unknown_role(name: str, at: At, roles: frozenset[str], source: Source) -> None:
    fix = suggest(name, sorted(roles), "Declare it under `models`, or write openai:NAME.")
    source.report(at, "unknown-model", f'no model "{name}". {fix}')


def _load_subgraph(use: Any, parent: Source, lineage: _Lineage) -> Program | None:
    """Loads the graph that a `use` names. Returns None if it has problems, which are added to the parent's."""
    if isinstance(use, Source):
        return load_program(use, lineage)
    if not isinstance(use, str | Path):
        program: Program = use._program
        return program
    folder = parent.file.parent if parent.file else Path()
    path = Path(os.path.normpath(locate(str(use), folder)))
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
