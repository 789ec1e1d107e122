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


def plain(schema: dict[str, Any], *, bounds: bool) -> dict[str, Any]:
    """Without draft 7's tuples and `true` for a field. Bounds that are not taken are told in words."""
    schema = copy.deepcopy(schema)
    for part in subschemas(schema):
        if isinstance(members := part.get("items"), list):
            part |= {"prefixItems": members, "items": {"anyOf": copy.deepcopy(members)} if members else {}}
        if isinstance(fields := part.get("properties"), dict):
            part["properties"] = {
                name: {} if each is True else each for name, each in fields.items() if each is not False
            }
        if not bounds and (left := {key: part.pop(key) for key in _BOUNDS if key in part}):
            part["description"] = f"{part.get('description', '')} {json.dumps(left, ensure_ascii=False)}".strip()
    return schema


def described(name: str, schema: dict[str, Any], *, bounds: bool, any_root: bool) -> dict[str, Any]:
    """The `json_schema` of a request. It is strict where that leaves its meaning as it is."""
    schema = plain(schema, bounds=bounds)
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
    for part in objects if is_strict else ():
        part["additionalProperties"] = False
    return {"name": name, "schema": schema, "strict": is_strict}


def _is_closed(part: dict[str, Any]) -> bool:
    """Strict mode wants every field required. Forcing that on an optional field would have it made up."""
    is_whole = "properties" in part and set(part["properties"]) == set(part.get("required", ()))
    return is_whole and not part.get("additionalProperties")
