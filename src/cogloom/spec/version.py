"""A graph's version: a digest of its declaration and its files, which is the same on any machine and in any folder."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import Field, fields, is_dataclass
from functools import partial
from pathlib import PurePath, PureWindowsPath
from typing import Any

from pydantic import BaseModel

from cogloom.spec.character_file import Reading
from cogloom.spec.foreign import Foreign, is_langgraph
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.wrapping import wrapping_of
from cogloom.util.named_files import digest_source, is_users_module
from cogloom.util.secrets import is_secret_name
from cogloom.util.values import digest

_LENGTH = 12
_DEPTH = 60
_ABSOLUTE_FILE = re.compile(r"(/|[A-Za-z]:[\\/]).*\.(ya?ml|json|md|txt|j2|py:\w+)")


def version_of_graph(program: Program, named_files: Sequence[str | None]) -> str:
    """Returns a graph's version. `named_files` has a digest of each prompt file and Python file that it names.

    The declaration counts as it was written, so the values of its variables do not. A graph that we declared around an
    app has the app's version.
    """
    apps = [node.foreign for node in program.nodes.values() if node.foreign]
    if apps and apps[0].node:
        return version_of_app(Foreign(apps[0].graph, file=apps[0].file))
    described = _Describer().describe([program.source, program.reading, apps])
    subgraphs = [subgraph.version for subgraph in program.subgraphs]
    return digest(described, named_files, subgraphs)[:_LENGTH]


def version_of_app(app: Foreign) -> str:
    """Returns an app's version, which is the same whether it runs by itself, in an eval or in `blame`."""
    wrapping = wrapping_of(app.graph)
    if wrapping:
        return wrapping.version
    return digest(_Describer().describe(app))[:_LENGTH]


class _Describer:
    """Turns a declaration, which may hold Python objects, into JSON that has no path and no address."""

    def __init__(self) -> None:
        self._sources: dict[str, str | None] = {}  # By the module's name.

    def describe(self, value: Any, depth: int = _DEPTH) -> Any:
        if isinstance(value, str) and _ABSOLUTE_FILE.fullmatch(value):
            return PureWindowsPath(value).name  # It takes either slash.
        if isinstance(value, str | int | float | None):
            return value
        if not depth:
            return None
        parts = self._parts_of(value)
        if isinstance(parts, Mapping):
            return [
                [str(key), self.describe(item, depth - 1)] for key, item in parts.items() if not _is_secret(key, item)
            ]
        if isinstance(parts, list | tuple):
            return [self.describe(item, depth - 1) for item in parts]
        return self._describe_code(value)

    def _parts_of(self, value: Any) -> Any:
        """Returns the mapping or the list that stands for a value, or None for a function or a class."""
        if isinstance(value, Mapping | list | tuple):
            return value
        if inspect.isroutine(value) or inspect.isclass(value):
            return None
        if isinstance(value, PurePath):
            return [value.name]
        if isinstance(value, partial):
            return _parts_of_partial(value)
        if isinstance(value, Source):
            return [value.data]
        if isinstance(value, Reading):
            return [value.written, value.plugins]
        if isinstance(value, Foreign):
            return _parts_of_app(value)
        if is_langgraph(value):
            return _parts_of_app(Foreign(value))
        if isinstance(getattr(value, "_program", None), Program):
            return [value._program.version]
        if not type(value).__module__.startswith("cogloom."):
            return _parts_of_object(value)
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value) if _was_given(value, field)}
        if isinstance(value, BaseModel):
            return {name: item for name, item in value if name in value.model_fields_set}
        return [type(value)]

    def _describe_code(self, thing: Any) -> list[str | None]:
        """Returns the name of a function or a class, and a digest of its whole file, which has what it calls."""
        thing = inspect.unwrap(thing)
        name = getattr(thing, "__qualname__", "")
        module = getattr(thing, "__module__", None) or "builtins"
        if not is_users_module(module):
            return [name]
        if module not in self._sources:
            self._sources[module] = digest_source(getattr(sys.modules.get(module), "__file__", None))
        return [name, self._sources[module] or _read_own_source(thing)]


def _is_secret(key: Any, value: Any) -> bool:
    return isinstance(value, str) and is_secret_name(str(key))


def _was_given(value: Any, field: Field[Any]) -> bool:
    """Tells whether a field differs from its default, so that a release which adds a field changes no version."""
    return getattr(value, field.name) is not field.default


def _read_own_source(thing: Any) -> str | None:
    """Returns the source of something that is in no file, if that was kept, as a notebook does."""
    try:
        return inspect.getsource(thing)
    except (OSError, TypeError):
        return None


def _parts_of_object(value: Any) -> list[Any]:
    """Returns an object's class, with its functions if it is a LangChain tool, and its name if it is a model."""
    attributes = getattr(value, "__dict__", {})
    functions = [attributes[name] for name in ("func", "afunc", "coroutine") if inspect.isroutine(attributes.get(name))]
    names = [attributes[name] for name in ("model", "model_name") if isinstance(attributes.get(name), str)]
    return [type(value), functions, names]


def _parts_of_partial(function: partial[Any]) -> list[Any]:
    """Returns a partial's function and arguments. Its lists and dicts are left out, since they may hold live data."""
    arguments = dict(enumerate(function.args)) | function.keywords
    return [function.func, {key: item for key, item in arguments.items() if not isinstance(item, Mapping | list)}]


def _parts_of_app(app: Foreign) -> list[Any]:
    functions, *shape = app.code
    prompts = [_system_prompts_in(function) for function in functions]
    return [functions, shape, prompts, dict(sorted(app.tools.items())), digest_source(app.file)]


def _system_prompts_in(function: Any) -> list[str]:
    """Returns the system prompts that a node was made with, since the code of `create_agent`'s is LangChain's."""
    prompts = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # A cell that is not filled yet.
            if type(cell.cell_contents).__name__ == "SystemMessage":
                prompts.append(str(cell.cell_contents.content))
    return prompts
