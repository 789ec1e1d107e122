"""Joins a graph to its character and its plugins."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cogloom.core.plugin import Plugin
from cogloom.spec.character_file import Reading, character_in, plugins_in, read_character
from cogloom.spec.schema import GraphSpec
from cogloom.spec.source import Source
from cogloom.spec.validation import parse
from cogloom.tools.spec import ToolSpec
from cogloom.util.errors import GraphError
from cogloom.util.imports import locate


def bind_character(spec: GraphSpec, source: Source) -> Reading | None:
    try:
        if isinstance(spec.character, str | Path):
            return read_character(locate(str(spec.character), source.file.parent if source.file else Path()))
        if spec.character is None or isinstance(spec.character, Reading):
            return spec.character
        lines = {at[1:]: line for at, line in source.lines.items() if at[0] == "character"}
        return character_in(Source(spec.character, source.file, lines))
    except GraphError as error:
        if error.problems[0].code == "no-file" and error.problems[0].line is None:
            source.report(("character",), "no-file", error.problems[0].message)
        else:
            source.problems += error.problems
        return None


def bind_plugins(spec: GraphSpec, reading: Reading | None, source: Source) -> list[Plugin]:
    plugins = list(dict.fromkeys([*plugins_in(spec.plugins, source), *(reading.plugins if reading else ())]))
    for part in ("tools", "services", "workers"):
        counts = Counter(name for plugin in plugins for name in getattr(plugin, part))
        for name in (name for name, count in counts.items() if count > 1):
            source.report(("plugins",), "duplicate-key", f'two plugins have "{name}" among their {part}. Drop one.')
    return plugins


def tools_of(plugins: Sequence[Plugin], source: Source) -> dict[str, ToolSpec]:
    given = {
        name: tool if isinstance(tool, dict) else {"use": tool} for each in plugins for name, tool in each.tools.items()
    }
    return {name: spec for name, tool in given.items() if (spec := parse(ToolSpec, tool, ("plugins", name), source))}


def source_for_character(character: Path | Reading) -> Source:
    """The graph of a character that is given none: it recalls, replies with any tools that it has, and reflects."""
    nodes = {
        "recall": {"use": "recall", "next": "respond"},
        "respond": {"use": "respond", "with": {"rounds": 4}, "next": "assess"},
        "assess": {"use": "assess", "next": "end"},
    }
    if isinstance(character, Reading):
        return Source({"name": character.character.name, "character": character, "start": "recall", "nodes": nodes})
    return Source({"character": character.name, "start": "recall", "nodes": nodes}, character)
