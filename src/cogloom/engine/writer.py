"""Writes a run's events to the record, in order, and then tells the listeners."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

from cogloom.core.events import Event, RunStarted, Streamed, VisitFinished, VisitStarted
from cogloom.core.state import Update
from cogloom.stores.blobs import Packer
from cogloom.stores.database import WouldWait
from cogloom.stores.record import Record
from cogloom.util.concurrency import is_on_shared_loop, loop_is_held, on_a_reused_thread

Listener = Callable[[Event], None]
_Batch = list[tuple[Event, Update]]


class Writer:
    """Stores one run's events.

    An event is stored at once, unless that would make a caller's event loop wait. Then it is queued with those that
    follow it, and a thread stores them in batches.
    """

    def __init__(self, record: Record, start: RunStarted, listeners: Sequence[Listener]) -> None:
        self._record = record
        self._start = start
        self._listeners = listeners
        self._packer = Packer()
        self._unsaved: _Batch = []
        self._saving: asyncio.Task[None] | None = None
        self._in_flight: Future[None] | None = None
        self._untold: list[Event] = []  # Those of the batches that have gone to be saved.
        self._failure: Exception | None = None

    def add(self, event: Event, for_thread: Update) -> None:
        """Stores or queues an event, with what the run's thread is to keep in the same commit."""
        if self._failure:  # The record must not go on with a gap in it.
            return
        self._unsaved.append((event, for_thread))
        # The walk has these saved before any node runs, so one visit's end and the next one's start share a commit.
        is_between_visits = isinstance(event, VisitStarted | VisitFinished) and not event.foreign
        if not is_between_visits:
            self._begin_saving()

    async def saved(self) -> None:
        """Returns once all that was added is in the record. Raises StoreError if that cannot be."""
        if loop_is_held.get():  # Blocking code holds the event loop, so no task could run.
            self._save_while_loop_is_held()
        else:
            self._begin_saving()
            if self._saving:
                await asyncio.shield(self._saving)
        if self._failure:
            raise self._failure

    def tell(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    def _begin_saving(self) -> None:
        """Stores the queue, or starts a task that does, unless one is at work. A failure is kept for `saved`."""
        is_saving = self._saving is not None and not self._saving.cancelled()
        if is_saving or self._failure or not self._unsaved:
            return
        try:
            self._save_without_waiting()
            self._take_batch()
            self._tell_all()
        except WouldWait:
            self._saving = asyncio.create_task(self._save_all())
        except Exception as error:
            self._failure = error

    def _save_without_waiting(self) -> None:
        """Stores the queue on this thread, and leaves it queued. Raises WouldWait if another thread has to do it."""
        if self._in_flight and not self._in_flight.done():
            raise WouldWait
        stored = _without_streamed(self._unsaved)
        if not stored:
            return
        append = partial(self._record.append, self._start, stored, self._packer)
        if is_on_shared_loop():  # That loop is ours, and may wait.
            append()
        else:
            self._record.database.do_at_once(append, stored)

    async def _save_all(self) -> None:
        """Stores batches on a thread until the queue is empty."""
        try:
            while self._unsaved and not self._failure:
                stored = _without_streamed(self._take_batch())
                if stored:
                    self._in_flight = on_a_reused_thread(
                        partial(self._record.append, self._start, stored, self._packer)
                    )
                    await asyncio.wrap_future(self._in_flight)
                self._tell_all()
        except Exception as error:
            self._failure = error
        finally:
            self._saving = None

    def _save_while_loop_is_held(self) -> None:
        """Stores the queue on this thread, after any batch that another thread is storing."""
        if self._failure:
            return
        try:
            if self._in_flight:
                self._in_flight.result()
            stored = _without_streamed(self._take_batch())
            if stored:
                self._record.append(self._start, stored, self._packer)
            self._tell_all()
        except Exception as error:
            self._failure = error

    def _take_batch(self) -> _Batch:
        batch = self._unsaved
        self._unsaved = []
        self._untold += [event for event, _ in batch]
        return batch

    def _tell_all(self) -> None:
        while self._untold:  # A listener may add events, which are told after these.
            self.tell(self._untold.pop(0))


def _without_streamed(batch: _Batch) -> _Batch:
    """Returns the events to store. Streamed ones are only for the listeners."""
    return [(event, for_thread) for event, for_thread in batch if not isinstance(event, Streamed)]
