"""What a benchmark measures: a model, a user's graph or a function."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cogloom.core.verdict import ROUTES
from cogloom.models.factory import override
from cogloom.models.spec import ModelSpec
from cogloom.spec.foreign import is_langgraph
from cogloom.spec.loader import load_file
from cogloom.spec.model_roles import Roles, embedded
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.transforms import load_named_graph, with_probes
from cogloom.spec.validation import copy_containers
from cogloom.util.errors import InputError


@dataclass(frozen=True)
class Subject:
    """What is measured. With neither a program nor a function, it is the model alone."""

    model: ModelSpec | None
    program: Program | None = None
    function: Any = None  # Or a compiled LangGraph graph.

    @property
    def name(self) -> str:
        if self.function is not None:
            return str(getattr(self.function, "__name__", type(self.function).__name__))
        if not self.program:
            return _name_models([self.model_or_embedded])
        models = _name_models(Roles(self.model).within(self.program).in_use(self.program))
        return f"{self.program.name} on {models}" if models else self.program.name

    @property
    def model_or_embedded(self) -> ModelSpec:
        return self.model or embedded()

    def copy_graph(self, default_node: Any, **node_keys: Any) -> Source:
        """Returns a copy of the user's graph or, if there is none, a graph of `default_node` alone."""
        if self.program:
            return replace(self.program.source, data=copy_containers(self.program.source.data), problems=[])
        return Source({"start": "subject", "nodes": {"subject": {"use": default_node, "next": "end", **node_keys}}})

    def require_a_graph_or_model(self, benchmark: str) -> None:
        if self.function is not None:
            raise InputError(f"The {benchmark} benchmark takes a model or a Cogloom graph, since it puts probes in.")


def _name_models(models: Iterable[object]) -> str:
    names = [_name_model(model) for model in models if isinstance(model, ModelSpec)]
    return ", ".join(dict.fromkeys(names))


def _name_model(spec: ModelSpec) -> str:
    return spec.model or str(getattr(spec.use, "name", None) or type(spec.use).__name__)


def resolve_subject(given: Any, model: Any) -> Subject:
    chosen = override(model)
    if isinstance(given, str) and given.startswith(("openai:", "local:")):
        raise InputError(f'"{given}" is a model. Give it as the model, and a graph or a function as the subject.')
    given = load_named_graph(given, Source({})) or given
    if given is None:
        return Subject(chosen)
    if isinstance(given, str | os.PathLike):
        return Subject(chosen, load_file(Path(given)))
    program = getattr(given, "_program", None)
    if isinstance(program, Program):
        return Subject(chosen or program.override, program)
    if not (callable(given) or is_langgraph(given)):
        raise InputError(f"{type(given).__name__} cannot be measured. Give a graph, its file, or a function.")
    return Subject(None, function=given)


def add_probes(graph: Source, benchmark: str, scenario_key: str, probes: Sequence[Mapping[str, Any]]) -> Source:
    """Returns a graph with the probes in it. A scenario tells them what to do through the state key `scenario_key`."""
    state = {**(graph.data.get("state") or {}), scenario_key: {"type": "object", "default": {}}}
    graph.data |= {"name": f"bench {benchmark}", "state": state}
    return with_probes(graph, Source({}), probes)


def isolate_evaluator(subject: Subject) -> tuple[Source, str]:
    """Returns a graph of just the subject's evaluator, and that node's name."""
    graph = subject.copy_graph("evaluate")
    if subject.program:
        name = _find_evaluator(graph)
        declared = graph.data["nodes"][name]
    else:
        name = "evaluate"
        declared = graph.data["nodes"]["subject"]
    evaluator = {key: value for key, value in declared.items() if key not in ("next", "on_error")}
    evaluator["routes"] = dict.fromkeys(ROUTES, "end")
    graph.data |= {"start": name, "nodes": {name: evaluator}, "inputs": [], "output": None}
    return graph, name


def _find_evaluator(graph: Source) -> str:
    for name, declared in graph.data["nodes"].items():
        if {str(route).casefold() for route in declared.get("routes") or ()} == set(ROUTES):
            return str(name)
    raise InputError(f"The graph has no evaluator, which is a node with the routes {', '.join(ROUTES)}. Add one.")
