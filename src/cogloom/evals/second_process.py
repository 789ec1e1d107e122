"""Does a share of an eval's work in a fork of this process, so that a second core is used."""

import asyncio
import gc
import os
import pickle
import signal
import socket
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

from cogloom.util.concurrency import blocking
from cogloom.util.errors import CogloomError, InputError, SetupError, StoreError, describe

Work = Callable[[int], Awaitable[Any]]  # Does the piece of that number.
_HEAD = 8


def can_fork() -> bool:
    """Only Linux's own libraries are safe to use after one."""
    return hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) > 1


class SecondProcess:
    """The fork does its work inside `working()`. It ends when this process does, however that ends."""

    def __init__(self, work: Work, working: Callable[[], AbstractAsyncContextManager[None]]) -> None:
        self._socket, its = socket.socketpair()
        gc.freeze()  # So that neither process copies the other's memory by looking for garbage in it.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The other threads only wait.
            self._pid = os.fork()
        if not self._pid:
            try:
                self._socket.close()
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, signal.SIG_IGN)
                blocking(_serve(its, work, working))
            finally:
                os._exit(0)
        its.close()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Work]:
        """On the way out it waits until the fork has stored all that it did."""
        reader, writer = await asyncio.open_connection(sock=self._socket)
        waiting: dict[int, asyncio.Future[Any]] = {}

        async def listen() -> BaseException | None:
            failure = None
            async for number, result, error in _messages(reader):
                if number is None:
                    failure = error
                    break
                if not (future := waiting.pop(number)).done():
                    future.set_exception(error) if error else future.set_result(result)
            else:
                failure = CogloomError("The eval's second process died. Go on with --resume last.")
            for future in (future for future in waiting.values() if not future.done()):
                future.set_exception(failure or CogloomError("The eval was stopped."))
            return failure

        async def work(number: int) -> Any:
            if listening.done():
                raise listening.result() or CogloomError("The eval was stopped.")
            waiting[number] = asyncio.get_running_loop().create_future()
            _send(writer, number)
            return await waiting[number]

        listening = asyncio.create_task(listen())
        try:
            yield work
        finally:
            with suppress(OSError):
                writer.write_eof()
            failure = await listening
            writer.close()
            os.waitpid(self._pid, 0)
        if failure:
            raise failure


async def _serve(own: socket.socket, work: Work, working: Callable[[], AbstractAsyncContextManager[None]]) -> None:
    reader, writer = await asyncio.open_connection(sock=own)
    tasks, failure = set[asyncio.Task[None]](), None

    async def do(number: int) -> None:
        try:
            _send(writer, (number, await work(number), None))
        except Exception as error:
            _send(writer, (number, None, _plain(error)))

    try:
        async with working():
            async for number in _messages(reader):
                tasks.add(task := asyncio.create_task(do(number)))
                task.add_done_callback(tasks.discard)
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    except Exception as error:
        failure = _plain(error)
    _send(writer, (None, None, failure))
    writer.close()
    await writer.wait_closed()


def _plain(error: Exception) -> CogloomError:
    """One that can be pickled."""
    kind = next((kind for kind in (SetupError, StoreError, InputError) if isinstance(error, kind)), CogloomError)
    return kind(describe(error))


def _send(writer: asyncio.StreamWriter, message: Any) -> None:
    data = pickle.dumps(message)
    writer.write(len(data).to_bytes(_HEAD) + data)


async def _messages(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            yield pickle.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(_HEAD))))
