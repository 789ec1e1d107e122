"""A suite's variants: the same scenarios with another model, graph, prompt or setting."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field

from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.validation import copy_containers
from cogloom.util.errors import InputError, suggest
from cogloom.util.frozen import Frozen


class VariantSpec(Frozen):
    model: Any = None
    graph: Any = None
    variables: dict[str, str] = {}
    tool_context: dict[str, Any] = Field({}, description="Keys that replace those of the suite and of each scenario.")
    changes: dict[str, Any] = Field({}, alias="set", description="By dotted path in the graph's file, a new value.")


@dataclass(frozen=True)
class Variant:
    name: str
    model: Any
    subject: Program | LangGraphSubject  # With its probes.
    bare: Program | None
    tool_context: Mapping[str, Any] = field(default_factory=dict)


def with_changes(graph: Source, changes: Mapping[str, Any]) -> Source:
    """Returns a copy of a graph's declaration, with a new value at each dotted path."""
    data = copy_containers(graph.data)
    for path, value in changes.items():
        _set_at(data, path, copy_containers(value))
    return replace(graph, data=data, problems=list(graph.problems))


def _set_at(data: dict[str, Any], path: str, value: Any) -> None:
    holder = data
    rest = path
    while rest not in holder and "." in rest:
        key = _first_key(rest, holder)
        if key not in holder and holder is data.get("nodes"):
            raise InputError(f'the graph has no node "{key}". {suggest(key, holder)}', "unknown-node")
        if holder.get(key) is None:
            holder[key] = {}
        if not isinstance(holder[key], dict):
            raise InputError(f'"{key}" in "{path}" holds no keys. Set the whole of it.', "bad-value")
        holder = holder[key]
        rest = rest.removeprefix(f"{key}.")
    holder[rest] = value


def _first_key(path: str, holder: Mapping[str, Any]) -> str:
    """Returns the key with which a dotted path begins. A node's name may have a dot in it."""
    for key in holder:
        if path.startswith(f"{key}."):
            return str(key)
    return path.partition(".")[0]
