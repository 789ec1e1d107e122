"""Long-lived objects that start and stop with an agent. One that fails harms no other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from cogloom.agents.state import AgentState, CallOutcome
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
        started = self._started.get(name)
        if started is None:
            fix = suggest(name, self._started, "Give the agent its plugin, and start the agent.")
            raise ToolError(f'No service "{name}" is running. {fix}')
        if started.error:
            raise ToolError(f'The service "{name}" did not start: {started.error}')
        return started.instance

    async def run_only(self, wanted: Mapping[str, Callable[[], Any]]) -> None:
        """Stops the services that are not wanted, and starts those that are wanted and not running.

        They start in order and stop in reverse, so that one can use an earlier one.
        """
        for name, started in reversed(list(self._started.items())):
            if started.error:
                del self._started[name]
            elif wanted.get(name) is not started.factory:
                await self._call_method(name, started.instance, "stop")
                del self._started[name]
        for name, factory in wanted.items():
            if name not in self._started:
                self._started[name] = await self._start(name, factory)

    async def _start(self, name: str, factory: Callable[[], Any]) -> _Started:
        outcome = await self._state.call_guarded(f"service {name}", factory)
        instance = outcome.result
        if not outcome.error:
            outcome = await self._call_method(name, instance, "start")
        return _Started(factory, instance, outcome.error)

    async def health(self) -> list[dict[str, Any]]:
        return await in_parallel(self._check_health, list(self._started), len(self._started))

    async def _check_health(self, name: str) -> dict[str, Any]:
        """Asks one service how it is. It may answer with a dict, with a truth value, or with nothing if it is well."""
        started = self._started[name]
        if started.error:
            outcome = CallOutcome(error=started.error)
        else:
            outcome = await self._call_method(name, started.instance, "health", seconds=_HEALTH_SECONDS)
        answer = outcome.result
        if isinstance(answer, dict):
            error = self._state.secrets.scrub(answer.get("error"))
            is_well = bool(answer.get("healthy", True))
        else:
            error = outcome.error or None
            is_well = answer is None or bool(answer)
        return {"name": name, "type": type(started.instance).__name__, "healthy": is_well and not error, "error": error}

    async def _call_method(self, name: str, instance: Any, method: str, **limit: float) -> CallOutcome:
        if not hasattr(instance, method):
            return CallOutcome()
        return await self._state.call_guarded(f"service {name}", getattr(instance, method), self._state.agent, **limit)
