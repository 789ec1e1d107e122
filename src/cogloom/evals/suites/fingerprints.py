"""A digest of all that a result depends on, so that a resumed eval reuses nothing stale."""

import inspect
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from cogloom.core.node import Node
from cogloom.core.plugin import Plugin
from cogloom.spec.program import Program
from cogloom.tools.base import Tool
from cogloom.tools.documents import documents_in
from cogloom.util.templates import Template
from cogloom.util.values import digest

_DEPTH = 40


def fingerprint(value: Any) -> str:
    return digest(_describe(value, _DEPTH))


def _describe(value: Any, depth: int) -> Any:
    """Returns JSON data that changes whenever the value could behave differently."""
    if not depth:
        return None
    if isinstance(value, str | int | float | None):
        return value
    inner = partial(_describe, depth=depth - 1)
    if isinstance(value, Program):
        nodes = {
            name: [node.body, node.arguments, node.spec, node.foreign and node.foreign.code]
            for name, node in value.nodes.items()
        }
        spec = {key: item for key, item in value.spec if key not in ("nodes", "character", "plugins")}
        return inner([spec, nodes, value.tools, value.character, value.plugins, value.override])
    if isinstance(value, Mapping | BaseModel):
        return {str(key): inner(item) for key, item in dict(value).items()}
    if isinstance(value, list | tuple):
        return [inner(item) for item in value]
    if isinstance(value, Template):
        return value.source
    if isinstance(value, Path):
        documents = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in documents_in(value)]
        return [str(value), documents]
    if isinstance(value, Node | Tool | Plugin) or type(value).__name__ in ("Assessor", "Provider", "Strategy"):
        return inner({key: item for key, item in vars(value).items() if key != "_arguments"})
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if inspect.isclass(value):
        return _code_of(value)
    if not inspect.isroutine(value):
        attributes = getattr(value, "_replies", getattr(value, "__dict__", {}))
        return [_code_of(type(value)), _settings(attributes.values())]
    cells = getattr(value, "__closure__", None) or ()
    with suppress(ValueError):  # A cell that is not filled yet.
        return [_code_of(value), _settings(cell.cell_contents for cell in cells)]
    return _code_of(value)


def _settings(values: Iterable[Any]) -> list[Any]:
    """Returns the plain values that an object or a closure was made with.

    Its lists and dicts are left out, since running it may change them.
    """
    return [value for value in values if isinstance(value, str | int | float)]


def _code_of(thing: Any) -> list[Any]:
    """Returns the name of a function or a class, and a digest of its file.

    The whole file counts, since what it calls there may have changed. Other files that it imports are not seen.
    """
    file = getattr(inspect.getmodule(thing), "__file__", None)
    code = getattr(thing, "__code__", None)
    name = getattr(thing, "__qualname__", "")
    if code and name.endswith("<lambda>"):  # A lambda has no name of its own.
        name += str(list(code.co_positions()))
    with suppress(OSError, TypeError):
        return [name, _digest_file(str(file), os.stat(str(file)).st_mtime_ns)]  # noqa: PTH116
    return [name, code and [code.co_code.hex(), repr(code.co_consts)]]


@lru_cache(maxsize=512)
def _digest_file(file: str, stamp: int) -> str:
    return digest(Path(file).read_bytes().decode("latin-1"))
