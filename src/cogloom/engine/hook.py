"""`Hook`: how a feature, such as memory or tracing, takes part in a run. The engine knows none of them by name."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cogloom.core.events import Event
    from cogloom.core.messages import Reply
    from cogloom.core.state import Update
    from cogloom.engine.frame import Frame, Visit
    from cogloom.engine.session import Session
    from cogloom.spec.model_roles import Roles
    from cogloom.spec.program import Program
    from cogloom.tools.base import Tool

REGISTRY = "cogloom.hooks.registry"


class Hook:
    """One is made for each run that it applies to. Its methods are listed in the order that they are called."""

    provides: dict[str, Callable[[Visit], Any]] = {}  # What nodes and tools can get from their context.

    def __init__(self, session: Session) -> None:
        self.session = session

    def applies(self) -> bool:
        return True

    def around_graph(self, program: Program, roles: Roles) -> AbstractAsyncContextManager[None]:
        """Held for the run's graph, and for each pass through a subgraph."""
        return nullcontext()

    async def before_run(self) -> None:
        """An InputError here keeps the run from starting."""

    async def around_node(self, visit: Visit, run: Callable[[], Awaitable[Update]]) -> Update:
        return await run()

    def before_tool(self, tool: str) -> dict[str, Any] | None:
        """The `result` or `error` to use in place of running the tool."""
        return None

    async def around_tool(self, tool: Tool, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]) -> Any:
        return await act()

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """Around each request that is really sent."""
        return await send()

    def on_event(self, visit: Visit, event: Event) -> Event:
        """Sees each event of a visit, and returns the one to record."""
        return event

    def on_recorded(self, event: Event) -> None:
        """Sees every event of the run, once it is stored."""

    def excuses(self, frame: Frame, stopped_by: BaseException) -> bool:
        """Whether a graph that met a limit or Ctrl-C counts as having reached its end."""
        return False

    async def on_end(self, frame: Frame) -> None:
        """A graph or a subgraph has reached its end, which is not yet recorded."""

    async def after_graph(self, frame: Frame, status: str) -> None:
        """It has completed, failed or met a limit."""


def hooks_for(session: Session) -> list[Hook]:
    return [hook for kind in import_module(REGISTRY).HOOKS if (hook := kind(session)).applies()]
