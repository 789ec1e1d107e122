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
from cogloom.engine.journal import VisitJournal
from cogloom.engine.session import Session
from cogloom.hooks.apps import interception
from cogloom.hooks.apps.inner_calls import calling_own_tool
from cogloom.hooks.apps.watcher import Watcher, intercepts_models, watcher
from cogloom.tools.base import Tool
from cogloom.util.concurrency import set_during

_context: ContextVar[RunContext] = ContextVar("context")  # Of the node whose function is running.


async def _run_app(visit: Visit, given: Any, **options: Any) -> Any:
    from cogloom.hooks.apps.run import ForeignRun

    _install_interception(visit.frame.session)
    return await ForeignRun(visit, _context.get(), **options).run_to_end(given)


async def _take_turn(visit: Visit, *arguments: Any) -> Any:
    from cogloom.hooks.apps.turns import take_turn

    _install_interception(visit.frame.session)
    return await take_turn(visit, _context.get(), *arguments)


class LangGraphHook(StandingHook):
    provides = {
        "langgraph": lambda visit: partial(_run_app, visit),
        "app_turn": lambda visit: partial(_take_turn, visit),
    }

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
        _install_interception(self.session)
        with (
            set_during(watcher, Watcher(VisitJournal(visit, _context.get().journal.calls))),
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
    _install_interception(ctx.journal.visit.frame.session)
    with set_during(watcher, Watcher(ctx.journal)), set_during(caller, Caller(ctx, ctx.journal)):
        yield


def _install_interception(session: Session) -> None:
    """Wraps the methods that run LangChain's tools, and those that ask its models if the run has to step in."""
    interception.install()
    if intercepts_models(session):
        from cogloom.hooks.apps import model_interception

        model_interception.install()
        if session.options.replays("model") or any(hook.resamples for hook in session.hooks):
            model_interception.guard_http_clients()
