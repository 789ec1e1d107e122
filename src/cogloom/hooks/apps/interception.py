"""Leads the calls of LangChain's tools to `tools.py`.

LangChain's callbacks can watch a call but cannot answer it, so `install` wraps the methods that run a tool. Outside
a user's node or a LangGraph app that a run is visiting, the wrappers only pass the call on.
"""

import copy
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial, wraps
from types import MethodType
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, Tool

from cogloom.engine.caller import caller
from cogloom.hooks.apps.inner_calls import calling_inner_tool
from cogloom.hooks.apps.tools import LangChainCall
from cogloom.util.concurrency import running_loop, setting

Method = Callable[..., Any]


@cache
def install() -> None:
    BaseTool.run = _gated(BaseTool.run)  # type: ignore[method-assign]
    BaseTool.arun = _gated_async(BaseTool.arun)  # type: ignore[method-assign]
    for kind in (StructuredTool, Tool):
        kind.ainvoke = _kept_on_the_loop(kind.ainvoke)  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = _keeping_the_caller(ThreadPoolExecutor.submit)  # type: ignore[method-assign]


def _keeping_the_caller(submit: Method) -> Method:
    """A pool's threads have no context of their own. Async code may block the run's loop on one, so it is left out."""

    @wraps(submit)
    def kept(pool: ThreadPoolExecutor, function: Method, /, *arguments: Any, **options: Any) -> Any:
        by = caller.get()
        if by is None or running_loop():
            return submit(pool, function, *arguments, **options)

        def work() -> Any:
            with setting(caller, None if by.journal.calls.is_over else by):
                return function(*arguments, **options)

        return submit(pool, work)

    return kept


def _gated(run: Method) -> Method:
    @wraps(run)
    def gated(tool: BaseTool, tool_input: Any, *others: Any, **options: Any) -> Any:
        by = caller.get()
        if by is None:
            with calling_inner_tool(tool):
                return run(tool, tool_input, *others, **options)

        def run_tool(given: Any) -> Any:
            with setting(caller, _past_the_gate()):
                return run(tool, given, *others, **options)

        if by.inside is tool:
            return run_tool(tool_input)
        return LangChainCall(by, tool, tool_input, options.get("tool_call_id")).run(run_tool)

    return gated


def _gated_async(arun: Method) -> Method:
    @wraps(arun)
    async def gated(tool: BaseTool, tool_input: Any, *others: Any, **options: Any) -> Any:
        by = caller.get()
        if by is None:
            with calling_inner_tool(tool):
                return await arun(tool, tool_input, *others, **options)

        async def run_tool(given: Any) -> Any:
            with setting(caller, _past_the_gate()):
                return await arun(tool, given, *others, **options)

        if by.inside is tool:
            return await run_tool(tool_input)
        return await LangChainCall(by, tool, tool_input, options.get("tool_call_id")).arun(run_tool)

    return gated


def _past_the_gate() -> Any:
    """From here on, a call of the same tool is a new call."""
    by = caller.get()
    return by and replace(by, inside=None)


def _kept_on_the_loop(ainvoke: Method) -> Method:
    """LangChain would move the whole call of a blocking tool to a thread, where a cancellation cannot be seen."""

    @wraps(ainvoke)
    async def kept(tool: BaseTool, *arguments: Any, **options: Any) -> Any:
        method = ainvoke if caller.get() is None else BaseTool.ainvoke
        return await method(tool, *arguments, **options)

    return kept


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

    return _with_tools(node, invoke, ainvoke)


def unavailable_tool_node(node: Any) -> Any:
    """Returns a copy of a ToolNode that runs no tool, and tells the model so."""

    def invoke(tool: BaseTool, call: dict[str, Any], config: Any) -> ToolMessage:
        error = f'The tool "{tool.name}" is not available.'
        return ToolMessage(error, tool_call_id=call["id"], name=call["name"], status="error")

    async def ainvoke(*call: Any) -> ToolMessage:
        return invoke(*call)

    return _with_tools(node, invoke, ainvoke)


def _with_tools(node: Any, invoke: Method, ainvoke: Callable[..., Coroutine[Any, Any, Any]]) -> Any:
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
