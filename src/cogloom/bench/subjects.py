"""What a benchmark measures: a model, a user's graph or a function."""

import os
from collections.abc import Mapping, Sequence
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
from cogloom.spec.transforms import named_object, with_probes
from cogloom.spec.validation import copied
from cogloom.util.errors import InputError


@dataclass(frozen=True)
class Subject:
    """With neither a program nor a function, it is the model alone."""

    model: ModelSpec | None
    program: Program | None = None
    function: Any = None  # Or a compiled LangGraph graph.

    @property
    def name(self) -> str:
        if self.function is not None:
            return str(getattr(self.function, "__name__", type(self.function).__name__))
        models = Roles(self.model).within(self.program).in_use(self.program) if self.program else [self.own_model]
        named = ", ".join(dict.fromkeys(_name_of(each) for each in models if isinstance(each, ModelSpec)))
        return f"{self.program.name}{' on ' * bool(named)}{named}" if self.program else named

    @property
    def own_model(self) -> ModelSpec:
        return self.model or embedded()

    def source(self, otherwise: Any, **keys: Any) -> Source:
        """A copy of the user's graph, or else a graph of that one node."""
        if self.program:
            return replace(self.program.source, data=copied(self.program.source.data), problems=[])
        return Source({"start": "subject", "nodes": {"subject": {"use": otherwise, "next": "end", **keys}}})

    def require_a_graph_or_model(self, benchmark: str) -> None:
        if self.function is not None:
            raise InputError(f"The {benchmark} benchmark takes a model or a Cogloom graph, since it puts probes in.")


def _name_of(spec: ModelSpec) -> str:
    return spec.model or str(getattr(spec.use, "name", None) or type(spec.use).__name__)


def subject_of(given: Any, model: Any) -> Subject:
    chosen = override(model)
    if isinstance(given, str) and given.startswith(("openai:", "local:")):
        raise InputError(f'"{given}" is a model. Give it as the model, and a graph or a function as the subject.')
    given = named_object(given, Source({})) or given
    if given is None:
        return Subject(chosen)
    if isinstance(given, str | os.PathLike):
        return Subject(chosen, load_file(Path(given)))
    if isinstance(program := getattr(given, "_program", None), Program):
        return Subject(chosen or program.override, program)
    if not (callable(given) or is_langgraph(given)):
        raise InputError(f"{type(given).__name__} cannot be measured. Give a graph, its file, or a function.")
    return Subject(None, function=given)


def probed(graph: Source, name: str, state: Mapping[str, Any], probes: Sequence[Mapping[str, Any]]) -> Source:
    """`state` has the keys through which a scenario tells the probes what to do."""
    graph.data |= {"name": f"bench {name}", "state": {**(graph.data.get("state") or {}), **state}}
    return with_probes(graph, Source({}), probes)


def evaluator_alone(subject: Subject) -> tuple[Source, str]:
    """Returns a graph of just the subject's evaluator, and that node's name."""
    graph = subject.source("evaluate")
    name = _evaluator_in(graph) if subject.program else "evaluate"
    declared = graph.data["nodes"][name if subject.program else "subject"]
    alone = {key: value for key, value in declared.items() if key not in ("next", "on_error")}
    graph.data |= {"start": name, "nodes": {name: alone | {"routes": dict.fromkeys(ROUTES, "end")}}}
    graph.data |= {"inputs": [], "output": None}
    return graph, name


def _evaluator_in(graph: Source) -> str:
    for name, declared in graph.data["nodes"].items():
        if {str(route).casefold() for route in declared.get("routes") or ()} == set(ROUTES):
            return str(name)
    raise InputError(f"The graph has no evaluator, which is a node with the routes {', '.join(ROUTES)}. Add one.")
