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
from cogloom.spec.character_file import Reading, character_in, read_character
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
        is_file = isinstance(character, str | os.PathLike)
        reading = read_character(Path(character).absolute()) if is_file else character_in(Source(character))
        for problem in reading.warnings:
            warnings.warn(str(problem), stacklevel=3)
        return cls(reading, _source(graph), model)

    @classmethod
    def restored(cls, name: str, stored: Mapping[str, Any] | None, graph: Any, model: Any) -> Definition:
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
        reading = character_in(Source(written | {"secrets": given.get("secrets")}, base=Path(stored["folder"])))
        return cls(replace(reading, file=file), _source(graph or stored["graph"]), model)

    def stored(self) -> dict[str, Any]:
        reading, graph = self.reading, self.graph
        plugins = [name if isinstance(name, str) else _IN_PYTHON for name in reading.character.plugins]
        settings = (reading.given.get("settings") or {}).items()
        variables = {key: text for key, text in settings if isinstance(text, str) and re.fullmatch(r"\$\{\w+\}", text)}
        return {
            "version": VERSION,
            "character": to_json(
                reading.written | {"plugins": plugins, "settings": reading.written["settings"] | variables}, str
            ),
            "file": reading.file and str(reading.file),
            "folder": str(reading.folder),
            "graph": graph and (str(graph.file.absolute()) if graph.file else _IN_PYTHON),
        }

    def changed(self, fields: Mapping[str, Any]) -> Definition:
        old = self.reading
        new = character_in(
            Source(
                {key: value for key, value in old.given.items() if key not in map(_camel, fields)} | dict(fields),
                base=old.folder,
            )
        )
        if unknown := [
            key for key in new.ignored if key.partition(".")[0] in fields and not key.startswith("templates.")
        ]:
            raise InputError(f'A character has no field "{unknown[0]}". Nothing was changed.')
        if new.character.name != old.character.name:
            raise InputError("An agent's name is its identity, and names its memory. Make a new agent instead.")
        for problem in new.warnings if "plugins" in fields else ():
            warnings.warn(str(problem), stacklevel=3)
        return replace(self, reading=replace(new, file=old.file))

    def program(self) -> Program:
        graph = self.graph or source_for_character(self.reading)
        data = graph.data | {"character": self.reading} if isinstance(graph.data, dict) else graph.data
        program = load_program(Source(data, graph.file, graph.lines, list(graph.problems), base=graph.base))
        return program if self.model is None else replace(program, override=override(self.model))


def _camel(name: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), name)


def _source(graph: Any) -> Source | None:
    if graph is None or isinstance(graph, Graph):
        return graph._program.source if graph else None
    return read_source(Path(graph).absolute())
