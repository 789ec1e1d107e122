"""Puts a JSON Schema in the form that providers take. Replies are still validated against the whole of it."""

import copy
import json
from typing import Any

from cogloom.util.schemas import subschemas

BOX = "choice"  # The one field of an object that stands for a choice between objects.
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems"),
)
_NEVER_STRICT = {"allOf", "not", "if", "patternProperties", "propertyNames", "dependentRequired", "prefixItems"}
_DEFINITIONS = ("$defs", "definitions")


def has_bounds(schema: Any) -> bool:
    return any(key in part for part in subschemas(schema) for key in _BOUNDS)


def has_open_parts(schema: Any) -> bool:
    """Tells whether a schema has a value of any type, or an object whose fields are not all named."""
    for part in subschemas(schema):
        if not part.keys() & {"type", "anyOf", "oneOf", "allOf", "$ref", "enum", "const"}:
            return True
        is_object = "object" in part.get("type", ())
        if is_object and (part.get("additionalProperties") or "properties" not in part):
            return True
    return False


def simplify(schema: dict[str, Any], *, bounds: bool) -> dict[str, Any]:
    """Returns a schema without draft 7's tuples and `true` for a field. Without `bounds`, those are told in words."""
    schema = copy.deepcopy(schema)
    for part in subschemas(schema):
        members = part.get("items")
        if isinstance(members, list):
            part["prefixItems"] = members
            part["items"] = {"anyOf": copy.deepcopy(members)} if members else {}
        if isinstance(part.get("properties"), dict):
            part["properties"] = _replace_boolean_fields(part["properties"])
        if not bounds:
            _move_bounds_to_description(part)
    return schema


def _replace_boolean_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Gives a field that is `true` the empty schema, and drops one that is `false`."""
    replaced: dict[str, Any] = {}
    for name, field in fields.items():
        if field is True:
            replaced[name] = {}
        elif field is not False:
            replaced[name] = field
    return replaced


def _move_bounds_to_description(part: dict[str, Any]) -> None:
    bounds = {key: part.pop(key) for key in _BOUNDS if key in part}
    if bounds:
        part["description"] = f"{part.get('description', '')} {json.dumps(bounds, ensure_ascii=False)}".strip()


def describe(name: str, schema: dict[str, Any], *, bounds: bool, any_root: bool) -> dict[str, Any]:
    """Returns the `json_schema` of a request. It is strict where that leaves its meaning as it is."""
    schema = simplify(schema, bounds=bounds)
    if "anyOf" in schema and "type" not in schema and not any_root:
        definitions = {key: schema.pop(key) for key in _DEFINITIONS if key in schema}
        schema = {"type": "object", "properties": {BOX: schema}, "required": [BOX], **definitions}
    for part in list(subschemas(schema)):
        if "oneOf" in part and "anyOf" not in part:
            part["anyOf"] = part.pop("oneOf")
            part.pop("discriminator", None)
        if "$ref" in part and len(part) > 1 and "anyOf" not in part and part is not schema:
            part["anyOf"] = [{"$ref": part.pop("$ref")}]
    parts = list(subschemas(schema))
    objects = [part for part in parts if part.get("type") == "object"]
    is_strict = all(map(_is_closed, objects)) and not any(part.keys() & _NEVER_STRICT for part in parts)
    is_strict = is_strict and (any_root or "anyOf" not in schema)
    if is_strict:
        for part in objects:
            part["additionalProperties"] = False
    return {"name": name, "schema": schema, "strict": is_strict}


def _is_closed(part: dict[str, Any]) -> bool:
    """Tells whether an object requires all of its fields and allows no others.

    Strict mode wants that. Forcing it on an optional field would have the field made up.
    """
    is_whole = "properties" in part and set(part["properties"]) == set(part.get("required", ()))
    return is_whole and not part.get("additionalProperties")
