"""Loads the graph that a suite names, as it is or as one of its variants changes it."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.suites.variants import Variant, VariantSpec, with_changes
from cogloom.models.factory import override
from cogloom.spec.foreign import is_langgraph
from cogloom.spec.loader import load_file, load_program, source_at, variant_of
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.transforms import named_object, with_variables
from cogloom.util.errors import GraphError, InputError, suggest
from cogloom.util.files import read_text
from cogloom.util.imports import locate
from cogloom.util.values import as_text, to_json

if TYPE_CHECKING:
    from cogloom.evals.suites.suite import SuiteSpec


def variant_in(name: str, variant: VariantSpec, spec: SuiteSpec, source: Source) -> Variant:
    try:
        if variant.model is not None:
            is_a_file = isinstance(variant.model, str) and ".py:" in variant.model
            override(model := str(source.folder / variant.model) if is_a_file else variant.model)
            variant = variant.model_copy(update={"model": model})
        subject, bare = subject_in(spec, source, variant)
        _require_used(variant.variables, bare)
        return Variant(name, variant.model, subject, bare)
    except GraphError as error:
        if not (variant.changes or variant.variables):
            raise
        problems = [source.problem(("variants", name), each.code, f'in "{name}", {each}') for each in error.problems]
        raise GraphError(problems) from None
    except InputError as error:
        raise GraphError([source.problem(("variants", name), error.code, str(error))]) from None


def _require_used(variables: Mapping[str, str], graph: Program | None) -> None:
    """One that is misspelt would only make the same run twice."""
    texts = [as_text(to_json(each.source.data, str)) for each in (graph.walk() if graph and variables else ())]
    used = {name for text in texts for name in re.findall(r"\$\{(\w+)", text)}
    for name in variables.keys() - used:
        raise InputError(f'the graph has no variable "{name}". {suggest(name, sorted(used))}', "unknown-key")


def subject_in(
    spec: SuiteSpec, source: Source, variant: VariantSpec
) -> tuple[Program | LangGraphSubject, Program | None]:
    named = spec.graph if variant.graph is None else variant.graph
    try:
        graph = named_object(named, source) or named
    except InputError as error:
        raise GraphError([source.problem(("graph",), error.code, str(error))]) from None
    if is_langgraph(graph):
        if variant.model is not None or variant.changes or variant.variables:
            raise InputError("a variant of a LangGraph graph is another graph. Name it under `graph`.", "bad-value")
        file = named.rpartition(":")[0] if isinstance(named, str) else ""
        text = read_text(locate(file, source.folder), 2**24) if file.endswith(".py") else None
        return LangGraphSubject(graph, text, source, spec.probes), None
    own = replace(source, data={"variables": spec.variables | variant.variables})
    if isinstance(graph, str | os.PathLike):
        path = locate(str(graph), source.file.parent if source.file else Path())
        is_plain = not (own.data["variables"] or variant.changes)
        bare = (
            load_file(path)
            if is_plain
            else load_program(with_changes(with_variables(source_at(path), own), variant.changes))
        )
    elif isinstance(getattr(graph, "_program", None), Program):
        bare = replace(graph._program, runtime=None)  # An Agent's own cache and tasks are not touched.
        if variant.changes or variant.variables:
            changed = with_changes(with_variables(bare.source, own), variant.changes)
            bare = replace(load_program(changed), override=bare.override)
    else:
        message = (
            f"{type(graph).__name__} is not a graph. Give a Cogloom graph or its file, or a compiled LangGraph one."
        )
        raise GraphError([source.problem(("graph",), "not-a-graph", message)])
    return variant_of(bare, source, spec.probes) if spec.probes else bare, bare
