"""Writes a run's events to the record, in order, and then tells the listeners."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

from cogloom.core.events import Event, RunStarted, Streamed, VisitStarted
from cogloom.core.state import Update
from cogloom.stores.record import Record
from cogloom.util.concurrency import is_on_shared_loop, loop_is_held, on_a_reused_thread

Listener = Callable[[Event], None]


class Writer:
    """Stores one run's events.

    On Cogloom's own event loop, each is stored at once. A caller's loop must stay free, so there events are queued,
    and a thread stores them in batches.
    """

    def __init__(self, record: Record, start: RunStarted, listeners: Sequence[Listener]) -> None:
        self._record = record
        self._start = start
        self._listeners = listeners
        self._unsaved: list[tuple[Event, Update]] = []
        self._saving: asyncio.Task[None] | None = None
        self._in_flight: Future[None] | None = None
        self._untold: list[Event] = []  # Those of the batches that have gone to be saved.
        self._failure: Exception | None = None

    def add(self, event: Event, for_thread: Update) -> None:
        """Stores or queues an event, with what the run's thread is to keep in the same commit."""
        if self._failure:  # The record must not go on with a gap in it.
            return
        if is_on_shared_loop() and not self._unsaved:
            self._save([(event, for_thread)])
            self.tell(event)
            return
        self._unsaved.append((event, for_thread))
        # `run_visit` begins to save the start of one of our own visits, so that it can share a commit.
        can_wait = isinstance(event, VisitStarted) and not event.foreign and not for_thread
        if not can_wait:
            self.begin_saving()

    def begin_saving(self) -> None:
        """Starts a task that stores the queued events, unless one is at work.

        The task runs when the caller next waits. So a node that never waits has its start and its end in one commit.
        """
        is_saving = self._saving is not None and not self._saving.cancelled()
        if self._unsaved and not is_saving and not self._failure:
            self._saving = asyncio.create_task(self._save_all())

    async def saved(self) -> None:
        """Returns once all that was added is in the record. Raises StoreError if that cannot be."""
        if loop_is_held.get():  # Blocking code holds the event loop, so no task could run.
            self._save_in_place()
        else:
            self.begin_saving()
            if self._saving:
                await asyncio.shield(self._saving)
        if self._failure:
            raise self._failure

    def tell(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    async def _save_all(self) -> None:
        """Stores batches on a thread until the queue is empty. A failure is kept for `saved` to raise."""
        try:
            while self._unsaved and not self._failure:
                batch = self._take_batch()
                if not all(isinstance(event, Streamed) for event, _ in batch):
                    self._in_flight = on_a_reused_thread(partial(self._save, batch))
                    await asyncio.wrap_future(self._in_flight)
                self._tell_all()
        except Exception as error:
            self._failure = error
        finally:
            self._saving = None

    def _save_in_place(self) -> None:
        """Stores the queue on this thread, after any batch that another thread is storing."""
        if self._failure:
            return
        try:
            if self._in_flight:
                self._in_flight.result()
            self._save(self._take_batch())
            self._tell_all()
        except Exception as error:
            self._failure = error

    def _take_batch(self) -> list[tuple[Event, Update]]:
        batch = self._unsaved
        self._unsaved = []
        self._untold += [event for event, _ in batch]
        return batch

    def _tell_all(self) -> None:
        events = self._untold
        self._untold = []
        for event in events:
            self.tell(event)

    def _save(self, batch: list[tuple[Event, Update]]) -> None:
        # Streamed events are only for the listeners.
        stored = [(event, for_thread) for event, for_thread in batch if not isinstance(event, Streamed)]
        if stored:
            self._record.append(self._start, stored)
