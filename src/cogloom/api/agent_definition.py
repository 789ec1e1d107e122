"""What an agent is made from, so that it can be changed, stored and made again."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cogloom.api.graph import Graph
from cogloom.models.factory import override
from cogloom.spec.bind_agent import source_for_character
from cogloom.spec.character_file import Reading, parse_character, read_character
from cogloom.spec.loader import load_program
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import InputError
from cogloom.util.values import to_json

VERSION = 1
_IN_PYTHON = "(built in Python)"


@dataclass(frozen=True)
class Definition:
    reading: Reading
    graph: Source | None
    model: Any = field(repr=False)

    @classmethod
    def of(cls, character: Any, graph: Any, model: Any) -> Definition:
        if isinstance(character, str | os.PathLike):
            reading = read_character(Path(character).absolute())
        else:
            reading = parse_character(Source(character))
        for problem in reading.warnings:
            warnings.warn(str(problem), stacklevel=3)
        return cls(reading, _source_of(graph), model)

    @classmethod
    def from_stored(cls, name: str, stored: Mapping[str, Any] | None, graph: Any, model: Any) -> Definition:
        if stored is None or stored["version"] > VERSION:
            raise InputError(f'The agent "{name}" was not stored by an Agent of this version. Make it from its file.')
        if graph is None and stored["graph"] == _IN_PYTHON:
            raise InputError(f'The graph of the agent "{name}" was built in Python. Pass it to Agent.load.')
        file = Path(stored["file"]) if stored["file"] else None
        given = read_character(file).given if file and file.exists() else {}
        written = dict(stored["character"])
        written["settings"] = (given.get("settings") or {}) | written["settings"]
        if _IN_PYTHON in written.get("plugins", ()):
            written["plugins"] = [plugin for plugin in written["plugins"] if plugin != _IN_PYTHON]
            warnings.warn(f'The agent "{name}" had plugins that were objects. Give them to `update`.', stacklevel=3)
        reading = parse_character(Source(written | {"secrets": given.get("secrets")}, base=Path(stored["folder"])))
        return cls(replace(reading, file=file), _source_of(graph or stored["graph"]), model)

    def to_stored(self) -> dict[str, Any]:
        """Returns the definition as JSON data. A setting that was written as ${NAME} is stored in that form."""
        reading = self.reading
        plugins = [name if isinstance(name, str) else _IN_PYTHON for name in reading.character.plugins]
        settings = reading.given.get("settings") or {}
        variables = {key: value for key, value in settings.items() if _is_variable(value)}
        character = reading.written | {"plugins": plugins, "settings": reading.written["settings"] | variables}
        return {
            "version": VERSION,
            "character": to_json(character, str),
            "file": str(reading.file) if reading.file else None,
            "folder": str(reading.folder),
            "graph": self._stored_graph(),
        }

    def _stored_graph(self) -> str | None:
        if self.graph is None:
            return None
        return str(self.graph.file.absolute()) if self.graph.file else _IN_PYTHON

    def with_fields(self, fields: Mapping[str, Any]) -> Definition:
        """Returns a copy in which fields of the character are replaced. Raises InputError if any is wrong."""
        old = self.reading
        replaced = [_camel(name) for name in fields]
        unchanged = {key: value for key, value in old.given.items() if key not in replaced}
        new = parse_character(Source(unchanged | dict(fields), base=old.folder))
        unknown = [key for key in new.ignored if key.partition(".")[0] in fields and not key.startswith("templates.")]
        if unknown:
            raise InputError(f'A character has no field "{unknown[0]}". Nothing was changed.')
        if new.character.name != old.character.name:
            raise InputError("An agent's name is its identity, and names its memory. Make a new agent instead.")
        if "plugins" in fields:
            for problem in new.warnings:
                warnings.warn(str(problem), stacklevel=3)
        return replace(self, reading=replace(new, file=old.file))

    def build_program(self) -> Program:
        graph = self.graph or source_for_character(self.reading)
        data = graph.data
        if isinstance(data, dict):
            data = data | {"character": self.reading}
        program = load_program(Source(data, graph.file, graph.lines, list(graph.problems), base=graph.base))
        if self.model is None:
            return program
        return replace(program, override=override(self.model))


def _is_variable(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"\$\{\w+\}", value) is not None


def _camel(name: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), name)


def _source_of(graph: Any) -> Source | None:
    if graph is None:
        return None
    if isinstance(graph, Graph):
        return graph._program.source
    return read_source(Path(graph).absolute())
