"""Finds the object that `file.py:name` or `package.module:name` refers to."""

import importlib
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import WithJsonSchema

from cogloom.util import modules
from cogloom.util.errors import InputError, describe, suggest
from cogloom.util.frozen import parsed_by
from cogloom.util.named_files import note_module


def locate(name: str, folder: Path) -> Path:
    """Returns the path that a graph file in `folder` names. The file may have been written on Windows."""
    return folder / Path(name.replace("\\", "/")).expanduser()


def load_object(reference: str, folder: Path) -> Any:
    where, _, name = reference.rpartition(":")
    if not where or not name:
        raise InputError(f'"{reference}" names nothing. Write file.py:name or package.module:name.', "bad-import")
    try:
        if where.endswith(".py"):
            module = modules.load_file(locate(where, folder), folder)
        elif where.startswith("cogloom."):
            module = importlib.import_module(where)
        else:
            module = modules.load(where, folder)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        place = _describe_line(error, where)
        raise InputError(f"importing {where} failed{place}: {describe(error)}", "bad-import") from error
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise InputError(f'{where} has no "{name}". {suggest(name, public, "Define it there.")}', "bad-import")
    note_module(module)
    return getattr(module, name)


def _describe_line(error: BaseException, where: str) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).name == Path(where).name]
    return f" at line {lines[-1]}" if lines else ""


def _load_function(value: Any, folder: Path) -> Any:
    found = load_object(value, folder) if isinstance(value, str) else value
    if not callable(found):
        raise InputError(f"{value} is not a function. Name one as file.py:name.")
    return found


Function = Annotated[Callable[..., Any], parsed_by(_load_function), WithJsonSchema({"type": "string"})]
