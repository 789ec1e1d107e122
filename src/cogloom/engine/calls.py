"""The model and tool calls that one visit has in flight."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from cogloom.util.errors import Halt, NodeError, StoreError, first_error_in, most_pressing

T = TypeVar("T")


class Calls:
    """The calls of one visit. As a context manager, it keeps the visit from ending until they are all recorded."""

    def __init__(self, model_calls: int | None) -> None:
        self._declared = model_calls
        self._model_calls_left = model_calls
        self._tasks: set[asyncio.Future[Any]] = set()
        self._stops: list[BaseException] = []  # The pauses, limits and store errors that calls have raised.
        self.is_over = False
        self.loop = asyncio.get_running_loop()

    def count_model_call(self) -> None:
        if self._model_calls_left == 0:
            raise NodeError(f"It made more model calls than it declares. Raise @node(model_calls={self._declared}).")
        if self._model_calls_left is not None:
            self._model_calls_left -= 1

    async def run(self, call: Coroutine[Any, Any, T], on_abandon: Callable[[], None] | None = None) -> T:
        """Makes a call, and returns its result.

        If the caller is cancelled, the call goes on so that its outcome is recorded, and `on_abandon` is called.
        """
        if self.is_over:
            call.close()  # It is refused below, and Python would warn that it was never awaited.
        self._require_open()
        task = asyncio.create_task(call)
        self._track(task)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if on_abandon:
                on_abandon()
            raise

    def expect(self) -> asyncio.Future[None]:
        """Counts a call that other code is making as in flight, until that code completes the future."""
        self._require_open()
        ended: asyncio.Future[None] = self.loop.create_future()
        self._track(ended)
        return ended

    def _require_open(self) -> None:
        if self.is_over:
            raise NodeError("The visit that this context belongs to is over.")

    def _track(self, call: asyncio.Future[Any]) -> None:
        self._tasks.add(call)
        call.add_done_callback(self._on_call_ended)

    def _on_call_ended(self, task: asyncio.Future[Any]) -> None:
        self._tasks.discard(task)
        if task.cancelled():
            return
        error = task.exception()
        if isinstance(error, Halt | StoreError):
            self._stops.append(error)

    async def __aenter__(self) -> None:
        return None

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Waits for the calls in flight, or cancels them if the visit is cancelled. Then raises what stopped any."""
        self.is_over = True
        try:
            if self._tasks and not isinstance(error, asyncio.CancelledError):
                await asyncio.wait(self._tasks)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)
        if isinstance(error, asyncio.CancelledError):
            return
        # A node that swallowed a pause or a limit has a result that cannot be trusted.
        if self._stops and (error is None or isinstance(error, Halt | BaseExceptionGroup)):
            raise most_pressing(self._stops)
        if isinstance(error, BaseExceptionGroup):  # From a TaskGroup, whose own message says nothing.
            raise first_error_in(error) from error
