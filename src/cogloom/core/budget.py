"""`Budget` holds a run to its limits on calls, tokens, cost and time."""

from __future__ import annotations

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass

from cogloom.core.limits import Limits
from cogloom.util.errors import LimitReached

MIN_OUTPUT_TOKENS = 16  # A reply with less room than this is not worth asking for.
_LOOK_AGAIN = 0.01  # Seconds. Runs that share a budget may be on different event loops, so they cannot share an event.


@dataclass(frozen=True)
class Spent:
    calls: int = 0
    tokens: int = 0
    cost: float = 0

    def __add__(self, other: Spent) -> Spent:
        return Spent(self.calls + other.calls, self.tokens + other.tokens, self.cost + other.cost)


@dataclass(frozen=True)
class Quote:
    """The most that a request's prompt can take, and what each token of its reply costs."""

    prompt_tokens: int = 0
    prompt_cost: float = 0
    output_price: float = 0


@dataclass(frozen=True, eq=False)
class Reservation:
    output: int  # How many tokens the reply may have.
    most: Spent
    held_in: list[Budget]
    cut_by: LimitReached | None  # The limit that leaves the reply less room than was asked for.


@dataclass(frozen=True)
class _Room:
    """How many tokens of a reply one limit allows."""

    tokens: float
    budget: Budget
    limit: str


class Budget:
    """What is left of calls, tokens, money and time.

    A subgraph's budget also draws on its `parent`. A run that another run's code has started draws on the budget
    that `find_outer` gives, for as long as it gives one, and keeps its own clock.
    """

    def __init__(
        self,
        limits: Limits,
        parent: Budget | None = None,
        spent: Spent | None = None,
        seconds: float = 0,
        find_outer: Callable[[], Budget | None] = lambda: None,
    ) -> None:
        self._parent = parent
        self._find_outer = find_outer
        above = parent or find_outer()
        self.limits = limits
        self.spent = spent or Spent()
        self._reservations: list[Reservation] = []
        self._clocks: list[Budget] = [self, *parent._clocks] if parent else [self]
        self._lock: threading.Lock = above._lock if above else threading.Lock()
        self._timers: set[asyncio.Timeout] = set()
        self._started = time.monotonic() - seconds
        self._stopped_at = self._started
        self._stops = 0

    @property
    def _chain(self) -> list[Budget]:
        above = self._parent or self._find_outer()
        return [self, *above._chain] if above else [self]

    @property
    def limits_cost(self) -> bool:
        return any(budget.limits.cost is not None for budget in self._chain)

    def draws_on(self, other: object) -> bool:
        return other in self._chain[1:]

    def reached(self, name: str, detail: str = "") -> LimitReached:
        fix = f"Raise limits.{name}, or resume with --limit {name}=N."
        return LimitReached(
            f"The limit on {name} ({getattr(self.limits, name):.12g}) was reached{detail}. {fix}", name, self
        )

    def has_room_for(self, quote: Quote, output: int) -> bool:
        return self._least_room(quote).tokens >= output

    async def reserve(self, quote: Quote, output: int, calls: int) -> Reservation:
        """Holds the most that a request could use, until it is settled. Raises LimitReached if that is not left.

        Near a limit, the reply is capped at what is left.
        """
        while True:
            with self._lock:
                self._require_calls(calls)
                room = self._least_room(quote)
                # Calls in flight nearly always use less than they hold, so see what they give back.
                if room.tokens >= output or not room.budget._reservations:
                    return self._hold(quote, output, calls, room)
            await asyncio.sleep(_LOOK_AGAIN)

    def count_call(self, quote: Quote) -> None:
        """Counts a call that is not ours to make, and whose reply cannot be capped."""
        with self._lock:
            self._require_calls(1)
            room = self._least_room(quote, counts_reservations=False)
            if room.tokens < 0:
                raise _out_of(room, quote)
            self._add(Spent(calls=1))

    def settle(self, reservation: Reservation | None, tokens: int, cost: float | None) -> None:
        with self._lock:
            self._add(Spent(tokens=tokens, cost=cost or 0))
            if reservation:
                for budget in reservation.held_in:
                    budget._reservations.remove(reservation)

    def _require_calls(self, calls: int) -> None:
        for budget in self._chain:
            if budget.spent.calls + calls > budget.limits.model_calls:
                raise budget.reached("model_calls")

    def _least_room(self, quote: Quote, *, counts_reservations: bool = True) -> _Room:
        rooms = []
        for budget in self._chain:
            taken = budget.spent
            if counts_reservations:
                taken = sum((each.most for each in budget._reservations), taken)
            rooms.append(_Room(budget.limits.tokens - taken.tokens - quote.prompt_tokens, budget, "tokens"))
            if budget.limits.cost is not None:
                left = budget.limits.cost - taken.cost - quote.prompt_cost
                rooms.append(_Room(_tokens_for(left, quote.output_price), budget, "cost"))
        return min(rooms, key=lambda room: room.tokens)

    def _hold(self, quote: Quote, wanted: int, calls: int, room: _Room) -> Reservation:
        if room.tokens < min(wanted, MIN_OUTPUT_TOKENS):
            raise _out_of(room, quote)
        output = int(min(wanted, room.tokens))
        most = Spent(tokens=quote.prompt_tokens + output, cost=quote.prompt_cost + output * quote.output_price)
        cut_by = room.budget.reached(room.limit, " in the middle of a reply") if output < wanted else None
        reservation = Reservation(output, most, self._chain, cut_by)
        self._add(Spent(calls=calls))
        for budget in reservation.held_in:
            budget._reservations.append(reservation)
        return reservation

    def _add(self, spent: Spent) -> None:
        for budget in self._chain:
            budget.spent += spent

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
        for budget in self._clocks:
            spent = budget.seconds
            now = time.monotonic()
            budget._stops += change
            budget._started = now - spent
            budget._stopped_at = now
            for timer in (timer for timer in budget._timers if not timer.expired()):
                deadline = asyncio.get_running_loop().time() + budget.limits.seconds - spent
                timer.reschedule(None if budget._stops else deadline)


def _tokens_for(money: float, price: float) -> float:
    if money < 0:
        return -1
    return money // price if price else math.inf


def _out_of(room: _Room, quote: Quote) -> LimitReached:
    spent = room.budget.spent
    if room.limit == "cost":
        detail = f": {spent.cost:.4g} is spent and the next prompt could cost {quote.prompt_cost:.4g}"
    else:
        detail = f": {spent.tokens} are spent and the next prompt could take {quote.prompt_tokens}"
    return room.budget.reached(room.limit, detail)
