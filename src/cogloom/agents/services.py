"""Long-lived objects that start and stop with an agent. One that fails harms no other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cogloom.agents.state import AgentState
from cogloom.util.concurrency import in_parallel
from cogloom.util.errors import ToolError, suggest

_HEALTH_SECONDS = 10


@dataclass(frozen=True)
class _Started:
    factory: Callable[[], Any]
    instance: Any
    error: str | None


class Services:
    def __init__(self, state: AgentState) -> None:
        self._state = state
        self._started: dict[str, _Started] = {}

    def get(self, name: str) -> Any:
        if (started := self._started.get(name)) is None:
            fix = suggest(name, self._started, "Give the agent its plugin, and start the agent.")
            raise ToolError(f'No service "{name}" is running. {fix}')
        if started.error:
            raise ToolError(f'The service "{name}" did not start: {started.error}')
        return started.instance

    async def become(self, wanted: Mapping[str, Callable[[], Any]]) -> None:
        """They start in order and stop in reverse, so that one can use an earlier one."""
        for name, started in reversed(list(self._started.items())):
            if wanted.get(name) is not started.factory or started.error:
                if not started.error:
                    await self._call(name, started.instance, "stop")
                del self._started[name]
        for name, factory in wanted.items():
            if name not in self._started:
                instance, error = await self._state.guarded(f"service {name}", factory)
                error = error or (await self._call(name, instance, "start"))[1]
                self._started[name] = _Started(factory, instance, error)

    async def health(self) -> list[dict[str, Any]]:
        async def of(name: str) -> dict[str, Any]:
            started = self._started[name]
            said, error = None, started.error
            if not error:
                said, error = await self._call(name, started.instance, "health", seconds=_HEALTH_SECONDS)
            error = error or (self._state.secrets.scrub(said.get("error")) if isinstance(said, dict) else None)
            is_well = said is None or bool(said.get("healthy", True) if isinstance(said, dict) else said)
            return {
                "name": name,
                "type": type(started.instance).__name__,
                "healthy": is_well and not error,
                "error": error,
            }

        return await in_parallel(of, list(self._started), len(self._started))

    async def _call(self, name: str, instance: Any, method: str, **limit: float) -> tuple[Any, str | None]:
        if not hasattr(instance, method):
            return None, None
        return await self._state.guarded(f"service {name}", getattr(instance, method), self._state.agent, **limit)
