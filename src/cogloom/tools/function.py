"""A plain typed function as a tool."""

from __future__ import annotations

import inspect
import os
from collections.abc import AsyncIterator, Callable, Collection
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import PydanticUserError, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from cogloom.core.chat import ToolInfo
from cogloom.core.concurrency import invoke
from cogloom.core.context import Context
from cogloom.core.errors import InputError
from cogloom.core.frozen import summarise
from cogloom.core.imports import locate
from cogloom.core.inner_context import InnerContext
from cogloom.core.origin import kept_folder
from cogloom.core.parameters import arguments_of, model_of, parameters_of
from cogloom.core.schemas import subschemas
from cogloom.tools.base import Bound, Tool
from cogloom.tools.spec import ToolSpec

SETTING = object()  # `Annotated[T, SETTING]` marks a parameter that only the graph may set.


class _Quiet(GenerateJsonSchema):
    """A default that is not JSON is left out of the schema, and that needs no warning."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}


class FunctionTool(Tool):
    def __init__(self, name: str, function: Callable[..., Any], spec: ToolSpec) -> None:
        super().__init__(spec)
        self._function = function
        parameters = parameters_of(function)
        self._positional = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY]
        self._contexts = [p.name for p in parameters if _is(p.annotation, Context, InnerContext)]
        others = [p for p in parameters if p.name not in self._contexts]
        self.parameter_names = [p.name for p in others]
        self._fixed = [p for p in others if p.name in spec.settings or SETTING in get_args(p.annotation)]
        self._fixed_values: dict[str, Any] = {}
        try:
            self._arguments = model_of(p for p in others if p not in self._fixed)
            schema = self._arguments.model_json_schema(schema_generator=_Quiet)
        except PydanticUserError as error:
            raise InputError(
                "a model cannot write one of its arguments as JSON. Give that parameter a simpler type, "
                "or fix its value under `with`.",
                "bad-tool",
            ) from error
        for part in subschemas(schema):
            part.pop("title", None)  # They only repeat the names, at a price in tokens.
        self.info = ToolInfo(name, spec.description or inspect.getdoc(function) or name, schema)

    def configure(self, folder: Path, from_environment: Collection[str]) -> None:
        """Validates `with`. A path is relative to the graph file, unless someone typed it into a variable."""
        values = dict(self.spec.settings)
        for parameter in self._fixed:
            if _is(parameter.annotation, Path) and isinstance(value := values.get(parameter.name), str | Path):
                base = kept_folder() if parameter.name in from_environment else folder
                values[parameter.name] = Path(os.path.normpath(locate(str(value), base)))
        self._fixed_values = arguments_of(model_of(self._fixed).model_validate(values))

    @property
    def settings(self) -> dict[str, Any]:
        return self._fixed_values

    def bind(self, arguments: dict[str, Any]) -> Bound:
        try:
            values = arguments_of(self._arguments.model_validate(arguments)) | self._fixed_values
        except ValidationError as error:
            raise ValueError(summarise(error)) from None

        async def act(ctx: Context) -> Any:
            named = values | dict.fromkeys(self._contexts, ctx)
            result = await invoke(self._function, *[named.pop(name) for name in self._positional], **named)
            # A generator has done nothing until it is read.
            if isinstance(result, AsyncIterator):
                return [item async for item in result]
            return await invoke(list, result) if inspect.isgenerator(result) else result

        return Bound(values, act)


def _is(annotation: Any, *wanted: type) -> bool:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(_is(member, *wanted) for member in get_args(annotation))
    return any(annotation is each for each in wanted)
