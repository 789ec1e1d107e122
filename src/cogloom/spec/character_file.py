"""Reads a character from a file or a mapping, and finds the plugins that it and its graph name."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cogloom.agents.character import Character, Style
from cogloom.agents.persona import TEMPLATES
from cogloom.core.plugin import Plugin
from cogloom.spec.source import At, Source
from cogloom.spec.validation import parse
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError, Problem, closest
from cogloom.util.files import read_text
from cogloom.util.imports import load_object
from cogloom.util.secrets import Secrets, is_secret_name, secrets_in
from cogloom.util.tabular import json_values
from cogloom.util.values import map_strings, well_formed

MAX_FILE_BYTES = 32 * 2**20
ENTRY_POINTS = "cogloom.plugins"
_KEYS = {name: info.alias or name for name, info in Character.model_fields.items()} | {"secrets": "secrets"}
_COVERED = re.compile(r"(@(elizaos|ai16z)/)?plugin-(bootstrap|sql|openai|knowledge)")  # Built in here.
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


@dataclass(frozen=True)
class Reading:
    """A character, with all else that reading its file or mapping gave."""

    character: Character
    plugins: list[Plugin]
    ignored: list[str]
    warnings: list[Problem]
    file: Path | None
    folder: Path
    written: dict[str, Any] = field(repr=False)  # As it was given, but for its secrets.
    secrets: dict[str, Any] = field(repr=False)
    masked: list[str] = field(repr=False)
    given: dict[str, Any] = field(repr=False)  # With them.


def is_character_file(path: Path) -> bool:
    try:
        text = read_text(path, MAX_FILE_BYTES)
    except InputError:
        return False
    if not re.search(r"bio|messageExamples|adjectives|topics", text):
        return False
    keys = _find_top_level_keys(text, path)
    return bool(keys & {"bio", "messageExamples", "adjectives", "topics"}) and not keys & {"nodes", "start"}


def _find_top_level_keys(text: str, path: Path) -> set[str]:
    with suppress(InputError, TypeError, StopIteration):
        _, data = next(json_values(text, path))
        return set(data)
    # In YAML, and in broken JSON, they are the least indented keys.
    indented_keys = re.findall(r"""^(?:[{][ \t]*|([ \t]*))["']?(\w+)["']?[ \t]*:""", text, re.M)
    least_indent = min((len(indent) for indent, _ in indented_keys[:50]), default=0)
    return {key for indent, key in indented_keys if len(indent) == least_indent}


def read_character(path: Path) -> Reading:
    """Reads a character's file, or raises GraphError with every problem.

    The file is always read afresh, so that no run keeps a copy of its secrets.
    """
    with suppress(InputError, ValueError):  # JSON's own parser is quicker and takes more, but tells no lines.
        ((_, data),) = json_values(read_text(path, MAX_FILE_BYTES), path)
        reading = parse_character(Source(map_strings(data, well_formed), path))
        if not reading.warnings or path.stat().st_size > 2**18:
            return reading
    if path.suffix.lower() == ".json":
        return parse_character(read_source(path, _read_without_comments))
    return parse_character(read_source(path, read_text))


def _read_without_comments(path: Path) -> str:
    return re.sub(r"^[ \t]*//.*", "", read_text(path), flags=re.M)


def parse_character(source: Source) -> Reading:
    """Reads the character that a source declares, or raises GraphError with every problem."""
    if not isinstance(source.data, dict):
        message = "this is not a character, which has keys such as `name` and `bio`."
        raise GraphError([source.problem((), "not-a-character", message)])
    warnings: list[Problem] = []
    data, ignored = _keep_known_keys(source, warnings)
    secrets, masked = _take_secrets(data, source, warnings)
    public_names = (data.get("name"), data.get("username"))
    masked = [text for text in masked if text not in public_names]
    scrub = Secrets(masked).scrub
    written = dict(scrub(data))
    if "name" in data:
        written["name"] = data["name"]

    character = parse(Character, written, (), source)
    plugin_names = character.plugins if character else []
    plugins = load_plugins(plugin_names, source, warnings)
    if source.problems or character is None:
        raise GraphError(replace(problem, message=scrub(problem.message)) for problem in source.problems)

    used_templates = [name for names in TEMPLATES.values() for name in names]
    ignored += [f"templates.{name}" for name in character.templates if name not in used_templates]
    return Reading(
        character=character,
        plugins=plugins,
        ignored=ignored,
        warnings=warnings,
        file=source.file,
        folder=source.folder,
        written=written,
        secrets=secrets,
        masked=masked,
        given=source.data,
    )


def _keep_known_keys(source: Source, warnings: list[Problem]) -> tuple[dict[str, Any], list[str]]:
    """Returns the data under the keys that a character has, and the names of the keys that were ignored."""
    data = {}
    ignored = []
    for key, value in source.data.items():
        name = _KEYS.get(key, key)
        if name not in _KEYS.values():
            ignored.append(str(key))
            meant = closest(str(key), _KEYS.values())
            if meant:
                warnings.append(source.problem((key,), "unknown-key", f'"{key}" is ignored. Did you mean "{meant}"?'))
        elif value is not None:
            data[name] = value
    style = data.get("style")
    if isinstance(style, dict):
        ignored += [f"style.{key}" for key in style if key not in Style.model_fields]
        data["style"] = {key: value for key, value in style.items() if key in Style.model_fields and value is not None}
    return data, ignored


def _take_secrets(data: dict[str, Any], source: Source, warnings: list[Problem]) -> tuple[dict[str, Any], list[str]]:
    """Moves a character's secrets out of its data, wherever a version of ElizaOS put them.

    Returns the secrets by name, with their variables filled in, and the texts that have to be masked.
    """

    def look_up(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            warnings.append(source.problem(("secrets",), "unset-variable", f"the variable {variable[1]} is not set."))
        return os.environ.get(variable[1], "")

    settings = _pop_mapping(data, ("settings",), source)
    data["settings"] = settings
    secrets = _pop_mapping(settings, ("settings", "secrets"), source) | _pop_mapping(data, ("secrets",), source)
    # A setting that holds a secret, or reads the environment, is kept with the secrets and so is never stored.
    sensitive_keys = [key for key, value in settings.items() if _is_sensitive(str(key), value)]
    sensitive = {key: settings.pop(key) for key in sensitive_keys}
    variables = {name: os.getenv(name, "") for value in sensitive.values() for name in _VARIABLE.findall(str(value))}
    sensitive, secrets = map_strings([sensitive, secrets], lambda text: _VARIABLE.sub(look_up, text))

    secret_texts = {key: str(value) if isinstance(value, int) else value for key, value in secrets.items()}
    masked = [*secrets_in(secret_texts, "secret"), *secrets_in([sensitive, variables])]
    return sensitive | secrets, masked


def _pop_mapping(holder: dict[str, Any], at: tuple[str, ...], source: Source) -> dict[str, Any]:
    """Removes the last key of `at` from `holder`, and returns a copy of the mapping that it held."""
    value = holder.pop(at[-1], None) or {}
    if not isinstance(value, dict):
        source.report(at, "bad-value", f'"{at[-1]}" must hold keys and values.')  # The message must not quote it.
        return {}
    return dict(value)


def _is_sensitive(name: str, value: Any) -> bool:
    return is_secret_name(name) or any(secrets_in(value)) or bool(_VARIABLE.search(str(value)))


def load_plugins(names: Sequence[Any], source: Source, warnings: list[Problem] | None = None) -> list[Plugin]:
    """Loads the named plugins, and reports those that cannot be loaded.

    If `warnings` is given, a name that may be a JavaScript package is added there, and is not an error.
    """
    plugins = []
    for index, name in enumerate(names):
        at: At = ("plugins", index)
        try:
            plugin = _load_plugin(name, source.folder)
        except InputError as error:
            source.report(at, error.code, str(error))
            continue
        if plugin:
            plugins.append(plugin)
        elif not _COVERED.fullmatch(name):
            message = f'no Python plugin "{name}" is installed. Install it, or name one as file.py:name.'
            if warnings is None:
                source.report(at, "unknown-plugin", message)
            else:
                warnings.append(source.problem(at, "unknown-plugin", f"{message} A JavaScript one cannot run here."))
    return plugins


def _load_plugin(name: Any, folder: Path) -> Plugin | None:
    """Returns a plugin given as an object, as file.py:name, or by its entry point. None if none is installed."""
    if not isinstance(name, str):
        plugin = name
    elif re.fullmatch(r"(.+\.py|(?!npm|github|file)[\w.]+):\w+", name):
        plugin = load_object(name, folder)
    elif _COVERED.fullmatch(name):
        return None
    else:
        from importlib.metadata import entry_points

        installed = [point.value for point in entry_points(group=ENTRY_POINTS, name=name)]
        if not installed:
            return None
        plugin = load_object(installed[0], folder)
    if not isinstance(plugin, Plugin):
        raise InputError("this is not a plugin. Name a cogloom.Plugin, as file.py:name.", "unknown-plugin")
    return plugin
