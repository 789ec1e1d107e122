"""A run's limits, and the budget that holds it to them."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated

from pydantic import BeforeValidator, Field

from cogloom.util.errors import LimitReached
from cogloom.util.frozen import Frozen, invalid

# A reply with less room than this is not worth asking for.
MIN_OUTPUT_TOKENS = 16


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise invalid("bad-value", "expected a number, not true or false.")
    return value


Count = Annotated[int, Field(ge=0), BeforeValidator(_not_a_switch)]
Positive = Annotated[int, Field(ge=1), BeforeValidator(_not_a_switch)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_not_a_switch)]


class Limits(Frozen):
    visits: Positive = Field(200, description="Node visits in one pass through the graph.")
    replans: Count = Field(2, description="Times that the evaluator may send the run back to plan.")
    model_calls: Count = Field(300, description="Model calls, repairs and subgraphs included.")
    tokens: Count = Field(1_000_000, description="Tokens read and written by all models.")
    seconds: Seconds = Field(3600, description="Running time.")


class Budget:
    """What is left of calls, tokens and time. A subgraph's budget also draws on its parent's."""

    def __init__(
        self, limits: Limits, parent: Budget | None = None, calls: int = 0, tokens: int = 0, seconds: float = 0
    ) -> None:
        self.limits = limits
        self.calls, self.tokens = calls, tokens
        self._held = 0
        self._chain: list[Budget] = [self, *parent._chain] if parent else [self]
        self._settled: asyncio.Event = parent._settled if parent else asyncio.Event()
        self._timers: set[asyncio.Timeout] = set()
        self._started = self._stopped_at = time.monotonic() - seconds
        self._stops = 0

    def reached(self, name: str, detail: str = "") -> LimitReached:
        fix = f"Raise limits.{name}, or resume with --limit {name}=N."
        return LimitReached(
            f"The limit on {name} ({getattr(self.limits, name):.12g}) was reached{detail}. {fix}", name, self
        )

    async def reserve(self, prompt: int, output: int, calls: int) -> int:
        """Holds the most tokens that a request could use, and returns how many its reply may have."""
        while True:
            for budget in self._chain:
                if budget.calls + calls > budget.limits.model_calls:
                    raise budget.reached("model_calls")
            tightest = min(self._chain, key=lambda each: each.limits.tokens - each.tokens - each._held)
            room = tightest.limits.tokens - tightest.tokens - tightest._held - prompt
            if room >= output or not tightest._held:
                break
            # Calls in flight nearly always use less than they hold, so see what they give back.
            self._settled.clear()
            await self._settled.wait()
        if room < min(output, MIN_OUTPUT_TOKENS):
            detail = f": {tightest.tokens} are spent and the next prompt could take {prompt}"
            raise tightest.reached("tokens", detail)
        output = min(output, room)
        for budget in self._chain:
            budget.calls += calls
            budget._held += prompt + output
        return output

    def count_call(self, prompt: int) -> None:
        """For a call that is not ours to make, and whose reply cannot be capped."""
        for budget in self._chain:
            if budget.calls >= budget.limits.model_calls:
                raise budget.reached("model_calls")
            if budget.tokens + prompt > budget.limits.tokens:
                raise budget.reached("tokens", f": {budget.tokens} are spent and the next prompt could take {prompt}")
        for budget in self._chain:
            budget.calls += 1

    def settle(self, held: int, used: int) -> None:
        for budget in self._chain:
            budget._held -= held
            budget.tokens += used
        self._settled.set()

    def out_of_tokens(self) -> LimitReached:
        tightest = min(self._chain, key=lambda each: each.limits.tokens - each.tokens)
        return tightest.reached("tokens", " in the middle of a reply")

    @asynccontextmanager
    async def timed(self) -> AsyncIterator[None]:
        """Cancels the work inside when the seconds run out."""
        if self.seconds >= self.limits.seconds:
            raise self.reached("seconds")
        timer = asyncio.timeout(None if self._stops else self.limits.seconds - self.seconds)
        self._timers.add(timer)
        try:
            async with timer:
                yield
        except TimeoutError:
            if not timer.expired():
                raise
            raise self.reached("seconds") from None
        finally:
            self._timers.discard(timer)

    @property
    def seconds(self) -> float:
        return (self._stopped_at if self._stops else time.monotonic()) - self._started

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """For waits that are not the run's own work, such as a model's first download."""
        self._count_stop(+1)
        try:
            yield
        finally:
            self._count_stop(-1)

    def _count_stop(self, change: int) -> None:
        for budget in self._chain:
            spent, now = budget.seconds, time.monotonic()
            budget._stops += change
            budget._started, budget._stopped_at = now - spent, now
            for timer in (timer for timer in budget._timers if not timer.expired()):
                deadline = asyncio.get_running_loop().time() + budget.limits.seconds - spent
                timer.reschedule(None if budget._stops else deadline)


TYPED_ATTEMPTS = 3  # The first, and two repairs.
