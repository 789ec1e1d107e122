"""A plain typed function as a tool."""

import inspect
import os
from collections.abc import AsyncIterator, Callable, Collection
from inspect import Parameter
from pathlib import Path
from types import GenericAlias, UnionType
from typing import Annotated, Any, Union, Unpack, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from cogloom.core.context import BlockingContext, Context
from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import ToolInfo
from cogloom.tools.base import Bound, Tool
from cogloom.tools.spec import ToolSpec
from cogloom.util.concurrency import invoke
from cogloom.util.errors import InputError
from cogloom.util.frozen import summarise
from cogloom.util.functions import names_in
from cogloom.util.imports import locate
from cogloom.util.origin import kept_folder
from cogloom.util.schemas import Schema, subschemas
from cogloom.util.signatures import arguments_of, model_of, parameters_of

SETTING = object()  # `Annotated[T, SETTING]` marks a parameter that only the graph may set.
_ABSENT = object()
_NOT_JSON = (
    "a model cannot write one of its arguments as JSON. Give that parameter a simpler type, "
    "or fix its value under `with`."
)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class _Quiet(GenerateJsonSchema):
    """A default that is not JSON is left out of the schema, and that needs no warning."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}


class FunctionTool(Tool):
    def __init__(self, name: str, function: Callable[..., Any], spec: ToolSpec) -> None:
        super().__init__(spec)
        self._function = function
        try:
            parameters, self._spread, self._others = _signature(function)
        except PydanticUserError as error:
            raise InputError(_NOT_JSON, "bad-tool") from error
        by_position = (Parameter.POSITIONAL_ONLY, *([Parameter.POSITIONAL_OR_KEYWORD] if self._spread else []))
        self._positional = [p.name for p in parameters if p.kind in by_position]
        self._contexts = [p.name for p in parameters if _is(p.annotation, Context, BlockingContext, InnerContext)]
        self.names_the_fixture = bool(self._contexts) and "fixture" in names_in(function)
        others = [p for p in parameters if p.name not in self._contexts]
        self.parameter_names = [p.name for p in others]
        self._fixed = [p for p in others if p.name in spec.settings or SETTING in get_args(p.annotation)]
        self._fixed_values: dict[str, Any] = {}
        try:
            self._arguments = model_of(p for p in others if p not in self._fixed)
            schema = self._arguments.model_json_schema(schema_generator=_Quiet)
            if self._others:
                schema["additionalProperties"] = self._others.json_schema() or True
        except PydanticUserError as error:
            raise InputError(_NOT_JSON, "bad-tool") from error
        for part in subschemas(schema):
            part.pop("title", None)  # They only repeat the names, at a price in tokens.
        self._in_signature = list(self.parameter_names)
        if spec.parameters:
            schema = self._stated_schema(spec.parameters.json, schema)
            self.parameter_names += spec.parameters.json.get("properties", {})
        self._stated = Schema(schema) if spec.parameters else None
        self.info = ToolInfo(name, spec.description or inspect.getdoc(function) or name, schema)

    def _stated_schema(self, stated: dict[str, Any], of_signature: dict[str, Any]) -> dict[str, Any]:
        """Returns `parameters` without what `with` has fixed. Raises InputError if the function cannot take them."""
        hidden = [*self.spec.settings, *self._contexts]
        properties = {name: schema for name, schema in stated.get("properties", {}).items() if name not in hidden}
        for name in properties:
            if name not in self.parameter_names and not self._others:
                raise InputError(f'the function takes no "{name}". Add that parameter, or **arguments.', "bad-tool")
        for name in of_signature.get("required", ()):
            if name not in properties:
                raise InputError(f'the function needs "{name}". Add it to `parameters`, or to `with`.', "bad-tool")
        schema = {"type": "object", **stated, "properties": properties}
        if "required" in stated:
            schema["required"] = [name for name in stated["required"] if name not in hidden]
        return schema

    def configure(self, folder: Path, from_environment: Collection[str]) -> None:
        """Validates `with`. A path is relative to the graph file, unless someone typed it into a variable."""
        values = dict(self.spec.settings)
        for parameter in self._fixed:
            if _is(parameter.annotation, Path) and isinstance(value := values.get(parameter.name), str | Path):
                base = kept_folder() if parameter.name in from_environment else folder
                values[parameter.name] = Path(os.path.normpath(locate(str(value), base)))
        named = {name: value for name, value in values.items() if name in self._in_signature}
        self._fixed_values = values | arguments_of(model_of(self._fixed).model_validate(named))

    @property
    def settings(self) -> dict[str, Any]:
        return self._fixed_values

    def bind(self, arguments: dict[str, Any]) -> Bound:
        if self._stated:
            self._stated.parse(arguments)
            for name in arguments:
                if name not in self.info.parameters["properties"] and name in self.parameter_names:
                    raise ValueError(f'it takes no "{name}"')
        own = (*self._in_signature, *self._contexts)
        others = {name: value for name, value in arguments.items() if self._others and name not in own}
        try:
            values = arguments_of(
                self._arguments.model_validate({k: v for k, v in arguments.items() if k not in others})
            )
            values = {name: value for name, value in values.items() if value is not _ABSENT} | self._fixed_values
            values |= {name: self._others.validate_python(value) for name, value in others.items() if self._others}
        except ValidationError as error:
            raise ValueError(summarise(error)) from None

        async def act(ctx: Context) -> Any:
            named: dict[str, Any] = values | dict.fromkeys(self._contexts, ctx)
            positional = [*map(named.pop, self._positional), *(named.pop(self._spread) if self._spread else ())]
            result = await invoke(self._function, *positional, **named)
            # A generator has done nothing until it is read.
            if isinstance(result, AsyncIterator):
                return [item async for item in result]
            return await invoke(list, result) if inspect.isgenerator(result) else result

        return Bound(values, act)


def _signature(function: Callable[..., Any]) -> tuple[list[Parameter], str | None, TypeAdapter[Any] | None]:
    """The parameters that a model can name, the one that `*` spreads, and the type of any others that `**` takes."""
    declared = parameters_of(function, variadic=True)
    parameters = [p for p in declared if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    spread, others = (next((p for p in declared if p.kind is kind), None) for kind in _VARIADIC)
    if spread and others and spread.annotation is Any:  # As a decorator has them, which passes both on.
        spread = None
    if spread:
        items = GenericAlias(list, spread.annotation)
        parameters.append(Parameter(spread.name, Parameter.KEYWORD_ONLY, default=(), annotation=items))
    if others and get_origin(others.annotation) is Unpack:
        (fields,) = get_args(others.annotation)
        others = None
        for name, annotation in get_type_hints(fields).items():
            default = Parameter.empty if name in fields.__required_keys__ else _ABSENT
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation))
    return parameters, spread.name if spread else None, TypeAdapter(others.annotation) if others else None


def _is(annotation: Any, *wanted: type) -> bool:
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return any(_is(member, *wanted) for member in get_args(annotation))
    return any(annotation is each for each in wanted)
