"""Calls the functions that take `state` and `ctx` as a node does: `validate`, `propose`, providers and handlers."""

import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any, get_args

from cogloom.core.context import Context
from cogloom.util.concurrency import invoke
from cogloom.util.errors import InputError
from cogloom.util.signatures import parameters_of

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def is_context(parameter: Parameter) -> bool:
    """Tells whether a parameter asks for the context, by the name `ctx` or by its type."""
    types = [parameter.annotation, *get_args(parameter.annotation)]
    return parameter.name == "ctx" or any(inspect.isclass(kind) and issubclass(kind, Context) for kind in types)


def can_only_be_context(parameter: Parameter) -> bool:
    """Tells whether a second parameter has no type and no default, so that it stands for the context by its place."""
    return parameter.annotation in (Any, object) and parameter.default is Parameter.empty


def takes_context(function: Callable[..., Any]) -> bool:
    """Tells whether `call_with_state` gives a function the context."""
    positional, named = _arrange(function, state=None, ctx=None)
    return len(positional) == 2 or bool(named)


async def call_with_state(function: Callable[..., Any], state: Any, ctx: Context) -> Any:
    """Calls a function with the state as its first argument if it takes one, and with the context if it asks for it."""
    positional, named = _arrange(function, state, ctx)
    return await invoke(function, *positional, **named)


def _arrange(function: Callable[..., Any], state: Any, ctx: Any) -> tuple[list[Any], dict[str, Any]]:
    """Returns the positional and the named arguments of a call."""
    parameters = _read_parameters(function)
    by_position = [parameter for parameter in parameters if parameter.kind in _POSITIONAL]
    positional = [state] if by_position else []
    second = by_position[1] if len(by_position) > 1 else None
    for parameter in parameters[len(positional) :]:
        if is_context(parameter):
            if parameter is second:
                return [state, ctx], {}
            return positional, {parameter.name: ctx}
    if second is None:
        has_star_args = any(parameter.kind == Parameter.VAR_POSITIONAL for parameter in parameters)
        return ([state, ctx] if has_star_args else positional), {}
    if can_only_be_context(second):
        return [state, ctx], {}
    return positional, {}


def _read_parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        return parameters_of(function, variadic=True)
    except InputError:  # Its types may be imported only for a type checker. The names still tell.
        return [parameter.replace(annotation=Any) for parameter in inspect.signature(function).parameters.values()]
