"""The graphs that a server or a worker was started with, and the set-up of its process."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cogloom.core.errors import InputError
from cogloom.graphs.loading import load_file
from cogloom.graphs.program import Program


def programs_in(files: Sequence[Path]) -> dict[str, Program]:
    found: dict[str, Program] = {}
    for file in dict.fromkeys(files):
        if (program := load_file(file)).name in found:
            raise InputError(f'Two graphs are called "{program.name}". Give {file} another `name`.')
        found[program.name] = program
    return found


def stop_signal() -> asyncio.Event:
    """Set by SIGTERM or Ctrl-C. A second one ends the process at once, and its work is then taken over."""
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stopping.set)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    return stopping


def allow_many_files() -> None:
    """Each run has its locks and its connections open."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536) if hard > 0 else 10240), hard))
