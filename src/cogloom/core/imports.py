"""Finds the object that `file.py:name` or `package.module:name` refers to."""

from __future__ import annotations

import importlib
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import WithJsonSchema

from cogloom.core.errors import InputError, describe, suggest
from cogloom.core.frozen import parsed_by
from cogloom.core.textfiles import read_bytes
from cogloom.core.values import digest

_loading = threading.RLock()


def locate(name: str, folder: Path) -> Path:
    """A path written in a graph file, which may have been written on Windows."""
    return folder / Path(name.replace("\\", "/")).expanduser()


def load_object(reference: str, folder: Path) -> Any:
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f'"{reference}" names nothing. Write file.py:name or package.module:name.', "bad-import")
    try:
        module = _load_file(locate(where, folder)) if where.endswith(".py") else importlib.import_module(where)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(f"importing {where} failed{_line(error, where)}: {describe(error)}", "bad-import") from error
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise InputError(f'{where} has no "{name}". {suggest(name, public, "Define it there.")}', "bad-import")
    return getattr(module, name)


def _load_file(path: Path) -> ModuleType:
    """One module a file, so that its nodes and tools share their globals. An edited file loads afresh."""
    source = read_bytes(path, 16 * 2**20)
    path = path.resolve()
    name = f"_cogloom_{digest(str(path), source.decode('latin-1'))}"
    with _loading:
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(path)
            # As for a script, its neighbours can be imported. Last, so that they shadow nothing.
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))
            try:
                exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def _line(error: BaseException, where: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).name == Path(where).name]
    return f" at line {lines[-1]}" if lines else ""


def _function(value: Any, folder: Path) -> Any:
    found = load_object(value, folder) if isinstance(value, str) else value
    if not callable(found):
        raise InputError(f"{value} is not a function. Name one as file.py:name.")
    return found


Function = Annotated[Callable[..., Any], parsed_by(_function), WithJsonSchema({"type": "string"})]
