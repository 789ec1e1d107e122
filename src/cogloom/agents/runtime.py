"""`Runtime`: an agent as its nodes, tools and handlers see it, under `ctx.agent`."""

from collections.abc import Callable, Sequence
from typing import Any

from cogloom.agents.character import Character
from cogloom.agents.lifecycle import Lifecycle
from cogloom.agents.state import AgentConfig, AgentState
from cogloom.core.items import Scope
from cogloom.memory.memory import Memory
from cogloom.util.concurrency import run_blocking


class Runtime:
    def __init__(self, config: AgentConfig) -> None:
        self._state = AgentState(config, self)
        self._lifecycle = Lifecycle(self._state)
        self.name = config.name
        self.cache = self._lifecycle.cache
        self.tasks = self._lifecycle.tasks

    @property
    def character(self) -> Character | None:
        return self._state.config.character

    @property
    def memory(self) -> Memory:
        return Memory(self._state.config.store, Scope(agent=self.name if self.character else ""))

    def setting(self, name: str, default: Any = None) -> Any:
        """Returns one of the character's secrets or settings. A secret comes first."""
        settings = self.character.settings if self.character else {}
        return self._state.config.secrets.get(name, settings.get(name, default))

    def service(self, name: str) -> Any:
        return self._lifecycle.services.get(name)

    def log(self) -> list[dict[str, Any]]:
        """Returns the agent's last 1,000 changes and failures, oldest first."""
        return self._state.stored.log()

    def on(self, event: str, handler: Callable[..., Any]) -> None:
        """Has `handler(payload, agent)` called for the event, or for each that fits a pattern such as "shop:*"."""
        self._lifecycle.events.handlers.append((event, handler))

    def emit(self, event: str | Sequence[str], /, **payload: Any) -> None:
        """Gives an event to its handlers, and returns when every handler has ended."""
        run_blocking(self.aemit(event, **payload))

    async def aemit(self, event: str | Sequence[str], /, **payload: Any) -> None:
        await self._lifecycle.events.emit(event, **payload)
