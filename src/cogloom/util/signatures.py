"""Reads a Python function's signature, so that its arguments can be described and validated."""

import functools
import inspect
from collections.abc import Callable, Iterable
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from cogloom.util.errors import InputError, describe, suggest


def parameters_of(function: Callable[..., Any], *, variadic: bool = False) -> list[inspect.Parameter]:
    """Returns a function's named parameters, with their annotations evaluated. A missing annotation is `Any`.

    With `variadic`, it also returns `*args` and `**kwargs`.
    """
    annotated = _find_annotated(function)
    try:
        signature = inspect.signature(function)
        hints = get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError, ValueError) as error:
        raise InputError(
            f"its signature cannot be read ({describe(error)}). Define or import its types at the top of the file.",
            "bad-import",
        ) from error
    return [
        parameter.replace(annotation=hints.get(name, Any))
        for name, parameter in signature.parameters.items()
        if variadic or parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def _find_annotated(function: Callable[..., Any]) -> Any:
    """Returns the plain function that holds a callable's annotations."""
    if isinstance(function, functools.partial):
        function = function.func
    if inspect.isroutine(function):
        return function
    if inspect.isclass(function):
        return function.__init__
    return type(function).__call__


def model_of(parameters: Iterable[inspect.Parameter]) -> type[BaseModel]:
    """Makes a pydantic model with a field for each parameter. Text in `Annotated` describes its parameter."""
    # Aliases, because a parameter may be called `schema`, `json` or `_id`, and a field may not.
    fields: dict[str, Any] = {}
    for index, parameter in enumerate(parameters):
        default = ... if parameter.default is parameter.empty else parameter.default
        options: dict[str, Any] = {"alias": parameter.name}
        description = " ".join(_descriptions_in(parameter.annotation))
        if description:
            options["description"] = description
        fields[f"p{index}"] = (Annotated[parameter.annotation, Field(**options)], default)
    config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    return create_model("Arguments", __config__=config, **fields)


def _descriptions_in(annotation: Any) -> list[str]:
    if get_origin(annotation) is Annotated:
        return [note for note in annotation.__metadata__ if isinstance(note, str)]
    if get_origin(annotation) in (Union, UnionType):
        return [text for member in get_args(annotation) for text in _descriptions_in(member)]
    return []


def arguments_of(parsed: BaseModel) -> dict[str, Any]:
    """The keyword arguments that a parsed `model_of` holds."""
    return {str(field.alias): getattr(parsed, name) for name, field in type(parsed).model_fields.items()}


def trim_arguments(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Returns as many of the first arguments as a function takes by position."""
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return arguments
    count = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
    return arguments[:count]


def require_known(arguments: Iterable[str], declared: Any) -> None:
    """Refuses keywords that the TypedDict `declared` lacks, so that private options cannot be reached through them."""
    unknown = set(arguments) - declared.__optional_keys__
    if unknown:
        name = next(iter(unknown))
        raise TypeError(f'There is no argument "{name}". {suggest(name, sorted(declared.__optional_keys__))}')
