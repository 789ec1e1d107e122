"""What the parts of one agent share: its settings, its store, its status, and a safe way to call users' code."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cogloom.agents.character import Character
from cogloom.core.action import current_user
from cogloom.core.plugin import Plugin
from cogloom.memory.store import Store
from cogloom.stores.agents import Status, StoredAgent
from cogloom.stores.database import Database
from cogloom.util.concurrency import invoke, time_limit
from cogloom.util.errors import InputError, StoreError, describe
from cogloom.util.secrets import Secrets
from cogloom.util.signatures import trim_arguments
from cogloom.util.values import shorten, to_json, well_formed

_HOOK_SECONDS = 60


@dataclass(frozen=True)
class AgentConfig:
    """What a graph gives its agent."""

    name: str
    character: Character | None
    plugins: Sequence[Plugin]
    store: Store
    secrets: dict[str, Any] = field(repr=False)
    masked: Sequence[str] = field(repr=False)  # The graph's other secrets too.


@dataclass(frozen=True)
class CallOutcome:
    """What came of a call to a user's code."""

    result: Any = None
    error: str | None = None


class AgentState:
    def __init__(self, config: AgentConfig, agent: Any) -> None:
        self.name = config.name
        self.config = config
        self.secrets = Secrets(config.masked)
        self.agent = agent  # What handlers, services and workers are given.
        self.status: Status = "active"

    async def call_guarded(
        self, source: str, function: Callable[..., Any], *arguments: Any, seconds: float = _HOOK_SECONDS
    ) -> CallOutcome:
        """Calls a user's function with as many of the arguments as it takes. An error is logged, and not raised."""
        try:
            async with time_limit(seconds):
                if arguments:
                    arguments = trim_arguments(function, arguments)
                return CallOutcome(result=await invoke(function, *arguments))
        except (Exception, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
                raise  # Otherwise it came from a task that the function itself had cancelled.
            return CallOutcome(error=self.record_failure(source, describe(error)))

    def record_failure(self, source: str, reason: str) -> str:
        """Adds a failure to the agent's log, and returns the reason as it was logged, with no secrets."""
        source = shorten(self.secrets.scrub(well_formed(source)), 2000)
        reason = shorten(self.secrets.scrub(well_formed(reason)), 2000)
        with suppress(StoreError):
            self.stored.note(source, reason, owner=current_user.get(), is_error=True)
        return reason

    def storable(self, value: Any, what: str) -> str:
        try:
            return json.dumps(self.secrets.scrub(to_json(value)), ensure_ascii=False)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{what} is not JSON data: {self.secrets.scrub(str(error))}.") from None

    @property
    def plugins(self) -> Sequence[Plugin]:
        return self.config.plugins

    @property
    def database(self) -> Database:
        return self.config.store.database

    @property
    def stored(self) -> StoredAgent:
        return StoredAgent(self.database, self.name)

    def admit(self) -> None:
        """Raises InputError if the agent takes no work now."""
        standing = self.stored.read()
        if not standing.enabled:
            fix = f'Enable it with `cogloom agents enable "{self.name}"`, or `agent.enabled = True`.'
            raise InputError(f'The agent "{self.name}" is disabled. {fix}', "agent-unavailable")
        if standing.status == "maintenance":
            raise InputError(f'The agent "{self.name}" is in maintenance. Try again later.', "agent-unavailable")
        if self.status != "active":
            raise InputError(f'The agent "{self.name}" is {self.status}. Start it first.', "agent-unavailable")
