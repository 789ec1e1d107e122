"""Fills `${NAME}` and `${NAME:-default}` into a graph's settings, and never into its text."""

import os
import re
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from cogloom.spec.source import At, Source
from cogloom.util.errors import InputError, Problem
from cogloom.util.files import read_text
from cogloom.util.origin import kept_variable
from cogloom.util.secrets import is_secret_name, secrets_in

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
# An MCP server's entry may also use the forms of an editor's mcp.json.
_MCP_VARIABLE = re.compile(
    r"""\$(\$?)\{
        (?:env:)?
        ([A-Za-z_]\w* | / | (?:input|config|command):[^-}][^}]*)
        (?::-([^}]*))?
    \}""",
    re.VERBOSE,
)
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
    """Tells whether a setting is text for a model. The path of a prompt's file is not."""
    is_prompt_file = key in _PROMPTS and isinstance(value, dict) and list(value) == ["file"]
    return key in _TEXT and not is_prompt_file


def fill_variables(source: Source) -> Environment:
    """Replaces a source's data with a copy whose variables are filled in, and reports those that are not set."""
    environment = Environment()
    data = dict(source.data)
    for section in data:
        if section in _SETTINGS:
            data[section] = _fill_value(data[section], (section,), source, environment)
    source.data = data

    if isinstance(data.get("models"), dict):
        for role in environment.unusable_models:
            data["models"][role] = "openai:unusable"
    if isinstance(data.get("tools"), dict):
        for key, tool in data["tools"].items():
            if isinstance(tool, dict) and isinstance(tool.get("mcp"), dict):
                _read_env_file(tool["mcp"], ("tools", key, "mcp"), source)
    for section in ("models", "tools"):
        entries = data.get(section)
        if isinstance(entries, dict):
            environment.secrets += secrets_in(list(entries.values()))
    return environment


def _read_env_file(entry: dict[str, Any], at: At, source: Source) -> None:
    """Adds the variables in an MCP server's `envFile` to its `env`, whose own values win."""
    file = entry.get("envFile")
    given = entry.get("env", {})
    if not isinstance(file, str) or not isinstance(given, dict):
        return  # Validation reports what is of the wrong type.
    try:
        text = read_text(source.folder / Path(file).expanduser())
    except InputError as error:
        source.report((*at, "envFile"), error.code, str(error))
        return
    from_file = {name: value for name, value in dotenv_values(stream=StringIO(text)).items() if value is not None}
    entry["env"] = from_file | given


def _fill_value(value: Any, at: At, source: Source, environment: Environment) -> Any:
    if isinstance(value, str) and at[0] == "tools" and at[2:3] == ("mcp",):
        return _MCP_VARIABLE.sub(lambda variable: _look_up_for_mcp(variable, at, source, environment), value)
    if isinstance(value, str):
        return _VARIABLE.sub(lambda variable: _look_up(variable, at, source, environment), value)
    if isinstance(value, list):
        return [_fill_value(item, (*at, index), source, environment) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    holds_settings = len(at) >= 2  # Above that, a key is the name of a model, a tool or a node.
    filled = dict(value)
    for key, item in value.items():
        if not (holds_settings and _is_text(key, item)):
            filled[key] = _fill_value(item, (*at, key), source, environment)
    return filled


def _look_up_for_mcp(variable: re.Match[str], at: At, source: Source, environment: Environment) -> str:
    """Returns the text that a variable in an MCP server's entry stands for."""
    escape, name, _ = variable.groups()
    if escape:
        return variable[0][1:]
    if ":" in name:
        fix = "Put the value in an environment variable, and write ${NAME}."
        source.report(at, "unset-variable", f"only an editor can fill in {variable[0]}. {fix}")
        return variable[0]
    if name in ("/", "pathSeparator"):
        return os.sep
    if name == "userHome":
        return str(Path.home())
    if name == "workspaceFolder":
        return str(source.folder)
    if name == "workspaceFolderBasename":
        return source.folder.resolve().name
    return _look_up(variable, at, source, environment)


def _look_up(variable: re.Match[str], at: At, source: Source, environment: Environment) -> str:
    """Returns the text that one `${NAME}` stands for."""
    escape, name, default = variable.groups()
    if escape:
        return variable[0][1:]

    value = source.variables.get(name) or _read_variable(name, at)
    if value:
        environment.filled.add(at)
        environment.secrets += secrets_in(value, name)
        return value
    if default is not None:
        return default

    message = f"the environment variable {name} is not set. Set it, or give a default: ${{{name}:-value}}."
    if at[0] == "models" and len(at) > 1:
        environment.unusable_models[str(at[1])] = source.problem(at, "unset-variable", message)
    else:
        source.report(at, "unset-variable", message)
    return ""


def _read_variable(name: str, at: At) -> str | None:
    """Returns an environment variable as it was when the run began, unless it gives an address or a secret.

    By the time that a run is resumed, an endpoint may have moved and a secret may have been renewed.
    """
    is_for_an_endpoint = at[0] == "models" or at[-2:] == ("mcp", "url")
    if is_for_an_endpoint or is_secret_name(name) or is_secret_name(str(at[-1])):
        return os.environ.get(name)
    return kept_variable(name)
