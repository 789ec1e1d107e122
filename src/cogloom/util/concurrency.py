"""Crossings between blocking and async code, and bounded parallel work."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, cast

from cogloom.util.errors import CogloomError, Waiting, most_pressing

T = TypeVar("T")
R = TypeVar("R")
_Job = Callable[[], None]
_IDLE_SECONDS = 0.2
_idle: list[SimpleQueue[_Job]] = []
loop_is_held: ContextVar[bool] = ContextVar("loop_is_held", default=False)  # See `holding_the_loop`.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class _ThreadEach(ThreadPoolExecutor):
    """Gives each job a new thread, so that work which has hung, as in another library's nodes, cannot use up a pool."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return _spawn(fn, *args, **kwargs)


@cache
def _shared_loop(process: int) -> asyncio.AbstractEventLoop:
    """Returns the one loop that all blocking calls of a process share, so that they reuse their HTTP connections."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(_ThreadEach())

    def run() -> None:
        while True:  # One of these in a task stops the loop before it reaches whoever waits for that task.
            with suppress(KeyboardInterrupt, SystemExit):
                loop.run_forever()

    threading.Thread(target=run, name="cogloom", daemon=True).start()
    return loop


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def is_on_shared_loop() -> bool:
    return threading.current_thread().name == "cogloom"


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` to its end, from a script or a notebook. Ctrl-C cancels it and lets it tidy up."""
    loop = _shared_loop(os.getpid())
    if running_loop() is loop:
        return _spawn(lambda: asyncio.run(work)).result()  # Waiting on our own loop would never end.
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), loop)
    try:
        while not future.done():  # On Windows, Ctrl-C cannot interrupt a wait that has no timeout.
            wait([future], 0.2)
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(10)
        raise


def holding_the_loop(work: Coroutine[Any, Any, T]) -> T:
    """Runs our own async work for blocking code that was called on the loop's thread, and so cannot wait for the loop.

    Inside, what would go to another thread is done in place. Any other wait raises RuntimeError.
    """
    with set_during(loop_is_held, True):
        try:
            work.send(None)
            while True:
                work.throw(RuntimeError("it would wait for the event loop, which a blocking call holds"))
        except StopIteration as end:
            return cast(T, end.value)


def wait_on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Runs our own async work on a loop, for blocking code on any thread, that loop's included."""
    if running_loop() is loop:
        return holding_the_loop(work)
    return asyncio.run_coroutine_threadsafe(work, loop).result()


async def work_on_loop(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    """Runs our own async work on a loop, for async code on that loop or on another."""
    if running_loop() is loop:
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))


async def on_shared_loop(work: Coroutine[Any, Any, T]) -> T:
    """Runs `work` on the shared loop. A server needs that, since its own must stay free while runs wait for a store."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _shared_loop(os.getpid())))


def _spawn(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
    # A daemon thread each: a pool would cap parallel steps, and a hung tool would keep the process alive.
    future, job = _prepare_job(partial(function, *args, **kwargs))
    threading.Thread(target=job, daemon=True).start()
    return future


def _prepare_job(function: Callable[[], T]) -> tuple[Future[T], _Job]:
    """Returns a future, and a job that fills it by calling `function` in the present context."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function())
        except (SystemExit, StopIteration) as error:
            future.set_exception(RuntimeError(f"it raised {error!r}"))
        except BaseException as error:
            future.set_exception(error)

    return future, partial(contextvars.copy_context().run, work)


def on_a_reused_thread(function: Callable[[], T]) -> Future[T]:
    """Starts a function on an idle thread if there is one, since a new thread can cost more than a whole visit.

    Do not use it for users' code, which may leave state on its thread.
    """
    future, job = _prepare_job(function)
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue[_Job]()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put(job)
    return future


def _serve(inbox: SimpleQueue[_Job]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
            _idle.append(inbox)
        except Empty:
            with suppress(ValueError):  # The inbox has just been taken for another job.
                _idle.remove(inbox)
                return


def within_seconds(seconds: float, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Calls a function that has no timeout of its own. After `seconds`, raises TimeoutError and leaves it running."""
    return _spawn(function, *args, **kwargs).result(seconds)


async def run_off_loop(function: Callable[..., T], /, *args: Any) -> T:
    """Runs our own blocking work off the caller's loop. If the caller is cancelled, the work has a moment to end."""
    if is_on_shared_loop() or loop_is_held.get():
        return function(*args)
    work = asyncio.wrap_future(on_a_reused_thread(partial(function, *args)))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.wait([work], timeout=2)
        work.cancel()
        raise


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a user's function, async or not, without blocking the loop."""
    if inspect.iscoroutinefunction(function) or loop_is_held.get():
        result = function(*args, **kwargs)
    else:
        result = await asyncio.wrap_future(_spawn(function, *args, **kwargs))
    try:
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:
        raise RuntimeError(f"it raised {error!r}") from error


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[None]:
    """Cancels the work inside after `seconds`, and raises a CogloomError that says so.

    A TimeoutError would be unclear, since the work may also raise one for reasons of its own.
    """
    try:
        async with asyncio.timeout(seconds) as timer:
            yield
    except Exception as error:
        if timer.expired():
            raise CogloomError(f"It took longer than {seconds:g} s.") from error
        raise


async def in_parallel(work: Callable[[T], Awaitable[R]], items: Sequence[T], width: int) -> list[R]:
    """Does `work` on each item, at most `width` at a time, and returns the results in the items' order.

    After an error nothing more starts. After a pause the other items still do.
    """
    results: dict[int, R] = {}
    errors: list[BaseException] = []
    queue = iter(enumerate(items))

    async def worker() -> None:
        for index, item in queue:
            if errors and not isinstance(most_pressing(errors), Waiting):
                return
            try:
                results[index] = await work(item)
            except asyncio.CancelledError:
                raise
            except BaseException as error:
                errors.append(error)

    async with asyncio.TaskGroup() as group:
        for _ in range(min(width, len(items))):
            group.create_task(worker())
    if errors:
        raise most_pressing(errors)
    return [results[index] for index in range(len(items))]


@contextmanager
def set_during(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Gives a context variable a value for the length of a `with` block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
