"""Runs of one thread take turns. One that stopped, and goes on later, picks up what the others have changed."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextvars import ContextVar
from weakref import WeakValueDictionary

from cogloom.core.events import Event, RunFinished, RunResumed, RunStarted, VisitFinished
from cogloom.core.replay import Move
from cogloom.core.state import BUILT_IN_KEYS, Update, Values, defaults
from cogloom.engine.branches import Branches
from cogloom.spec.program import Program
from cogloom.stores.database import Database
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import NodeError

_queues: WeakValueDictionary[tuple[int, str, str], asyncio.Lock] = WeakValueDictionary()
enclosing_locks: ContextVar[tuple[ThreadLock, ...]] = ContextVar(
    "enclosing", default=()
)  # Of the runs that this is within.


class ThreadLock:
    """Within a process, runs go in the order that they came. With no room, it holds nothing."""

    def __init__(self, database: Database, room: str | None) -> None:
        self._name = (database.identity, room) if room else None
        self._lease = database.lease(f"thread {room}") if room else None
        self._queue: asyncio.Lock | None = None

    async def acquire(self) -> None:
        # A run that is started from within one of the same thread would wait for itself.
        if not self._name or not self._lease or any(o._queue and o._name == self._name for o in enclosing_locks.get()):
            return
        queue = _queues.setdefault((id(asyncio.get_running_loop()), *self._name), asyncio.Lock())
        await queue.acquire()
        self._queue = queue
        rest = 0.01
        try:
            while not await run_off_loop(self._lease.try_to_take):
                await asyncio.sleep(rest := min(rest * 1.5, 0.25))
        except BaseException:
            await self.release()
            raise

    async def release(self) -> None:
        queue = self._queue
        self._queue = None
        if queue and self._lease:
            try:
                await run_off_loop(self._lease.release)
            finally:
                queue.release()


class Conflict(NodeError):
    def __init__(self, node: str, key: str) -> None:
        super().__init__(
            f'"{key}" was changed by another run of the thread while this one was stopped, and the node "{node}" '
            "would overwrite that without having read it. Nothing was written. To overwrite it, resume the run again."
        )


def changed_by_other_runs(program: Program, events: Sequence[Event], stored: Values) -> Update:
    """The thread's keys that are no longer as this run left them."""
    own = [name for name, key in program.keys.items() if key.scope == "thread" and name not in BUILT_IN_KEYS]
    if not own:
        return {}
    assert isinstance(events[0], RunStarted)
    branches = Branches(program, defaults(program.keys) | events[0].values, program.start)
    for event in events:
        if isinstance(event, Move) and "/" not in event.scope:
            branches.apply(event)
    seen = branches.whole.values
    return {name: stored[name] for name in own if name in stored and stored[name] != seen.get(name)}


def unread_keys(events: Sequence[Event]) -> set[str]:
    """The keys that were picked up and not written since. Once a person has been told of a conflict, there are none."""
    keys: set[str] = set()
    for event in events:
        if isinstance(event, RunFinished) and event.conflict:
            keys = set()
        if isinstance(event, RunResumed):
            keys |= set(event.update)
        else:
            keys -= set(_written(event))
    return keys


def _written(event: Event) -> Update:
    return event.update if isinstance(event, VisitFinished | RunResumed) and "/" not in event.scope else {}
