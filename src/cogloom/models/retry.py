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
_FORGET_AFTER = 60  # Seconds without a 429, after which any number of calls may run at once again.


class Transient(ModelError):
    """The same request may work if it is sent again."""

    def __init__(self, message: str, wait: float | None = None, *, is_throttled: bool = False) -> None:
        super().__init__(message)
        self.wait = wait  # The seconds that the server asks for, if it says.
        self.is_throttled = is_throttled


class Pace:
    """How many calls an endpoint takes at once. Runs in several threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Future[None]] = deque()
        self._running = 0
        self._most_at_once = math.inf
        self._throttled_at = 0.0
        self._paused_until = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waits until the endpoint has room for one more call. Each call that succeeds makes a little more room."""
        ticket: Future[None] = Future()
        with self._lock:
            self._waiting.append(ticket)
            self._admit_waiting()
        try:
            if not ticket.done():
                await asyncio.wrap_future(ticket)
            while (seconds_left := self._paused_until - time.monotonic()) > 0:
                await asyncio.sleep(seconds_left)
            yield
            with self._lock:
                self._most_at_once += 1 / self._most_at_once
        finally:
            with self._lock:
                was_admitted = not ticket.cancel()
                if was_admitted:
                    self._running -= 1
                self._admit_waiting()

    def narrow(self) -> bool:
        """Allows fewer calls at once, and tells whether that may be the cure. Call it in the throttled turn."""
        with self._lock:
            other_calls = self._running - 1
            self._most_at_once = max(1, min(self._most_at_once, other_calls))
            self._throttled_at = time.monotonic()
            return other_calls > 0

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _admit_waiting(self) -> None:
        if time.monotonic() - max(self._throttled_at, self._paused_until) > _FORGET_AFTER:
            self._most_at_once = math.inf
        while self._waiting and self._running + 1 <= self._most_at_once:
            ticket = self._waiting.popleft()
            if ticket.set_running_or_notify_cancel():
                self._running += 1
                ticket.set_result(None)


_paces: WeakValueDictionary[str, Pace] = WeakValueDictionary()


def pace_of(endpoint: str) -> Pace:
    return _paces.setdefault(endpoint, Pace())


async def with_retries(
    attempt: Callable[[], Awaitable[T]], retries: int, pace: Pace, note: Callable[[str], None] = lambda _: None
) -> T:
    """Calls `attempt` until it raises no Transient fault, and raises ModelError once the retries are used up.

    A 429 that came while other calls were running uses up no retry.
    """
    retries_used = 0
    while True:
        was_crowded = False
        try:
            async with pace.turn():
                try:
                    return await attempt()
                except Transient as fault:
                    if fault.is_throttled:
                        had_company = pace.narrow()
                        was_crowded = had_company and retries > 0
                    raise
        except Transient as fault:
            if retries_used >= retries and not was_crowded:
                attempts = f"{retries_used + 1} attempts" if retries_used else "1 attempt"
                raise ModelError(f"{fault} Gave up after {attempts}.") from fault
            wait = _choose_wait(fault, retries_used)
            if not was_crowded:
                retries_used += 1
            note(f"{fault} Trying again in {wait:.1f} s.")
            is_narrowing_enough = was_crowded and fault.wait is None
            if fault.is_throttled and not is_narrowing_enough:
                pace.pause(wait)
            await asyncio.sleep(wait)


def _choose_wait(fault: Transient, retries_used: int) -> float:
    """Returns the seconds that the server asks for, or else a backoff. Raises ModelError if it asks for too many."""
    if fault.wait is None:
        backoff: float = 0.5 * 2**retries_used * random.uniform(0.75, 1)
        return min(backoff, MAX_WAIT)
    if fault.wait > MAX_WAIT:
        raise ModelError(f"{fault} It asks for a wait of {fault.wait:.0f} s. Try again then.") from fault
    return fault.wait
