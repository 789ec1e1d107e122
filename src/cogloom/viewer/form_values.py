"""Values as the text of a form's fields, and back. Text stays as it is, and lists and mappings are outlines in YAML."""

import io
import json
import unicodedata
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from cogloom.util.errors import InputError
from cogloom.util.values import as_text, to_json

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "names with values",
    "null": "nothing",
}
_DEEPEST = 4


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    return yaml


def show_value(value: Any) -> str:
    """Returns the text of a value's field."""
    if value is None:
        return ""
    if not isinstance(value, list | dict):
        return as_text(value)
    outline = io.StringIO()
    _yaml().dump(value, outline)
    if _yaml().load(outline.getvalue()) != value:  # An edit of one line must not change another.
        return json.dumps(value, indent=2)
    return outline.getvalue().rstrip("\n")


def read_value(name: str, typed: str, original: Any) -> Any:
    """Returns the value that was typed in place of `original`. Raises InputError if it cannot be read."""
    if isinstance(original, str):
        return typed
    try:
        value = to_json(_yaml().load(typed), fallback=str)
    except (YAMLError, ValueError, RecursionError):
        fix = 'Write "name: value" or "- item" on each line, and put quotes around text that has a colon.'
        raise InputError(f'"{name}" cannot be read. {fix}') from None
    if _is_number(original) and not _is_number(value) and typed.strip() != "null":
        raise InputError(f'"{name}" takes a number, such as {original}.')
    return value


def read_named_values(name: str, typed: str) -> dict[str, Any]:
    """Returns the values in a field that has "name: value" on each line. Raises InputError if it has anything else."""
    values = read_value(name, typed, None)
    if not isinstance(values, dict | None):
        raise InputError(f'"{name}" cannot be read. Write "name: value" on each line.')
    return values or {}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def describe_unseen(value: Any) -> str:
    """Names the characters of a value that take no room or turn the text around, if it has any."""
    unseen = sorted({f"U+{ord(each):04X}" for each in as_text(value) if unicodedata.category(each) == "Cf"})
    return f"It has characters that cannot be seen: {', '.join(unseen)}." if unseen else ""


def resolve_schema(part: Any, whole: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a part of a JSON Schema, with the definition that it refers to filled in."""
    if not isinstance(part, dict):
        return {}
    name = str(part.get("$ref", "")).rpartition("/")[2]
    return {**whole.get("$defs", {}).get(name, {}), **part}


def describe_schema(part: Any, whole: Mapping[str, Any], depth: int = 0) -> str:
    """Says in words what a part of a JSON Schema takes."""
    schema = resolve_schema(part, whole)
    if depth > _DEEPEST:
        return "a value"
    if "const" in schema:
        return as_text(schema["const"])
    if "enum" in schema:
        return " or ".join(map(as_text, schema["enum"]))
    options = schema.get("anyOf") or schema.get("oneOf")
    if options:
        return ", or ".join(describe_schema(option, whole, depth + 1) for option in options)
    if schema.get("properties"):
        parts = (f"{name}: {describe_schema(each, whole, depth + 1)}" for name, each in schema["properties"].items())
        return f"({'; '.join(parts)})"
    if schema.get("items"):
        return f"a list, each {describe_schema(schema['items'], whole, depth + 1)}"
    types = schema.get("type", [])
    names = [_TYPE_NAMES.get(name, name) for name in ([types] if isinstance(types, str) else types)]
    return " or ".join(names) or "any value"
