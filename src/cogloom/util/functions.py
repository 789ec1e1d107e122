"""What a function's own code refers to."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType
from typing import Any


def code_in(function: Any) -> Iterator[CodeType]:
    """Yields a function's code, and that of the functions and comprehensions inside it."""
    waiting = [getattr(inspect.unwrap(function), "__code__", None)]
    for code in waiting:
        if isinstance(code, CodeType):
            yield code
            waiting += code.co_consts


def names_in(function: Any) -> set[str]:
    """Returns the globals and attributes that a function names."""
    return {name for code in code_in(function) for name in code.co_names}


def texts_in(function: Any) -> set[str]:
    return {constant for code in code_in(function) for constant in code.co_consts if isinstance(constant, str)}


def objects_used_by(function: Any) -> list[Any]:
    """Returns the values of the globals that a function names, and of the variables that it closes over."""
    function = inspect.unwrap(function)
    module = getattr(function, "__globals__", {})
    found = [module[name] for name in sorted(names_in(function)) if name in module]
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # It is not filled yet.
            found.append(cell.cell_contents)
    return found
