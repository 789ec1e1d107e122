"""Starts and stops the parts of an agent, and counts the runs that it is working on."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from cogloom.agents.cache import Cache
from cogloom.agents.events import Events
from cogloom.agents.knowledge import load_knowledge
from cogloom.agents.services import Services
from cogloom.agents.state import AgentConfig, AgentState
from cogloom.agents.tasks import Tasks
from cogloom.core.action import current_user
from cogloom.util.concurrency import invoke, setting, unblocked

_DECLARED = "cogloom: tasks that plugins declared"


class Lifecycle:
    def __init__(self, state: AgentState) -> None:
        self.state, self.runs = state, 0
        self.cache, self.tasks, self.services, self.events = Cache(state), Tasks(state), Services(state), Events(state)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        await unblocked(self.state.admit)
        self.tasks._begin()  # Again, if the loop that it was started on has ended.
        self.runs += 1
        try:
            yield
        finally:
            self.runs -= 1

    async def configure(self, config: AgentConfig) -> None:
        """Starts what is new in the config and stops what is gone."""
        self.state.secrets.add(config.masked)
        if config.character:
            await invoke(load_knowledge, config.store, config.character, self.state.secrets)
        self.state.config = config
        with setting(current_user, ""):
            await self.services.become({name: make for each in config.plugins for name, make in each.services.items()})
            declared = {task.get("id", task.get("worker")): task for each in config.plugins for task in each.tasks}
            for id, task in declared.items():
                await self.state.guarded(f"task {id}", self._declare, task)
            for id in set(self.cache.get(_DECLARED, [])) - declared.keys():
                self.tasks.delete(id)
            if declared or self.cache.get(_DECLARED):
                self.cache.set(_DECLARED, list(declared))
            self.tasks._begin()

    def _declare(self, task: dict[str, Any]) -> None:
        self.tasks.add(**{"id": task.get("worker"), **task})

    async def close(self) -> None:
        await self.tasks._end()
        await self.events.handled()
        await self.services.become({})
