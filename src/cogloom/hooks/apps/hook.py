"""Gives nodes the means to run a LangGraph graph, and follows users' nodes into LangChain's models and tools."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from cogloom.core.messages import Reply
from cogloom.engine.caller import Caller, caller
from cogloom.engine.context import RunContext
from cogloom.engine.frame import Visit
from cogloom.engine.hook import StandingHook
from cogloom.hooks.apps import interception
from cogloom.hooks.apps.inner_calls import calling_own_tool
from cogloom.hooks.apps.watcher import Watcher, watcher
from cogloom.tools.base import Tool
from cogloom.util.concurrency import set_during

_context: ContextVar[RunContext] = ContextVar("context")  # Of the node whose function is running.


async def _run_app(visit: Visit, given: Any, **options: Any) -> Any:
    from cogloom.hooks.apps.run import ForeignRun

    interception.install()
    return await ForeignRun(visit, _context.get(), **options).run_to_end(given)


class LangGraphHook(StandingHook):
    provides = {"langgraph": lambda visit: partial(_run_app, visit)}

    @contextmanager
    def around_function(self, ctx: RunContext) -> Iterator[None]:
        watching = _watched(ctx) if ctx.journal.visit.node.is_user_code else _unwatched()
        with set_during(_context, ctx), watching:
            yield

    # What a node does through its context is recorded there, even if it is a LangChain model or tool.

    async def around_tool(
        self, visit: Visit, tool: Tool, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]
    ) -> Any:
        if tool.graph:  # Its nodes are followed as any others are.
            with _unwatched():
                return await act()
        interception.install()
        with (
            set_during(watcher, Watcher(visit)),
            set_during(caller, None),
            calling_own_tool(self.session.program, tool),
        ):
            return await act()

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        with _unwatched():
            return await send()


@contextmanager
def _unwatched() -> Iterator[None]:
    with set_during(watcher, None), set_during(caller, None):
        yield


@contextmanager
def _watched(ctx: RunContext) -> Iterator[None]:
    interception.install()
    with set_during(watcher, Watcher(ctx.journal.visit)), set_during(caller, Caller(ctx, ctx.journal)):
        yield
