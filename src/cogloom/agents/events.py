"""An agent's named events, and the handlers that they are given to."""

import asyncio
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any

from cogloom.agents.state import AgentState
from cogloom.util.concurrency import set_during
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
        with set_during(_echoes, _echoes.get() + 1):
            names = [event] if isinstance(event, str) else event
            calls = []
            for name in names:
                for handler in self._handlers_of(name):
                    argument = {"event": name, "agent": self._state.name, **payload}
                    calls.append(self._state.call_guarded(f"handler of {name}", handler, argument, self._state.agent))
            await asyncio.gather(*calls)

    def _handlers_of(self, event: str) -> list[Callable[..., Any]]:
        of_plugins = [pair for plugin in self._state.plugins for pair in plugin.events.items()]
        handlers: list[Callable[..., Any]] = []
        for pattern, given in [*of_plugins, *self.handlers]:
            if pattern == event or fnmatchcase(event, pattern):
                if isinstance(given, list | tuple):
                    handlers.extend(given)
                else:
                    handlers.append(given)
        return handlers

    def tell(self, event: str, **payload: Any) -> None:
        """Emits an event without holding the run up."""
        if self._handlers_of(event):
            telling = asyncio.create_task(self.emit(event, **self._state.secrets.scrub(payload)))
            self._telling[telling] = payload.get("run_id")
            telling.add_done_callback(self._telling.pop)

    async def wait_for_handlers(self, run_id: str | None = None) -> None:
        """Waits for the handlers of one run's events, or of all."""
        loop = asyncio.get_running_loop()
        ours = [task for task, run in list(self._telling.items()) if task.get_loop() is loop and run_id in (None, run)]
        if ours and not _echoes.get():  # A handler must not wait for itself.
            await asyncio.wait(ours)
