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
from cogloom.util.errors import NodeError

_queues: WeakValueDictionary[tuple[int, str, str], asyncio.Lock] = WeakValueDictionary()
enclosing_locks: ContextVar[tuple[ThreadLock, ...]] = ContextVar(
    "enclosing", default=()
)  # Of the runs that this is within.


class ThreadLock:
    """Makes the runs of one thread take turns: by a queue within this process, and by a lease between processes.

    `room` is the thread's key in the store. A run with no thread gives None, and then the lock holds nothing.
    """

    def __init__(self, database: Database, room: str | None) -> None:
        self._database = database
        self._name = (database.identity, room) if room else None
        self._lease = database.lease(f"thread {room}") if room else None
        self._queue: asyncio.Lock | None = None

    async def acquire(self) -> None:
        if not self._name or not self._lease:
            return
        if any(outer._queue and outer._name == self._name for outer in enclosing_locks.get()):
            return  # This run was started from within one of the same thread, and would wait for it for ever.
        queue = _queues.setdefault((id(asyncio.get_running_loop()), *self._name), asyncio.Lock())
        await queue.acquire()
        self._queue = queue
        pause = 0.01
        try:
            while not await self._database.do_briefly(self._lease.try_to_take):
                pause = min(pause * 1.5, 0.25)
                await asyncio.sleep(pause)
        except BaseException:
            await self.release()
            raise

    async def release(self) -> None:
        queue = self._queue
        self._queue = None
        if queue and self._lease:
            try:
                await self._database.do_briefly(self._lease.release)
            finally:
                queue.release()


class Conflict(NodeError):
    def __init__(self, node: str, key: str) -> None:
        super().__init__(
            f'"{key}" was changed by another run of the thread while this one was stopped, and the node "{node}" '
            "would overwrite that without having read it. Nothing was written. To overwrite it, resume the run again."
        )


def changed_by_other_runs(program: Program, events: Sequence[Event], stored: Values) -> Update:
    """Returns those of a thread's `stored` values that are no longer as a run's events left them."""
    thread_keys = [name for name, key in program.keys.items() if key.scope == "thread" and name not in BUILT_IN_KEYS]
    if not thread_keys:
        return {}
    assert isinstance(events[0], RunStarted)
    branches = Branches(program, defaults(program.keys) | events[0].values, program.start)
    for event in events:
        if isinstance(event, Move) and not _is_in_subgraph(event):
            branches.apply(event)
    as_left = branches.whole.values
    return {name: stored[name] for name in thread_keys if name in stored and stored[name] != as_left.get(name)}


def unread_keys(events: Sequence[Event]) -> set[str]:
    """Returns the keys that a resume took over from other runs of the thread, and that no visit has written since."""
    keys: set[str] = set()
    for event in events:
        if isinstance(event, RunResumed):
            keys |= set(event.update)
        elif isinstance(event, VisitFinished) and not _is_in_subgraph(event):
            keys -= set(event.update)
        elif isinstance(event, RunFinished) and event.conflict:
            keys = set()  # A person has been told, so resuming again means that the keys may be overwritten.
    return keys


def _is_in_subgraph(event: Event) -> bool:
    return "/" in event.scope
