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
from cogloom.util.concurrency import invoke, run_off_loop, set_during

_DECLARED = "cogloom: tasks that plugins declared"


class Lifecycle:
    def __init__(self, state: AgentState) -> None:
        self.state = state
        self.runs = 0
        self.cache = Cache(state)
        self.tasks = Tasks(state)
        self.services = Services(state)
        self.events = Events(state)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        await run_off_loop(self.state.admit)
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
        with set_during(current_user, ""):
            services = {name: factory for plugin in config.plugins for name, factory in plugin.services.items()}
            await self.services.run_only(services)
            await self._update_declared_tasks(config)
            self.tasks._begin()

    async def _update_declared_tasks(self, config: AgentConfig) -> None:
        """Adds the tasks that plugins declare, and deletes those that they declared before and no longer do."""
        declared = {task.get("id", task.get("worker")): task for plugin in config.plugins for task in plugin.tasks}
        for id, task in declared.items():
            await self.state.call_guarded(f"task {id}", self._add_declared_task, task)
        for id in set(self.cache.get(_DECLARED, [])) - declared.keys():
            self.tasks.delete(id)
        if declared or self.cache.get(_DECLARED):
            self.cache.set(_DECLARED, list(declared))

    def _add_declared_task(self, task: dict[str, Any]) -> None:
        self.tasks.add(**{"id": task.get("worker"), **task})

    async def close(self) -> None:
        await self.tasks._end()
        await self.events.wait_for_handlers()
        await self.services.run_only({})
