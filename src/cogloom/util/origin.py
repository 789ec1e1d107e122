"""The files and variables that a graph was read from, so that a run can keep the graph it started with."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.frozen import Frozen
from cogloom.util.secrets import MASK, MIN_LENGTH, is_masked_form
from cogloom.util.values import digest


class Origin(Frozen):
    file: str
    folder: str  # The working directory, to which paths in variables are relative.
    texts: dict[str, str] = {}
    variables: dict[str, str] = {}
    digests: dict[str, str] = {}  # Of the variables that are not kept, to notice a change.


# Templates are read deep inside validation, where no argument reaches.
_current: ContextVar[Origin | None] = ContextVar("origin", default=None)


@contextmanager
def reading_from(origin: Origin) -> Iterator[None]:
    """Has the block read files and variables from `origin`. What `origin` lacks is really read, and added to it."""
    token = _current.set(origin)
    try:
        yield
    finally:
        _current.reset(token)


def kept_text(path: Path) -> str:
    """Returns a file's text as it was when the run began."""
    origin = _current.get()
    name = os.path.abspath(path)  # noqa: PTH100  Links may point elsewhere tomorrow.
    if origin is None:
        return read_text(path)
    if name not in origin.texts:
        origin.texts[name] = read_text(path)
        return origin.texts[name]
    kept = origin.texts[name]
    if MASK not in kept:
        return kept
    present = read_text(path)
    if not is_masked_form(kept, present):
        raise InputError(
            f"{path} has changed, and the run's own copy lacks a secret that was written in it. "
            "Undo the change. To avoid this, write secrets as ${NAME}."
        )
    return present


def kept_variable(name: str) -> str:
    """Returns an environment variable's value as it was when the run began.

    Any variable may be a secret, whatever its name. So only a path or a short value is kept as it is.
    """
    origin = _current.get()
    value = os.environ.get(name, "")
    if origin is None:
        return value
    if name in origin.variables and MASK not in origin.variables[name]:
        return origin.variables[name]
    if origin.digests.get(name, digest(value)) != digest(value):
        raise InputError(f"The variable {name} had another value when the run began. Set it as it was.")
    if len(value) < MIN_LENGTH or os.path.exists(os.path.expanduser(value)):  # noqa: PTH110, PTH111  They never raise.
        origin.variables[name] = value
    else:
        origin.digests[name] = digest(value)
    return value


def kept_folder() -> Path:
    origin = _current.get()
    return Path(origin.folder) if origin else Path.cwd()
