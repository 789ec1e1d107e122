"""Values as the text of a form's fields, and back. Text stays as it is, and lists and mappings are outlines in YAML."""

import io
import json
import math
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.tokens import AliasToken, AnchorToken, ScalarToken, TagToken

from cogloom.util.errors import InputError
from cogloom.util.values import as_text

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
_LITERAL = re.compile(r"|null|[Tt]rue|[Ff]alse|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# Blank letters and variation selectors, which are not in the categories of control and format characters.
_BLANKS = re.compile("[\u115f\u1160\u3164\uffa0\U000e0100-\U000e01ef]")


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
    text = outline.getvalue().rstrip("\n")
    with suppress(YAMLError, ValueError):
        if _parse_outline(text) == value:  # An edit of one line must not change another.
            return text
    return json.dumps(value, indent=2)


def _parse_outline(text: str) -> Any:
    """Reads YAML, but refuses all that YAML would drop: comments, anchors, tags and repeated names."""
    tokens = list(_yaml().scan(text))
    if any(isinstance(token, AliasToken | AnchorToken | TagToken) for token in tokens):
        raise ValueError("an alias, an anchor or a tag")
    scalars = [text[each.start_mark.index : each.end_mark.index] for each in tokens if isinstance(each, ScalarToken)]
    if "".join(scalars).count("#") != text.count("#"):
        raise ValueError("a comment")
    root = _yaml().compose(text)
    return None if root is None else _read_node(root)


def _read_node(node: Node) -> Any:
    """Returns a node's value. What JSON would not take for a number, such as 01234 or a date, stays text."""
    if isinstance(node, MappingNode):
        values = {as_text(name.value): _read_node(item) for name, item in node.value if isinstance(name, ScalarNode)}
        if len(values) < len(node.value):
            raise ValueError("a name that is repeated, or is no text")
        return values
    if isinstance(node, SequenceNode):
        return list(map(_read_node, node.value))
    assert isinstance(node, ScalarNode)
    if not node.style and _LITERAL.fullmatch(node.value):
        literal = json.loads(node.value.lower() or "null")
        if literal not in (math.inf, -math.inf):
            return literal
    return node.value.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON writes an emoji as two escapes.


def read_value(name: str, typed: str, original: Any) -> Any:
    """Returns the value that was typed in place of `original`. Raises InputError if it cannot be read."""
    if isinstance(original, str):
        return typed
    try:
        value = _parse_outline(typed)
    except (YAMLError, ValueError, RecursionError):
        fix = 'Write "name: value" or "- item" on each line, with no name twice.'
        quoting = "Put quotes around text that has a colon or a #, or begins with a symbol."
        raise InputError(f'"{name}" cannot be read. {fix} {quoting}') from None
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
    unseen = sorted({f"U+{ord(each):04X}" for each in set(as_text(value)) if _is_unseen(each)})
    return f"It has characters that cannot be seen: {', '.join(unseen)}." if unseen else ""


def _is_unseen(character: str) -> bool:
    if character in "\t\n\r":
        return False
    return unicodedata.category(character) in ("Cc", "Cf") or _BLANKS.match(character) is not None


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
