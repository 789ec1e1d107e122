"""The instructions that an app reads from its runtime context."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from cogloom.util.secrets import is_secret_name, secrets_in

_INSTRUCTIONS = re.compile(r"prompt|instruction|guideline|persona\b|system_?message", re.IGNORECASE)
_IDENTIFIER = re.compile(r"(^|_)(ids?|model|name|url|path)$", re.IGNORECASE)
_SENTENCE = re.compile(r"\w\s+\w.*\w[.!?](\s|$)", re.DOTALL)


def read_defaults(schema: Any) -> dict[str, Any]:
    """Returns the default of each field of a context schema, which is a dataclass or a pydantic model if it has any."""
    if dataclasses.is_dataclass(schema):
        return {field.name: field.default for field in dataclasses.fields(schema)}
    return {name: field.default for name, field in getattr(schema, "model_fields", {}).items()}


def choose_instructions(context: Mapping[str, Any]) -> dict[str, str]:
    """Returns the values of a context that are named as instructions or hold a sentence, and are no id or secret."""
    chosen = {}
    for key, value in context.items():
        if not isinstance(value, str) or _IDENTIFIER.search(key) or is_secret_name(key) or any(secrets_in(value)):
            continue
        if _INSTRUCTIONS.search(key) or _SENTENCE.search(value):
            chosen[key] = value
    return chosen
