"""The set-up of a server's or a worker's process."""

import asyncio
import signal
from contextlib import suppress


def stop_signal() -> asyncio.Event:
    """Returns an event that SIGTERM or Ctrl-C sets.

    A second signal ends the process at once, and its work is then taken over.
    """
    stopping = asyncio.Event()
    loop = asyncio.get_running_loop()

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stopping.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    return stopping


def allow_many_files() -> None:
    """Raises the limit on open files, since each run has its locks and its connections open."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = min(hard, 65536) if hard > 0 else 10240
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
