"""Notes the prompt files and the Python files that a graph names, as it is loaded, for working out its version."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

from cogloom.util.values import digest

# Upgrading one of these does not make another graph.
_FRAMEWORKS = ("langgraph", "langchain", "deepagents", "pydantic")
# Such files are read deep inside validation, where no argument reaches.
_noted: ContextVar[list[str | None] | None] = ContextVar("noted", default=None)


@contextmanager
def noting_files() -> Iterator[list[str | None]]:
    """Yields a list that gains a digest of each file that the block reads for a graph."""
    digests: list[str | None] = []
    token = _noted.set(digests)
    try:
        yield digests
    finally:
        _noted.reset(token)


def note_text(text: str) -> None:
    digests = _noted.get()
    if digests is not None:
        digests.append(_digest_text(text))


def note_module(module: ModuleType) -> None:
    digests = _noted.get()
    if digests is not None and is_users_module(module.__name__):
        digests.append(digest_source(getattr(module, "__file__", None)))


def is_users_module(name: str) -> bool:
    """Tells whether a module is neither Python's own nor that of a framework."""
    package = name.partition(".")[0]
    if package == "cogloom" or package in sys.stdlib_module_names:
        return False
    is_installed = "-packages" in str(getattr(sys.modules.get(name), "__file__", ""))
    return not (is_installed and package.startswith(_FRAMEWORKS))


def digest_source(file: str | Path | None) -> str | None:
    """Returns a digest of a Python file, or None if there is no such file, as in a notebook."""
    try:
        return _digest_text(Path(file or "").read_bytes().decode("latin-1"))
    except OSError:
        return None


def _digest_text(text: str) -> str:
    return digest(text.replace("\r\n", "\n"))  # Git may change the ends of lines on Windows.
