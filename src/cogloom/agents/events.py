"""An agent's named events, and the handlers that they are given to."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any

from cogloom.agents.state import AgentState
from cogloom.util.concurrency import setting
from cogloom.util.errors import InputError

_MAX_ECHOES = 20
_echoes: ContextVar[int] = ContextVar("echoes", default=0)  # Handlers that emit, within handlers that emit.


class Events:
    def __init__(self, state: AgentState) -> None:
        self._state = state
        self.handlers: list[tuple[str, Callable[..., Any]]] = []
        self._telling: dict[asyncio.Task[None], str | None] = {}

    async def emit(self, event: str | Sequence[str], /, **payload: Any) -> None:
        if _echoes.get() >= _MAX_ECHOES:
            raise InputError(f"Handlers have emitted events {_MAX_ECHOES} deep. Break the circle.")
        with setting(_echoes, _echoes.get() + 1):
            calls = [
                self._state.guarded(
                    f"handler of {name}",
                    handler,
                    {"event": name, "agent": self._state.name, **payload},
                    self._state.agent,
                )
                for name in ([event] if isinstance(event, str) else event)
                for handler in self._handlers_of(name)
            ]
            await asyncio.gather(*calls)

    def _handlers_of(self, event: str) -> list[Callable[..., Any]]:
        given = [pair for plugin in self._state.plugins for pair in plugin.events.items()] + self.handlers
        matching = [found for pattern, found in given if pattern == event or fnmatchcase(event, pattern)]
        return [handler for found in matching for handler in (found if isinstance(found, list | tuple) else [found])]

    def tell(self, event: str, **payload: Any) -> None:
        """Emits without holding the run up."""
        if self._handlers_of(event):
            telling = asyncio.create_task(self.emit(event, **self._state.secrets.scrub(payload)))
            self._telling[telling] = payload.get("run_id")
            telling.add_done_callback(self._telling.pop)

    async def handled(self, run_id: str | None = None) -> None:
        """Waits for the handlers of one run's events, or of all."""
        loop = asyncio.get_running_loop()
        ours = [task for task, run in list(self._telling.items()) if task.get_loop() is loop and run_id in (None, run)]
        if ours and not _echoes.get():  # A handler must not wait for itself.
            await asyncio.wait(ours)
