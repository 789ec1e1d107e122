"""Joins a graph to its character and its plugins."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cogloom.core.plugin import Plugin
from cogloom.spec.character_file import Reading, load_plugins, parse_character, read_character
from cogloom.spec.schema import GraphSpec
from cogloom.spec.source import Source
from cogloom.spec.validation import parse
from cogloom.tools.spec import ToolSpec
from cogloom.util.errors import GraphError
from cogloom.util.imports import locate


def bind_character(spec: GraphSpec, source: Source) -> Reading | None:
    """Reads a graph's character. Returns None if it has none, or if problems with it were reported."""
    try:
        if isinstance(spec.character, str | Path):
            folder = source.file.parent if source.file else Path()
            return read_character(locate(str(spec.character), folder))
        if spec.character is None or isinstance(spec.character, Reading):
            return spec.character
        lines = {at[1:]: line for at, line in source.lines.items() if at[0] == "character"}
        return parse_character(Source(spec.character, source.file, lines))
    except GraphError as error:
        if error.problems[0].code == "no-file" and error.problems[0].line is None:
            source.report(("character",), "no-file", error.problems[0].message)
        else:
            source.problems += error.problems
        return None


def bind_plugins(spec: GraphSpec, reading: Reading | None, source: Source) -> list[Plugin]:
    """Returns the plugins of a graph and of its character, and reports any name that two of them offer."""
    plugins = load_plugins(spec.plugins, source)
    if reading:
        plugins += reading.plugins
    plugins = list(dict.fromkeys(plugins))
    for part in ("tools", "services", "workers"):
        counts = Counter(name for plugin in plugins for name in getattr(plugin, part))
        for name, count in counts.items():
            if count > 1:
                message = f'two plugins have "{name}" among their {part}. Drop one.'
                source.report(("plugins",), "duplicate-key", message)
    return plugins


def parse_plugin_tools(plugins: Sequence[Plugin], source: Source) -> dict[str, ToolSpec]:
    offered = {name: tool for plugin in plugins for name, tool in plugin.tools.items()}
    specs = {}
    for name, tool in offered.items():
        declared = tool if isinstance(tool, dict) else {"use": tool}
        spec = parse(ToolSpec, declared, ("plugins", name), source)
        if spec:
            specs[name] = spec
    return specs


def source_for_character(character: Path | Reading) -> Source:
    """Returns the graph for a character that is given none. It recalls, replies with any tools, and reflects."""
    nodes = {
        "recall": {"use": "recall", "next": "respond"},
        "respond": {"use": "respond", "with": {"rounds": 4}, "next": "assess"},
        "assess": {"use": "assess", "next": "end"},
    }
    if isinstance(character, Reading):
        return Source({"name": character.character.name, "character": character, "start": "recall", "nodes": nodes})
    return Source({"character": character.name, "start": "recall", "nodes": nodes}, character)
