"""Reads a character from a file or a mapping, and finds the plugins that it and its graph name."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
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
_KEYS = {name: each.alias or name for name, each in Character.model_fields.items()} | {"secrets": "secrets"}
_COVERED = re.compile(r"(@(elizaos|ai16z)/)?plugin-(bootstrap|sql|openai|knowledge)")  # Built in here.
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


@dataclass(frozen=True)
class Reading:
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
    try:
        keys = set(next(json_values(text, path))[1])
    except (InputError, TypeError, StopIteration):  # In YAML, and in broken JSON, the least indented keys.
        found = re.findall(r"""^(?:[{][ \t]*|([ \t]*))["']?(\w+)["']?[ \t]*:""", text, re.M)
        keys = {key for indent, key in found if len(indent) == min(len(each) for each, _ in found[:50])}
    return bool(keys & {"bio", "messageExamples", "adjectives", "topics"}) and not keys & {"nodes", "start"}


def read_character(path: Path) -> Reading:
    """Raises GraphError with every problem. It is always read afresh, so that no run keeps a copy of its secrets."""
    with suppress(InputError, ValueError):  # JSON's own parser is quicker and takes more, but tells no lines.
        ((_, data),) = json_values(read_text(path, MAX_FILE_BYTES), path)
        reading = character_in(Source(map_strings(data, well_formed), path))
        if not reading.warnings or path.stat().st_size > 2**18:
            return reading
    return character_in(read_source(path, _without_comment_lines if path.suffix.lower() == ".json" else read_text))


def _without_comment_lines(path: Path) -> str:
    return re.sub(r"^[ \t]*//.*", "", read_text(path), flags=re.M)


def character_in(source: Source) -> Reading:
    if not isinstance(source.data, dict):
        message = "this is not a character, which has keys such as `name` and `bio`."
        raise GraphError([source.problem((), "not-a-character", message)])
    data, ignored, warnings = _known_keys(source)
    secrets, masked = _take_secrets(data, source, warnings)
    masked = [text for text in masked if text not in (data.get("name"), data.get("username"))]  # Those are public.
    written = Secrets(masked).scrub(data) | {key: data[key] for key in data.keys() & {"name"}}
    character = parse(Character, written, (), source)
    plugins = plugins_in(character.plugins if character else [], source, warnings)
    if source.problems or character is None:
        scrub = Secrets(masked).scrub
        raise GraphError(Problem(each.code, scrub(each.message), each.file, each.line) for each in source.problems)
    used = [name for names in TEMPLATES.values() for name in names]
    ignored += [f"templates.{name}" for name in character.templates if name not in used]
    return Reading(
        character, plugins, ignored, warnings, source.file, source.folder, written, secrets, masked, source.data
    )


def _known_keys(source: Source) -> tuple[dict[str, Any], list[str], list[Problem]]:
    data, ignored, warnings = {}, [], []
    for key, value in source.data.items():
        if (name := _KEYS.get(key, key)) not in _KEYS.values():
            ignored.append(str(key))
            if meant := closest(str(key), _KEYS.values()):
                warnings.append(source.problem((key,), "unknown-key", f'"{key}" is ignored. Did you mean "{meant}"?'))
        elif value is not None:
            data[name] = value
    if isinstance(style := data.get("style"), dict):
        ignored += [f"style.{key}" for key in style if key not in Style.model_fields]
        data["style"] = {key: value for key, value in style.items() if key in Style.model_fields and value is not None}
    return data, ignored, warnings


def _take_secrets(data: dict[str, Any], source: Source, warnings: list[Problem]) -> tuple[dict[str, Any], list[str]]:
    """Moves them out of the data, wherever a version of ElizaOS put them."""

    def mapping(holder: dict[str, Any], *at: str) -> dict[str, Any]:
        if not isinstance(found := holder.pop(at[-1], None) or {}, dict):  # The message must not quote it.
            source.report(at, "bad-value", f'"{at[-1]}" must hold keys and values.')
        return dict(found) if isinstance(found, dict) else {}

    def looked_up(variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            warnings.append(source.problem(("secrets",), "unset-variable", f"the variable {variable[1]} is not set."))
        return os.environ.get(variable[1], "")

    settings = data["settings"] = mapping(data, "settings")
    secrets = mapping(settings, "settings", "secrets") | mapping(data, "secrets")
    # A setting that holds a secret, or reads the environment, is kept with the secrets and so is never stored.
    apart = [key for key, value in settings.items() if _is_sensitive(str(key), value)]
    variables = {name: os.getenv(name, "") for key in apart for name in _VARIABLE.findall(str(settings[key]))}
    hidden, secrets = map_strings(
        [{key: settings.pop(key) for key in apart}, secrets], lambda text: _VARIABLE.sub(looked_up, text)
    )
    plain = {key: str(value) if isinstance(value, int) else value for key, value in secrets.items()}
    return hidden | secrets, [*secrets_in(plain, "secret"), *secrets_in([hidden, variables])]


def _is_sensitive(name: str, value: Any) -> bool:
    return is_secret_name(name) or any(secrets_in(value)) or bool(_VARIABLE.search(str(value)))


def plugins_in(names: Sequence[Any], source: Source, warnings: list[Problem] | None = None) -> list[Plugin]:
    """With `warnings`, a name that may be a JavaScript package is one of those, and not an error."""
    found = []
    for index, name in enumerate(names):
        at: At = ("plugins", index)
        try:
            plugin = _plugin(name, source.folder)
        except InputError as error:
            source.report(at, error.code, str(error))
            continue
        if plugin:
            found.append(plugin)
        elif not _COVERED.fullmatch(name):
            message = f'no Python plugin "{name}" is installed. Install it, or name one as file.py:name.'
            if warnings is None:
                source.report(at, "unknown-plugin", message)
            else:
                warnings.append(source.problem(at, "unknown-plugin", f"{message} A JavaScript one cannot run here."))
    return found


def _plugin(name: Any, folder: Path) -> Plugin | None:
    found = name
    if isinstance(name, str):
        if re.fullmatch(r"(.+\.py|(?!npm|github|file)[\w.]+):\w+", name):
            found = load_object(name, folder)
        elif _COVERED.fullmatch(name):
            return None
        else:
            from importlib.metadata import entry_points

            installed = [point.value for point in entry_points(group=ENTRY_POINTS, name=name)]
            if not installed:
                return None
            found = load_object(installed[0], folder)
    if not isinstance(found, Plugin):
        raise InputError("this is not a plugin. Name a cogloom.Plugin, as file.py:name.", "unknown-plugin")
    return found
