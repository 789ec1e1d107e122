"""Writes runs to the record from a thread, for a program that must never wait for the store or fail with it."""

import logging
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cogloom.core.events import Event, RunFinished, RunStarted
from cogloom.stores import connect
from cogloom.stores.blobs import Packer
from cogloom.stores.database import patience
from cogloom.stores.leases import Lease
from cogloom.stores.record import Record
from cogloom.util.errors import StoreError, describe

MakeEvent = Callable[[], Event]  # It is called in the writing thread.
_GATHER_SECONDS = 0.2
_PATIENCE_SECONDS = 10  # For a shared database that has gone away.
_LONGEST_CATCH_UP = 60  # Seconds.
_MOST_EVENTS = 100_000  # That wait in memory.
_log = logging.getLogger("cogloom")
_writing = threading.Lock()  # A fork waits for it, since the child would inherit whatever locks a write holds.


@dataclass(eq=False)
class BackloggedRun:
    """A run whose events are written later. Nothing that an event holds may change once it is added."""

    run_id: str
    tool_context: dict[str, Any]
    folder: Path = field(default_factory=connect.home)
    is_lost: bool = False
    _start: RunStarted | None = None  # Once it is stored.
    _length: int = 0
    _lease: Lease | None = None
    _packer: Packer = field(default_factory=Packer)

    def add(self, make_event: MakeEvent) -> None:
        """Queues an event, and returns at once."""
        _backlog.add(self, make_event)

    def give_up(self, reason: str) -> None:
        """Stops recording the run, since its record must not go on with a gap in it, and says so in the log."""
        if not self.is_lost:
            self.is_lost = True
            _log.warning("The run %s is not recorded in full, and its app is not affected. %s", self.run_id, reason)

    def write(self, makers: list[MakeEvent]) -> None:
        """Stores the run's next events. It holds a lease for as long as the record shows the run as going on."""
        record = Record(connect.open_database(self.folder))
        events = [make().model_copy(update={"seq": seq}) for seq, make in enumerate(makers, self._length + 1)]
        has_ended = isinstance(events[-1], RunFinished)
        if self._start is None:
            assert isinstance(events[0], RunStarted)
            self._start = events[0]
        if not has_ended and self._lease is None:
            self._lease = record.lease(self.run_id)
            self._lease.take()
        record.add_together(self._start, events, self._packer, self.tool_context)
        self._length += len(events)
        if has_ended:
            self.release()

    def release(self) -> None:
        if self._lease:
            self._lease.release()
            self._lease = None


class _Backlog:
    """Its thread lives only while there is something to write. It is no daemon, so Python waits for it at exit."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Starts afresh. A forked process does so, since what was queued is its parent's to write."""
        self._lock = threading.Lock()
        self._queued: dict[BackloggedRun, list[MakeEvent]] = {}
        self._count = 0
        self._written = threading.Event()  # It is set when what is now queued has been written.
        self._last_written: threading.Event | None = None  # The same, for the latest event, wherever that is.
        self._hurry = threading.Event()
        self._writer: threading.Thread | None = None

    def add(self, run: BackloggedRun, make_event: MakeEvent) -> None:
        if run.is_lost:
            return
        if self._count >= _MOST_EVENTS:
            run.give_up("The store does not keep up.")
        with self._lock:
            self._queued.setdefault(run, []).append(make_event)
            self._count += 1
            self._last_written = self._written
            if self._writer:
                return
            writer = threading.Thread(target=self._write_until_empty, name="cogloom-backlog", daemon=False)
            self._writer = writer
        try:
            writer.start()
        except RuntimeError:  # Python is shutting down.
            self._write_here()
        else:
            if not threading.main_thread().is_alive():  # Python may be past the point where it waits for threads.
                self.catch_up()

    def catch_up(self) -> None:
        """Waits until what has been added is written, so that a process can read its own runs."""
        written = self._last_written
        if written and not written.is_set() and threading.current_thread() is not self._writer:
            self._hurry.set()
            written.wait(_LONGEST_CATCH_UP)

    def _write_here(self) -> None:
        self._writer = threading.current_thread()
        self._hurry.set()
        self._write_until_empty()

    def _write_until_empty(self) -> None:
        patience.set(_PATIENCE_SECONDS)
        while True:
            self._hurry.wait(_GATHER_SECONDS)
            with self._lock:
                self._hurry.clear()
                queued = self._queued
                written = self._written
                self._queued = {}
                self._count = 0
                self._written = threading.Event()
            with _writing:
                _write_runs(queued)
            written.set()
            with self._lock:
                if not self._queued:
                    self._writer = None
                    return


def _write_runs(queued: dict[BackloggedRun, list[MakeEvent]]) -> None:
    """Writes each run's events. A store that has failed is not tried for each run, since a try can take long."""
    failures: dict[Path, str] = {}
    for run, makers in queued.items():
        if run.folder in failures:
            run.give_up(failures[run.folder])
        try:
            if not run.is_lost:
                run.write(makers)
        except StoreError as error:
            failures[run.folder] = str(error)
            run.give_up(str(error))
        except Exception as error:
            run.give_up(describe(error))
        if run.is_lost:
            run.release()


_backlog = _Backlog()
connect.before_opening.append(_backlog.catch_up)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_writing.acquire, after_in_parent=_writing.release, after_in_child=_writing.release)
    os.register_at_fork(after_in_child=_backlog.reset)
