"""What stays up around an agent's runs: its services, handlers, cache and tasks. Nodes know it as `ctx.agent`."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from cogloom.core.acting import current_user, setting
from cogloom.core.character import Character
from cogloom.core.concurrency import blocking, invoke, time_limit, unblocked
from cogloom.core.errors import InputError, StoreError, describe
from cogloom.core.items import Scope
from cogloom.core.parameters import leading_arguments
from cogloom.core.plugin import Plugin
from cogloom.core.secrets import Secrets
from cogloom.core.values import shorten, to_json, well_formed
from cogloom.memory.memory import Memory
from cogloom.memory.store import Store
from cogloom.runtime.cache import Cache
from cogloom.runtime.knowledge import load_knowledge
from cogloom.runtime.services import Services
from cogloom.runtime.tasks import Tasks
from cogloom.stores.agents import StoredAgent
from cogloom.stores.database import Database

_HOOK_SECONDS, _MAX_ECHOES = 60, 20
_DECLARED = "cogloom: tasks that plugins declared"
_echoes: ContextVar[int] = ContextVar("echoes", default=0)  # Handlers that emit, within handlers that emit.


@dataclass(frozen=True)
class Outfit:
    """What a graph gives its agent."""

    name: str
    character: Character | None
    plugins: Sequence[Plugin]
    store: Store
    secrets: dict[str, Any] = field(repr=False)
    masked: Sequence[str] = field(repr=False)  # The graph's other secrets too.


class Runtime:
    def __init__(self, outfit: Outfit) -> None:
        self.name, self._folder = outfit.name, outfit.store.folder
        self._outfit, self._secrets = outfit, Secrets(outfit.masked)
        self.cache, self.tasks, self._services = Cache(self), Tasks(self), Services(self)
        self._handlers: list[tuple[str, Callable[..., Any]]] = []
        self._telling: dict[asyncio.Task[None], str | None] = {}
        self._at_work = 0

    @property
    def character(self) -> Character | None:
        return self._outfit.character

    @property
    def memory(self) -> Memory:
        return Memory(self._outfit.store, Scope(agent=self.name if self.character else ""))

    def setting(self, name: str, default: Any = None) -> Any:
        """One of the character's secrets or settings."""
        return self._outfit.secrets.get(name, (self.character.settings if self.character else {}).get(name, default))

    def service(self, name: str) -> Any:
        return self._services.get(name)

    def log(self) -> list[dict[str, Any]]:
        """Its last 1,000 changes and failures, oldest first."""
        return self._stored.log()

    def on(self, event: str, handler: Callable[..., Any]) -> None:
        """`handler(payload, agent)` is called for the event, or for each that fits a pattern such as "shop:*"."""
        self._handlers.append((event, handler))

    def emit(self, event: str | Sequence[str], /, **payload: Any) -> None:
        """Returns when every handler has ended."""
        blocking(self.aemit(event, **payload))

    async def aemit(self, event: str | Sequence[str], /, **payload: Any) -> None:
        if _echoes.get() >= _MAX_ECHOES:
            raise InputError(f"Handlers have emitted events {_MAX_ECHOES} deep. Break the circle.")
        with setting(_echoes, _echoes.get() + 1):
            calls = [
                self._guarded(f"handler of {name}", handler, {"event": name, "agent": self.name, **payload}, self)
                for name in ([event] if isinstance(event, str) else event)
                for handler in self._handlers_of(name)
            ]
            await asyncio.gather(*calls)

    def _handlers_of(self, event: str) -> list[Callable[..., Any]]:
        given = [pair for plugin in self._plugins for pair in plugin.events.items()] + self._handlers
        matching = [found for pattern, found in given if pattern == event or fnmatchcase(event, pattern)]
        return [handler for found in matching for handler in (found if isinstance(found, list | tuple) else [found])]

    def _tell(self, event: str, **payload: Any) -> None:
        """Emits without holding the run up."""
        if self._handlers_of(event):
            telling = asyncio.create_task(self.aemit(event, **self._secrets.scrub(payload)))
            self._telling[telling] = payload.get("run_id")
            telling.add_done_callback(self._telling.pop)

    async def _told(self, run_id: str | None = None) -> None:
        """Waits for the handlers of one run's events, or of all."""
        loop = asyncio.get_running_loop()
        ours = [task for task, run in list(self._telling.items()) if task.get_loop() is loop and run_id in (None, run)]
        if ours and not _echoes.get():  # A handler must not wait for itself.
            await asyncio.wait(ours)

    async def _guarded(
        self, source: str, function: Callable[..., Any], *arguments: Any, seconds: float = _HOOK_SECONDS
    ) -> tuple[Any, str | None]:
        """The result, or else the error, which is logged."""
        try:
            async with time_limit(seconds):
                return await invoke(function, *arguments[: leading_arguments(function) if arguments else 0]), None
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise  # Otherwise it came from a task that the function itself had cancelled.
            return None, self._record_failure(source, describe(error))

    def _record_failure(self, source: str, reason: str) -> str:
        source, reason = (shorten(self._secrets.scrub(well_formed(text)), 2000) for text in (source, reason))
        with suppress(StoreError):
            self._stored.note(source, reason, owner=current_user.get(), is_error=True)
        return reason

    def _storable(self, value: Any, what: str) -> str:
        try:
            return json.dumps(self._secrets.scrub(to_json(value)), ensure_ascii=False)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{what} is not JSON data: {self._secrets.scrub(str(error))}.") from None

    @property
    def _plugins(self) -> Sequence[Plugin]:
        return self._outfit.plugins

    @property
    def _database(self) -> Database:
        return self._outfit.store.database

    @property
    def _stored(self) -> StoredAgent:
        return StoredAgent(self._database, self.name)

    def _admit(self) -> None:
        """Raises InputError if it takes no work now."""
        standing = self._stored.read()
        if not standing.enabled:
            fix = f'Enable it with `cogloom agents enable "{self.name}"`, or `agent.enabled = True`.'
            raise InputError(f'The agent "{self.name}" is disabled. {fix}', "agent-unavailable")
        if standing.status == "maintenance":
            raise InputError(f'The agent "{self.name}" is in maintenance. Try again later.', "agent-unavailable")

    @asynccontextmanager
    async def _working(self) -> AsyncIterator[None]:
        await unblocked(self._admit)
        self.tasks._begin()  # Again, if the loop that it was started on has ended.
        self._at_work += 1
        try:
            yield
        finally:
            self._at_work -= 1

    async def _wear(self, outfit: Outfit) -> None:
        """Starts what is new in the outfit and stops what is gone."""
        self._secrets.add(outfit.masked)
        if outfit.character:
            await invoke(load_knowledge, outfit.store, outfit.character, self._secrets)
        self._outfit = outfit
        with setting(current_user, ""):
            await self._services.become({name: make for each in outfit.plugins for name, make in each.services.items()})
            declared = {task.get("id", task.get("worker")): task for each in outfit.plugins for task in each.tasks}
            for id, task in declared.items():
                await self._guarded(f"task {id}", self._declare, task)
            for id in set(self.cache.get(_DECLARED, [])) - declared.keys():
                self.tasks.delete(id)
            if declared or self.cache.get(_DECLARED):
                self.cache.set(_DECLARED, list(declared))
            self.tasks._begin()

    def _declare(self, task: dict[str, Any]) -> None:
        self.tasks.add(**{"id": task.get("worker"), **task})

    async def _close(self) -> None:
        await self.tasks._end()
        await self._told()
        await self._services.become({})
