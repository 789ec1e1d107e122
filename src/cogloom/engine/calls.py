"""The model and tool calls that one visit has in flight."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from cogloom.util.errors import Halt, NodeError, StoreError, first_error_in, most_pressing

T = TypeVar("T")


class Calls:
    """However a node gathers its calls, those that have started end and are recorded before the visit does."""

    def __init__(self, model_calls: int | None) -> None:
        self._declared = model_calls
        self._left = model_calls
        self._tasks: set[asyncio.Future[Any]] = set()
        self._stops: list[BaseException] = []
        self.is_over = False
        self.loop = asyncio.get_running_loop()

    def count_model_call(self) -> None:
        if self._left == 0:
            raise NodeError(f"It made more model calls than it declares. Raise @node(model_calls={self._declared}).")
        if self._left is not None:
            self._left -= 1

    async def run(self, call: Coroutine[Any, Any, T], on_abandon: Callable[[], None] | None = None) -> T:
        """Makes a call, which goes on even if its caller stops waiting for it. Then `on_abandon` is told."""
        if self.is_over:
            call.close()
        self._require_open()
        task = asyncio.create_task(call)
        self._follow(task)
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
        self._follow(ended)
        return ended

    def _require_open(self) -> None:
        if self.is_over:
            raise NodeError("The visit that this context belongs to is over.")

    def _follow(self, call: asyncio.Future[Any]) -> None:
        self._tasks.add(call)
        call.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Future[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Halt | StoreError):
            self._stops.append(error)

    async def __aenter__(self) -> None:
        return None

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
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
        if isinstance(error, BaseExceptionGroup):
            raise first_error_in(error) from error
