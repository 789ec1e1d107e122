"""Work for later, kept in SQL so that it outlives the process."""

import asyncio
import contextvars
import json
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import delete, select, update

from cogloom.agents.state import AgentState, CallOutcome
from cogloom.core.action import current_user
from cogloom.core.items import checked_name
from cogloom.stores.database import insert_or_keep
from cogloom.stores.memories import StoredRow
from cogloom.stores.tables import tasks
from cogloom.util.concurrency import set_during
from cogloom.util.errors import InputError, StoreError, suggest
from cogloom.util.values import to_json

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 10
_TASK_SECONDS = 3600
_AT_ONCE = 8
_CUT_OFF = "It was cut off, and may have taken effect. To run it again, update it with `after=0`."
_SAME: Any = object()
_doing: contextvars.ContextVar[str | None] = contextvars.ContextVar("task", default=None)


@dataclass(frozen=True)
class Task:
    id: str
    worker: str
    data: Any
    due: float | None  # Seconds since 1970.
    every: float | None
    runs: int
    result: Any
    error: str | None

    @property
    def status(self) -> Literal["pending", "done", "failed"]:
        if self.due is not None:
            return "pending"
        return "failed" if self.error else "done"


class Tasks:
    def __init__(self, state: AgentState) -> None:
        self._state = state
        self._own_workers: dict[str, Callable[..., Any]] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._watching: asyncio.Task[None] | None = None

    @property
    def _workers(self) -> dict[str, Callable[..., Any]]:
        of_plugins = {name: worker for plugin in self._state.plugins for name, worker in plugin.workers.items()}
        return of_plugins | self._own_workers

    def register(self, name: str, worker: Callable[..., Any]) -> None:
        """Has `worker(task, agent)` do each task that names it."""
        self._own_workers[checked_name("name of a worker", name)] = worker

    def add(
        self,
        worker: str,
        data: Any = None,
        *,
        after: float | datetime = 0,
        every: float | None = None,
        id: str | None = None,
        idempotent: bool = False,
    ) -> Task:
        """Adds a task for a worker, and returns it.

        A task whose id is there already keeps its place in time, so this can be called at each start. One that is cut
        off, as by a crash, runs again only if it is `idempotent`.
        """
        if worker not in self._workers:
            fix = suggest(worker, self._workers, "Register it, or give the agent its plugin.")
            raise InputError(f'There is no worker "{worker}". {fix}')
        id = secrets.token_hex(6) if id is None else checked_name("id of a task", id)
        given = {"worker": worker, "idempotent": bool(idempotent), **self._columns(data=data, every=every)}
        new = {"owner": current_user.get(), "runs": 0, "result": "null", **self._columns(after=after)}
        with self._state.database.writing() as connection:
            adding = insert_or_keep(connection, tasks, tuple(given))
            connection.execute(adding, {"agent": self._state.name, "id": id, **given, **new})
            if every is not None:  # It may have been set to recur more slowly.
                late = tasks.c.due.is_(None) | (tasks.c.due > max(new["due"], time.time() + every))
                connection.execute(
                    update(tasks).filter_by(agent=self._state.name, id=id).where(late).values(due=new["due"])
                )
        return self.get(id)

    def update(
        self, id: str, *, data: Any = _SAME, after: float | datetime = _SAME, every: float | None = _SAME
    ) -> Task:
        """Changes a task, and returns it. `after` also makes a task that has ended run again."""
        changes = self._columns(data=data, after=after, every=every)
        if changes:
            self._change(id, changes)
        return self.get(id)

    def delete(self, id: str) -> None:
        with self._state.database.writing() as connection:
            connection.execute(delete(tasks).filter_by(agent=self._state.name, id=id))

    def get(self, id: str) -> Task:
        rows = self._rows(tasks.c.id == id)
        if not rows:
            raise InputError(f'The agent "{self._state.name}" has no task "{id}".')
        return _task_of(rows[0])

    def list(self) -> tuple[Task, ...]:
        return tuple(map(_task_of, self._rows()))

    def _columns(self, *, data: Any = _SAME, after: Any = _SAME, every: Any = _SAME) -> dict[str, Any]:
        """Checks the arguments that are given, and returns the columns that they set."""
        columns: dict[str, Any] = {}
        if data is not _SAME:
            columns["data"] = self._state.storable(data, "The task's data")
        if isinstance(after, datetime):
            columns["due"] = after.timestamp()
        elif after is not _SAME:
            columns["due"] = time.time() + _checked_seconds("after", after, 0)
        if every is None:
            columns["every"] = None
        elif every is not _SAME:
            columns["every"] = _checked_seconds("every", every, 0.01)
        return columns

    def _rows(self, *conditions: Any) -> tuple[StoredRow, ...]:
        query = select(tasks).filter_by(agent=self._state.name).where(*conditions).order_by(tasks.c.due, tasks.c.id)
        with self._state.database.reading() as connection:
            return tuple(connection.execute(query))

    def _change(self, id: str, values: dict[str, Any], **unless_changed: Any) -> None:
        with self._state.database.writing() as connection:
            connection.execute(update(tasks).filter_by(agent=self._state.name, id=id, **unless_changed).values(values))

    def _begin(self) -> None:
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch(), context=contextvars.Context())

    async def _end(self) -> None:
        """Stops starting tasks, and gives those that are running a grace to end.

        A task that outlasts the grace goes on and keeps its lease, since a blocking one cannot be stopped.
        """
        if self._watching:
            watching = self._watching
            self._watching = None
            watching.cancel()
        others = [task for id, task in self._running.items() if id != _doing.get() and not task.done()]
        if others:
            await asyncio.wait(others, timeout=_GRACE_SECONDS)

    async def _watch(self) -> None:
        while True:
            with suppress(StoreError, InputError):  # The store may come back, and the agent be enabled again.
                self._start_due_tasks()
            await asyncio.sleep(_POLL_SECONDS)

    def _start_due_tasks(self) -> None:
        workers = self._workers
        if not workers:
            return
        for row in self._rows(tasks.c.due <= time.time(), tasks.c.worker.in_(workers)):
            if row.id not in self._running and len(self._running) < _AT_ONCE:
                self._state.admit()
                self._running[row.id] = asyncio.create_task(self._run_under_lease(row.id))

    async def _run_under_lease(self, id: str) -> None:
        lease = self._state.database.lease(f"task {self._state.name}\n{id}")
        try:
            with suppress(StoreError):
                if lease.try_to_take():
                    await self._run_if_still_due(id)
        finally:
            lease.release()
            del self._running[id]

    async def _run_if_still_due(self, id: str) -> None:
        # Read again under the lease, since another process may just have done it.
        rows = self._rows(tasks.c.id == id, tasks.c.due <= time.time())
        if not rows:
            return
        row = rows[0]
        with set_during(current_user, row.owner), set_during(_doing, id):
            await self._run_task(_task_of(row), is_in_doubt=row.is_begun and not row.idempotent)

    async def _run_task(self, task: Task, *, is_in_doubt: bool) -> None:
        state = self._state
        worker = self._workers.get(task.worker)
        if worker is None:
            return
        if is_in_doubt:
            state.record_failure(f"task {task.id}", _CUT_OFF)
            outcome = CallOutcome(error=_CUT_OFF)
        else:
            self._change(task.id, {"is_begun": True})
            outcome = await state.call_guarded(f"task {task.id}", worker, task, state.agent, seconds=_TASK_SECONDS)
        stored = json.dumps(state.secrets.scrub(_as_data(outcome.result)))
        self._change(task.id, {"runs": tasks.c.runs + 1, "result": stored, "error": outcome.error})

        rows = self._rows(tasks.c.id == task.id)  # It may have been changed or deleted while it ran.
        if rows:
            self._change(task.id, {"due": _next_due(task.due, rows[0].every), "is_begun": False}, due=task.due)
        self._change(task.id, {"is_begun": False})  # If it was given another time while it ran.


def _next_due(last_due: float | None, every: float | None) -> float | None:
    """Returns when a task runs next, or None if it does not recur. Beats that were missed are not made up for."""
    if not every:
        return None
    on_the_beat = (last_due or 0) + every
    if on_the_beat > time.time():
        return on_the_beat
    return time.time() + every


def _as_data(result: Any) -> Any:
    try:
        return to_json(result, str)
    except (ValueError, RecursionError):
        return None


def _checked_seconds(name: str, value: Any, least: float) -> float:
    if not isinstance(value, int | float) or not least <= value < 1e10:
        raise InputError(f"A task's `{name}` is a number of seconds, at least {least}, not {value!r}.")
    return value


def _task_of(row: StoredRow) -> Task:
    return Task(
        row.id, row.worker, json.loads(row.data), row.due, row.every, row.runs, json.loads(row.result), row.error
    )
