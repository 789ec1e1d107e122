"""Keeps two processes off one run, eval, agent or task."""

from abc import ABC, abstractmethod
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

from filelock import FileLock, Timeout

from cogloom.util.errors import InputError, StoreError
from cogloom.util.values import digest

# Long enough to outlast someone who is only looking at whether the lease is held.
_PATIENCE_SECONDS = 0.2


class LeaseLost(StoreError):
    """Another process has taken the work over."""


class Lease(ABC):
    name: str

    @abstractmethod
    def try_to_take(self, seconds: float = 0) -> bool: ...

    def take(self) -> None:
        if not self.try_to_take(_PATIENCE_SECONDS):
            raise InputError(f'The run "{self.name}" is being run by another process. Let it end, or stop it.', "busy")

    @abstractmethod
    def release(self) -> None: ...

    @property
    @abstractmethod
    def is_held(self) -> bool: ...


# The leases that the work in hand depends on. A shared database refuses its writes once one has passed to another.
fences: ContextVar[tuple[Lease, ...]] = ContextVar("fences", default=())


class FileLease(Lease):
    """A lease that is a file lock. The system frees one when its holder dies, so none goes stale."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._path = folder / "leases" / digest(name)
        self._lock = FileLock(self._path, thread_local=False)

    def try_to_take(self, seconds: float = 0) -> bool:
        try:
            if not self._lock.is_locked:
                self._lock.acquire(timeout=seconds, poll_interval=0.01)
        except Timeout:
            return False
        except OSError as error:
            raise StoreError(f"{self._path} cannot be locked: {error}. Check the disk and its permissions.") from error
        return True

    def release(self) -> None:
        if self._lock.is_locked:
            with suppress(OSError):  # While it is held, so that nobody locks a file that is about to go.
                self._path.unlink()
            self._lock.release()

    @property
    def is_held(self) -> bool:
        if self._lock.is_locked or not self._path.exists():
            return self._lock.is_locked
        is_free = self.try_to_take()
        self.release()
        return not is_free
