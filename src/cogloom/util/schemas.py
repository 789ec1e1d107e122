"""One face for the two ways to describe data: a JSON Schema and a Python type."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError, WithJsonSchema

from cogloom.util.errors import InputError, describe, suggest
from cogloom.util.frozen import parsed_by, summarise
from cogloom.util.imports import load_object
from cogloom.util.patterns import is_found
from cogloom.util.values import shorten

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_PYTHON_NAMES = {"str": "string", "text": "string", "int": "integer", "float": "number", "bool": "boolean"}
_PYTHON_NAMES |= {"list": "array", "dict": "object"}
_ONE_SCHEMA = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_MANY_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "anyOf", "allOf", "oneOf", "prefixItems")
_NOTES = ("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "minContains")


class Schema:
    """Checks JSON data. A Python type also turns the data into an instance."""

    def __init__(self, source: Any) -> None:
        self._source = source

    @cached_property
    def name(self) -> str:
        is_json_schema = isinstance(self._source, Mapping)
        name = self._source.get("title") if is_json_schema else getattr(self._source, "__name__", None)
        return re.sub(r"[^A-Za-z0-9_-]", "_", name or "Output")[:64]

    @cached_property
    def json(self) -> dict[str, Any]:
        return dict(self._source) if isinstance(self._source, Mapping) else self._adapter.json_schema()

    def parse(self, data: Any) -> Any:
        """Checks data, and returns it, as an instance if the schema is a Python type.

        Raises ValueError, in words that a person or a model can act on, if the data does not fit.
        """
        if not isinstance(self._source, Mapping):
            try:
                return self._adapter.validate_json(json.dumps(data))
            except ValidationError as error:
                raise ValueError(summarise(error)) from None
        if not self._source or type(data) in _bare_type(self._source):
            return data
        from jsonschema.exceptions import best_match

        mismatch = best_match(self._validator.iter_errors(data))
        if mismatch:
            raise ValueError(_describe_mismatch(mismatch))
        return data

    @property
    def may_be_list(self) -> bool:
        return "array" in self.json.get("type", "array")

    def parse_item(self, item: Any) -> Any:
        """Parses one item of a list. What the schema says of the list as a whole, such as its length, is left out."""
        if not isinstance(self._source, Mapping):
            return self.parse([item])[0]
        return self._for_items.parse([item])[0]

    @cached_property
    def _for_items(self) -> Schema:
        return Schema({key: self._source[key] for key in ("items", "$defs", "definitions") if key in self._source})

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._source)

    @cached_property
    def _validator(self) -> Any:
        from referencing import Registry

        return _validator_class()(self._source, registry=Registry())  # Empty, so no $ref is ever fetched.


def _describe_mismatch(mismatch: Any) -> str:
    message: str = mismatch.message
    if len(message) >= 300:
        message = "..." + message[-200:]
    place = ".".join(map(str, mismatch.absolute_path))
    return f"{place}: {message}" if place else message


@cache
def _validator_class() -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        re.compile(wanted)  # One that Python cannot read is a fault of the schema, and not of the value.
        if isinstance(value, str) and not is_found(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    return validators.extend(Draft202012Validator, {"pattern": pattern})  # type: ignore[no-untyped-call]


def _bare_type(schema: Mapping[str, Any]) -> tuple[type, ...]:
    """The Python types of a schema that names a type and no more. Most do, and jsonschema is slow to import."""
    return _TYPES.get(str(schema.get("type")), ()) if schema.keys() <= {"type", "description"} else ()


_for_type = cache(Schema)


def schema_of(source: Any) -> Schema:
    if isinstance(source, Schema):
        return source
    return _for_type(source) if isinstance(source, type) else Schema(source)


def subschemas(schema: Any) -> Iterator[dict[str, Any]]:
    """A JSON Schema and all that are nested in it."""
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword in _ONE_SCHEMA:
        yield from subschemas(schema.get(keyword))
    for keyword in _MANY_SCHEMAS:
        group = schema.get(keyword)
        if isinstance(group, dict):
            group = list(group.values())
        if isinstance(group, list):
            for member in group:
                yield from subschemas(member)


def load_schema(value: Any, folder: Path) -> Schema:
    """Reads a schema as a graph file gives it: JSON Schema, "file.py:Model", or either under `schema`."""
    if isinstance(value, Mapping) and "schema" in value:
        beside = [key for key in value if key not in ("schema", "description")]
        if beside:
            raise InputError(f'"{beside[0]}" cannot stand beside "schema". Remove one of them.', "bad-schema")
        value = value["schema"]
    if isinstance(value, str):
        if ":" not in value:
            value = _PYTHON_NAMES.get(value, value)
            raise InputError(f'write {{type: {value}}} for a JSON Schema, or "file.py:Model".', "bad-schema")
        value = load_object(value, folder)
    schema = schema_of(value)
    if isinstance(value, Mapping):
        _require_valid(schema.json)
        return schema
    try:
        _ = schema.json
    except (PydanticUserError, TypeError, AttributeError) as error:
        reason = shorten(describe(error), 120)
        raise InputError(
            f"{value!r} does not describe JSON data ({reason}). Use a pydantic model.", "bad-schema"
        ) from None
    return schema


def _require_valid(schema: dict[str, Any]) -> None:
    if not schema or _bare_type(schema):
        return
    from jsonschema import Draft202012Validator, SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    known = [*Draft202012Validator.VALIDATORS, *_ONE_SCHEMA, *_MANY_SCHEMAS, *_NOTES, "maxContains"]
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    for part in subschemas(schema):
        for key in part:
            # JSON Schema itself ignores a misspelt keyword, and would then check nothing.
            if key not in known and not key.startswith(("$", "x-", "content")):
                fix = suggest(key, [*known, "scope"], "Fields go under `properties`.")
                raise InputError(f'"{key}" is not a JSON Schema keyword. {fix}', "unknown-key")
        kind = part.get("type")
        if isinstance(kind, str) and kind not in _TYPES:
            fix = suggest(_PYTHON_NAMES.get(kind, kind), _TYPES)
            raise InputError(f'"{kind}" is not a JSON Schema type. {fix}', "bad-schema")
        try:
            resolver.lookup(str(part.get("$ref", "#")))
        except Unresolvable:
            raise InputError(f"$ref {part['$ref']} leads nowhere. Define it under $defs.", "bad-schema") from None
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        place = ".".join(map(str, error.absolute_path))
        raise InputError(f"in the schema, {place}: {error.message}. Correct it.", "bad-schema") from None


SchemaSetting = Annotated[Schema, parsed_by(load_schema), WithJsonSchema({"type": ["object", "string"]})]
