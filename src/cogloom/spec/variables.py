"""Fills `${NAME}` and `${NAME:-default}` into a graph's settings, and never into its text."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from cogloom.spec.source import At, Source
from cogloom.util.errors import Problem
from cogloom.util.origin import kept_variable
from cogloom.util.secrets import is_secret_name, secrets_in

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SETTINGS = ("models", "tools", "limits", "nodes")
_PROMPTS = ("prompt", "system", "instructions")
_TEXT = (*_PROMPTS, "description", "descriptions", "examples", "arguments")


@dataclass
class Environment:
    """What filling in the variables found out."""

    filled: set[At] = field(default_factory=set)
    secrets: list[str] = field(default_factory=list)
    # A model may be replaced when the graph is run, so that its variables are then not needed.
    unusable_models: dict[str, Problem] = field(default_factory=dict)


def _is_text(key: Any, value: Any) -> bool:
    """The path of a prompt's file is not."""
    return key in _TEXT and not (key in _PROMPTS and isinstance(value, dict) and list(value) == ["file"])


def fill_in(source: Source) -> Environment:
    found = Environment()

    def visit(value: Any, at: At) -> Any:
        if isinstance(value, dict):
            return {k: v if len(at) >= 2 and _is_text(k, v) else visit(v, (*at, k)) for k, v in value.items()}
        if isinstance(value, list):
            return [visit(item, (*at, index)) for index, item in enumerate(value)]
        return _VARIABLE.sub(lambda variable: look_up(variable, at), value) if isinstance(value, str) else value

    def look_up(variable: re.Match[str], at: At) -> str:
        escape, name, default = variable.groups()
        if escape:
            return variable[0][1:]

        # By the time that a run is resumed, an endpoint may have moved and a secret may have been renewed.
        may_change = (
            at[0] == "models" or at[-2:] == ("mcp", "url") or is_secret_name(name) or is_secret_name(str(at[-1]))
        )
        if value := source.variables.get(name) or (os.environ.get(name) if may_change else kept_variable(name)):
            found.filled.add(at)
            found.secrets += secrets_in(value, name)
            return value
        if default is None:
            message = f"the environment variable {name} is not set. Set it, or give a default: ${{{name}:-value}}."
            if at[0] == "models" and len(at) > 1:
                found.unusable_models[str(at[1])] = source.problem(at, "unset-variable", message)
            else:
                source.report(at, "unset-variable", message)
        return default or ""

    source.data = {key: visit(value, (key,)) if key in _SETTINGS else value for key, value in source.data.items()}
    for role in found.unusable_models if isinstance(source.data.get("models"), dict) else ():
        source.data["models"][role] = "openai:unusable"
    for section in ("models", "tools"):
        entries = source.data.get(section)
        found.secrets += secrets_in(list(entries.values())) if isinstance(entries, dict) else ()
    return found
