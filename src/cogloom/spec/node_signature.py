"""Tells which of a node function's parameters are its state, its context and its settings."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from pydantic import BaseModel

from cogloom.core.node import Node, Settings
from cogloom.core.user_functions import can_only_be_context, is_context
from cogloom.util.signatures import model_of, parameters_of


@dataclass(frozen=True)
class NodeSignature:
    takes_state: bool
    context_name: str | None
    is_context_second: bool  # Then it is passed by position.
    settings_name: str | None  # The parameter that gets all of `with`, if one does.
    settings_type: type[BaseModel]

    def arrange(self, state: Any, ctx: Any, settings: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Returns the positional and the named arguments of a call."""
        positional = [state] if self.takes_state else []
        if self.is_context_second:
            return [*positional, ctx], settings
        if self.context_name:
            return positional, settings | {self.context_name: ctx}
        return positional, settings


def read_signature(node: Node, set_in_graph: Collection[str] = ()) -> NodeSignature:
    """Returns what a node's function takes. `set_in_graph` has the keys of its `with`."""
    parameters = parameters_of(node.function)
    takes_state = bool(parameters) and parameters[0].kind != Parameter.KEYWORD_ONLY
    others = parameters[1:] if takes_state else parameters
    context = next(filter(is_context, others), None)
    second = others[0] if others and others[0].kind != Parameter.KEYWORD_ONLY else None
    if context is None and second is not None and second.name not in set_in_graph and can_only_be_context(second):
        context = second
    settings = [parameter for parameter in others if parameter is not context]
    context_name = context.name if context else None
    is_context_second = context is not None and context is second
    if len(settings) == 1 and _is_subclass(settings[0].annotation, Settings):
        return NodeSignature(takes_state, context_name, is_context_second, settings[0].name, settings[0].annotation)
    return NodeSignature(takes_state, context_name, is_context_second, None, model_of(settings))


def _is_subclass(annotation: Any, base: type) -> bool:
    return inspect.isclass(annotation) and issubclass(annotation, base)
