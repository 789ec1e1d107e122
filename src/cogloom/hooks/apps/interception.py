"""Leads the calls of LangChain's tools to `tools.py`.

LangChain's callbacks can watch a call but cannot answer it, so `install` wraps the methods that run a tool. Outside
a user's node or a LangGraph app that a run is visiting, the wrappers only pass the call on.
"""

import copy
from asyncio import BaseEventLoop
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial, wraps
from types import MethodType
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool

from cogloom.engine.caller import Caller, caller
from cogloom.hooks.apps.inner_calls import calling_inner_tool
from cogloom.hooks.apps.tools import LangChainCall
from cogloom.hooks.apps.watcher import watcher
from cogloom.util.concurrency import running_loop, set_during

Method = Callable[..., Any]


@cache
def install() -> None:
    BaseTool.run = _wrap_run(BaseTool.run)  # type: ignore[method-assign]
    BaseTool.arun = _wrap_arun(BaseTool.arun)  # type: ignore[method-assign]
    for kind in (StructuredTool, Tool):
        kind.ainvoke = _wrap_ainvoke(kind.ainvoke)  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = _wrap_submit(ThreadPoolExecutor.submit)  # type: ignore[method-assign]
    BaseEventLoop.run_in_executor = _wrap_run_in_executor(BaseEventLoop.run_in_executor)  # type: ignore[assignment,method-assign]


def _wrap_submit(submit: Method) -> Method:
    """Makes a pool's threads, which have no context of their own, work for the caller that submitted the work.

    Async code may block the run's loop on such a thread, so what it submits is left alone.
    """

    @wraps(submit)
    def wrapper(pool: ThreadPoolExecutor, function: Method, /, *arguments: Any, **options: Any) -> Any:
        work = function if running_loop() else _for_the_caller(function)
        return submit(pool, work, *arguments, **options)

    return wrapper


def _wrap_run_in_executor(run_in_executor: Method) -> Method:
    """Does what `_wrap_submit` does for the work that async code awaits, which leaves the loop free."""

    @wraps(run_in_executor)
    def wrapper(loop: BaseEventLoop, executor: Any, func: Method, *arguments: Any) -> Any:
        is_on_a_thread = executor is None or isinstance(executor, ThreadPoolExecutor)
        return run_in_executor(loop, executor, _for_the_caller(func) if is_on_a_thread else func, *arguments)

    return wrapper


def _for_the_caller(function: Method) -> Method:
    """Returns a function that works for the present caller on any thread, for as long as its visit lasts."""
    by = caller.get()
    if by is None:
        return function
    watching = watcher.get()

    def work(*arguments: Any, **options: Any) -> Any:
        if by.journal.calls.is_over:
            with set_during(caller, None):
                return function(*arguments, **options)
        with set_during(caller, by), set_during(watcher, watching):
            return function(*arguments, **options)

    return work


def _wrap_run(run: Method) -> Method:
    @wraps(run)
    def wrapper(tool: BaseTool, tool_input: Any, *others: Any, **options: Any) -> Any:
        by = caller.get()
        if by is None:
            with calling_inner_tool(tool):
                return run(tool, tool_input, *others, **options)

        def run_tool(given: Any) -> Any:
            with set_during(caller, _caller_past_the_gate()):
                return run(tool, given, *others, **options)

        if by.inside is tool:
            return run_tool(tool_input)
        return LangChainCall(by, tool, tool_input, options.get("tool_call_id")).run(run_tool)

    return wrapper


def _wrap_arun(arun: Method) -> Method:
    @wraps(arun)
    async def wrapper(tool: BaseTool, tool_input: Any, *others: Any, **options: Any) -> Any:
        by = caller.get()
        if by is None:
            with calling_inner_tool(tool):
                return await arun(tool, tool_input, *others, **options)

        async def run_tool(given: Any) -> Any:
            with set_during(caller, _caller_past_the_gate()):
                return await arun(tool, given, *others, **options)

        if by.inside is tool:
            return await run_tool(tool_input)
        return await LangChainCall(by, tool, tool_input, options.get("tool_call_id")).arun(run_tool)

    return wrapper


def _caller_past_the_gate() -> Caller | None:
    """Returns the caller for a tool's own code, in which a call of the same tool is a new call."""
    by = caller.get()
    if by is None:
        return None
    return replace(by, inside=None)


def _wrap_ainvoke(ainvoke: Method) -> Method:
    """Keeps an async call of a blocking tool on its loop.

    LangChain would move the whole call to a thread, where a cancellation cannot be seen.
    """

    @wraps(ainvoke)
    async def wrapper(tool: BaseTool, *arguments: Any, **options: Any) -> Any:
        method = ainvoke if caller.get() is None else BaseTool.ainvoke
        return await method(tool, *arguments, **options)

    return wrapper


def gated_tool_node(node: Any) -> Any:
    """Returns a copy of a ToolNode whose calls pass the gate, even those of a tool that has an `invoke` of its own."""

    def call_of(tool: BaseTool, call: dict[str, Any]) -> LangChainCall:
        by = caller.get()
        assert by is not None
        return LangChainCall(by, tool, call["args"], call["id"])

    def invoke(tool: BaseTool, call: dict[str, Any], config: Any) -> Any:
        return call_of(tool, call).run(lambda given: tool.invoke(call | {"args": given}, config))

    async def ainvoke(tool: BaseTool, call: dict[str, Any], config: Any) -> Any:
        return await call_of(tool, call).arun(lambda given: tool.ainvoke(call | {"args": given}, config))

    return _copy_tool_node(node, invoke, ainvoke)


def unavailable_tool_node(node: Any) -> Any:
    """Returns a copy of a ToolNode that runs no tool, and tells the model so."""

    def invoke(tool: BaseTool, call: dict[str, Any], config: Any) -> ToolMessage:
        error = f'The tool "{tool.name}" is not available.'
        return ToolMessage(error, tool_call_id=call["id"], name=call["name"], status="error")

    async def ainvoke(*call: Any) -> ToolMessage:
        return invoke(*call)

    return _copy_tool_node(node, invoke, ainvoke)


def _copy_tool_node(node: Any, invoke: Method, ainvoke: Callable[..., Coroutine[Any, Any, Any]]) -> Any:
    """Returns a copy of a ToolNode whose tools are called through the two functions."""
    tools = {name: tool.model_copy() for name, tool in node.tools_by_name.items()}
    for name, tool in tools.items():
        original = node.tools_by_name[name]
        vars(tool).update(invoke=partial(invoke, original), ainvoke=partial(ainvoke, original))
    twin = copy.copy(node)
    for name, value in vars(node).items():
        if value is node.tools_by_name:
            setattr(twin, name, tools)
        elif isinstance(value, MethodType) and value.__self__ is node:
            setattr(twin, name, MethodType(value.__func__, twin))
    return twin
