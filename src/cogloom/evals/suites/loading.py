"""Loads the graph that a suite names, as it is or as one of its variants changes it."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.suites.schema import SuiteSpec
from cogloom.evals.suites.variants import Variant, VariantSpec, with_changes
from cogloom.models.factory import override
from cogloom.spec.app_graph import as_app
from cogloom.spec.loader import load_file, load_program, source_at, variant_of
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.transforms import load_named_graph, with_variables
from cogloom.util.errors import GraphError, InputError, suggest
from cogloom.util.imports import locate
from cogloom.util.values import as_text, to_json


def load_variant(name: str, variant: VariantSpec, spec: SuiteSpec, source: Source) -> Variant:
    """Loads a variant's graph and checks its model. A mistake is reported at the variant's place in the suite."""
    at = ("variants", name)
    try:
        model = variant.model
        if isinstance(model, str) and ".py:" in model:
            model = str(source.folder / model)
        if model is not None:
            override(model)  # Raises InputError if it is no model.
        subject, bare = load_subject(spec, source, variant)
        _require_used(variant.variables, bare)
        return Variant(name, model, subject, bare, variant.tool_context)
    except GraphError as error:
        if not (variant.changes or variant.variables):
            raise
        problems = [source.problem(at, problem.code, f'in "{name}", {problem}') for problem in error.problems]
        raise GraphError(problems) from None
    except InputError as error:
        raise GraphError([source.problem(at, error.code, str(error))]) from None


def _require_used(variables: Mapping[str, str], graph: Program | None) -> None:
    """Raises InputError for a variable that the graph lacks. A misspelt one would only make the same run twice."""
    if not variables:
        return
    used = set()
    if graph:
        for part in graph.walk():
            used.update(re.findall(r"\$\{(\w+)", as_text(to_json(part.source.data, str))))
    for name in variables:
        if name not in used:
            raise InputError(f'the graph has no variable "{name}". {suggest(name, sorted(used))}', "unknown-key")


def load_subject(
    spec: SuiteSpec, source: Source, variant: VariantSpec
) -> tuple[Program | LangGraphSubject, Program | None]:
    """Returns the graph with the suite's probes and, unless it is a LangGraph graph, the same without them."""
    reference = spec.graph if variant.graph is None else variant.graph
    try:
        graph = load_named_graph(reference, source) or reference
        app = as_app(graph)
    except InputError as error:
        raise GraphError([source.problem(("graph",), error.code, str(error))]) from None
    if app is not None:
        if variant.changes or variant.variables:
            raise InputError(
                "a LangGraph app has no file to change. Give its variant a `model`, a `tool_context` or a `graph`.",
                "bad-value",
            )
        variable = reference.rpartition(":")[2] if isinstance(reference, str) else None
        return LangGraphSubject(app, _find_file(reference, source), source, spec.probes, variable=variable), None
    bare = _load_without_probes(graph, spec, source, variant)
    if not spec.probes:
        return bare, bare
    return variant_of(bare, source, spec.probes), bare


def _find_file(reference: Any, source: Source) -> Path | None:
    """Returns the file in a reference such as "app.py:graph", or None for any other reference."""
    if not isinstance(reference, str):
        return None
    file = reference.rpartition(":")[0]
    if not file.endswith(".py"):
        return None
    return locate(file, source.folder).absolute()


def _load_without_probes(graph: Any, spec: SuiteSpec, source: Source, variant: VariantSpec) -> Program:
    variables = spec.variables | variant.variables

    def load_changed(original: Source) -> Program:
        filled = with_variables(original, replace(source, data={"variables": variables}))
        return load_program(with_changes(filled, variant.changes))

    if isinstance(graph, str | os.PathLike):
        folder = source.file.parent if source.file else Path()
        path = locate(str(graph), folder)
        if variables or variant.changes:
            return load_changed(source_at(path))
        return load_file(path)
    if isinstance(graph, Program):  # As a stored run had it.
        return graph
    if isinstance(getattr(graph, "_program", None), Program):
        program: Program = replace(graph._program, runtime=None)  # An Agent's own cache and tasks are not touched.
        if variant.changes or variant.variables:
            return replace(load_changed(program.source), override=program.override)
        return program
    message = f"{type(graph).__name__} is not a graph. Give a Cogloom graph or its file, a compiled app or a function."
    raise GraphError([source.problem(("graph",), "not-a-graph", message)])
