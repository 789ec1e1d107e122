"""Gives nodes the means to run a LangGraph graph, and watches users' nodes for LangChain's models and tools."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from cogloom.core.messages import Reply
from cogloom.core.state import Update
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.hooks.langgraph.watcher import Watcher, watcher
from cogloom.tools.base import Tool
from cogloom.util.concurrency import setting


async def _run(visit: Visit, given: Any, **how: Any) -> Any:
    from cogloom.hooks.langgraph.run import ForeignRun

    return await ForeignRun(visit, **how).to_its_end(given)


class LangGraphHook(Hook):
    provides = {"langgraph": lambda visit: partial(_run, visit)}

    async def around_node(self, visit: Visit, run: Callable[[], Awaitable[Update]]) -> Update:
        with setting(watcher, Watcher(visit) if visit.node.is_users else None):
            return await run()

    # What a node does through its context is recorded there, even if it is a LangChain model or tool.

    async def around_tool(self, tool: Tool, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]) -> Any:
        with setting(watcher, None):
            return await act()

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        with setting(watcher, None):
            return await send()
