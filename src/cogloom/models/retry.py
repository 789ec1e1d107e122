"""The one retry policy. After a 429, all calls to that endpoint slow down together."""

import asyncio
import math
import random
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import TypeVar
from weakref import WeakValueDictionary

from cogloom.util.errors import ModelError

T = TypeVar("T")
MAX_WAIT = 120
_FORGET_AFTER = 60


class Transient(ModelError):
    """The same request may work if it is sent again."""

    def __init__(self, message: str, wait: float | None = None, *, is_throttled: bool = False) -> None:
        super().__init__(message)
        self.wait, self.is_throttled = wait, is_throttled


class Pace:
    """How many calls an endpoint takes at once. Runs in several threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Future[None]] = deque()
        self._running, self._most = 0, math.inf
        self._throttled_at = self._paused_until = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        ticket: Future[None] = Future()
        with self._lock:
            self._waiting.append(ticket)
            self._admit()
        try:
            if not ticket.done():
                await asyncio.wrap_future(ticket)
            while (left := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(left)
            yield
            with self._lock:
                self._most += 1 / self._most
        finally:
            with self._lock:
                self._running -= not ticket.cancel()
                self._admit()

    def narrow(self) -> bool:
        """Called in the turn that was throttled. True if fewer calls at once may be the cure."""
        with self._lock:
            self._most, self._throttled_at = max(1, min(self._most, self._running - 1)), time.monotonic()
            return self._running > 1

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _admit(self) -> None:
        if time.monotonic() - max(self._throttled_at, self._paused_until) > _FORGET_AFTER:
            self._most = math.inf
        while self._waiting and self._running + 1 <= self._most:
            if (ticket := self._waiting.popleft()).set_running_or_notify_cancel():
                self._running += 1
                ticket.set_result(None)


_paces: WeakValueDictionary[str, Pace] = WeakValueDictionary()


def pace_of(endpoint: str) -> Pace:
    return _paces.setdefault(endpoint, Pace())


async def with_retries(
    attempt: Callable[[], Awaitable[T]], retries: int, pace: Pace, note: Callable[[str], None] = lambda _: None
) -> T:
    """A 429 that came while other calls were running uses up no retry."""
    used = 0
    while True:
        is_crowded = False
        try:
            async with pace.turn():
                try:
                    return await attempt()
                except Transient as fault:
                    is_crowded = fault.is_throttled and pace.narrow() and retries > 0
                    raise
        except Transient as fault:
            if used >= retries and not is_crowded:
                raise ModelError(f"{fault} Gave up after {used + 1} attempt{'s' * bool(used)}.") from fault
            if (fault.wait or 0) > MAX_WAIT:
                raise ModelError(f"{fault} It asks for a wait of {fault.wait:.0f} s. Try again then.") from fault
            wait = min(0.5 * 2**used * random.uniform(0.75, 1), MAX_WAIT) if fault.wait is None else fault.wait
            used += not is_crowded
            note(f"{fault} Trying again in {wait:.1f} s.")
            if fault.is_throttled and not (is_crowded and fault.wait is None):
                pace.pause(wait)
            await asyncio.sleep(wait)
