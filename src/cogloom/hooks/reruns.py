"""Holds a run to the budget of `blame` or `tune`, and has a rerun's models sample."""

from collections.abc import Awaitable, Callable
from typing import Any

from cogloom.core.events import Event, ModelCalled
from cogloom.core.messages import Reply
from cogloom.core.state import Update
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.util.errors import LimitReached

TEMPERATURE = 0.7  # In place of 0, at which a model would only say the same again.


class RerunHook(Hook):
    def applies(self) -> bool:
        return self.session.options.case.allowance is not None

    async def around_node(self, visit: Visit, run: Callable[[], Awaitable[Update]]) -> Update:
        self._stop_if_blocked()
        return await run()

    async def around_model(
        self, visit: Visit, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        case = self.session.options.case
        assert case.allowance
        self._stop_if_blocked()
        case.allowance.take()
        if case.rerun and body.get("temperature") == 0:
            body["temperature"] = TEMPERATURE
        return await send()

    def on_event(self, visit: Visit, event: Event) -> Event:
        allowance = self.session.options.case.allowance
        if allowance and isinstance(event, ModelCalled) and event.reply and (tokens := event.reply.tokens):
            allowance.tokens += tokens.input + tokens.output
        return event

    def _stop_if_blocked(self) -> None:
        if (rerun := self.session.options.case.rerun) and rerun.blocked:
            raise LimitReached(f"{rerun.blocked}.")
