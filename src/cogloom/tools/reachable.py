"""Finds the LangChain tools that some code can reach, without running it."""

import inspect
import sysconfig
from collections import deque
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from cogloom.tools.langchain_tool import function_of
from cogloom.util.functions import names_in, objects_used_by

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_LARGEST_COLLECTION = 1000  # A larger one is taken to hold data.
_DEEPEST_HOLDER = 4  # `team.agents["tracker"]` is two deep.


def find_tools(code: Any) -> dict[str, Any]:
    """Returns, by name, the LangChain tools that a function or a LangGraph graph refers to.

    It follows graphs, nodes, tools and the functions that they name, so it finds the tools of workers and sub-agents.
    Of two tools with one name, it keeps the nearer.
    """
    tools: dict[str, Any] = {}
    seen = {}  # Holding each object keeps its id from being used again.
    waiting = deque([code])
    while waiting:
        part = waiting.popleft()
        identity = _identify(part)
        if identity in seen:
            continue
        seen[identity] = part
        if _is_tool(part):
            tools.setdefault(part.name, part)
        waiting += _list_code_behind(part)
    return tools


def _identify(part: Any) -> tuple[int, ...]:
    if inspect.ismethod(part):  # Each look-up of a method makes a new object.
        return id(part.__func__), id(part.__self__)
    return (id(part),)


def _is_tool(value: Any) -> bool:
    return hasattr(type(value), "tool_call_schema") and isinstance(getattr(value, "name", None), str)


def _is_runnable(value: Any) -> bool:
    return hasattr(type(value), "ainvoke")


def _list_code_behind(part: Any) -> list[Any]:
    """Returns the functions, tools and runnables that one such thing may call."""
    if _is_tool(part):
        functions = [function_of(part), getattr(part, "coroutine", None) or part._arun]
        return [*functions, *_find_code_in(list(vars(part).values()), ())]
    if hasattr(type(part), "get_subgraphs"):
        return [node.bound for node in part.nodes.values()]
    if _is_runnable(part):
        return list(_find_code_in(list(getattr(part, "__dict__", {}).values()), ()))
    if isinstance(part, partial):
        names = names_in(part.func)
        return list(_find_code_in([part.func, *part.args, *part.keywords.values()], names))
    if inspect.ismethod(part):
        held = _find_code_in(part.__self__, names_in(part))
        return [part.__func__, *(each for each in held if not _is_from_another_library(each, part))]
    if not inspect.isfunction(part) or _package_of(part) == "cogloom":
        return []
    function = inspect.unwrap(part)
    defaults = [*(getattr(function, "__defaults__", None) or ()), getattr(function, "__kwdefaults__", None)]
    found = _find_code_in([*objects_used_by(part), *defaults], names_in(part))
    return [each for each in found if not _is_from_another_library(each, part)]


def _find_code_in(value: Any, names: Collection[str], depth: int = 0) -> Iterator[Any]:
    """Yields the code that a value is or holds. Of an object or a module, only the attributes in `names` are read."""
    kind = type(value)
    if value is None or kind in (str, bytes, int, float, bool) or depth > _DEEPEST_HOLDER:
        return
    if _is_runnable(value) or kind is partial or inspect.isfunction(value) or inspect.ismethod(value):
        yield value
    elif issubclass(kind, dict | list | tuple):
        if len(value) <= _LARGEST_COLLECTION:
            for item in list(value.values() if issubclass(kind, dict) else value):
                yield from _find_code_in(item, names, depth + 1)
    else:
        for name in (*sorted(names), "__call__", "__wrapped__"):
            attribute = inspect.getattr_static(value, name, None)  # So that no property is run.
            if inspect.isfunction(attribute) and attribute is inspect.getattr_static(kind, name, None):
                yield attribute.__get__(value)
            elif not inspect.ismodule(attribute) or inspect.ismodule(value):
                yield from _find_code_in(attribute, names, depth + 1)


def _package_of(function: Any) -> str:
    return str(function.__module__).partition(".")[0]


def _is_from_another_library(code: Any, user: Any) -> bool:
    """Tells whether some code is an installed function that was neither made for `user` nor is of its package."""
    function = inspect.unwrap(getattr(code, "__func__", code)) if inspect.isroutine(code) else None
    if not inspect.isfunction(function) or "<locals>" in function.__code__.co_qualname:
        return False
    return function.__code__.co_filename.startswith(_INSTALLED) and _package_of(function) != _package_of(user)
