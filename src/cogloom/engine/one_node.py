"""Lends a context to work that is part of no graph, so that its calls are retried, recorded and replayed as any are."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.run import Run
from cogloom.engine.options import Options
from cogloom.engine.run import run_until_stop, start_run
from cogloom.spec.loader import load_program
from cogloom.spec.source import Source
from cogloom.util.concurrency import set_during
from cogloom.util.errors import CogloomError, InputError

T = TypeVar("T")
_work: ContextVar[Callable[[InnerContext], Awaitable[None]]] = ContextVar("work")


async def _run_work(state: Any, ctx: InnerContext) -> None:
    await _work.get()(ctx)


class OneNodeGraph:
    """A graph whose only node does the work that `run` is given.

    Without `needs_model`, the model is loaded only when it is called.
    """

    def __init__(self, name: str, *, needs_model: bool = True) -> None:
        only = {"use": node(model_calls=1000 if needs_model else None)(_run_work), "next": "end"}
        self.program = load_program(Source({"name": name, "start": name, "nodes": {name: only}}))

    async def run(
        self, label: str, work: Callable[[InnerContext], Awaitable[T]], options: Options, runs: list[Run] | None = None
    ) -> T:
        """Runs `work(ctx)` as a run with the input `label`, and returns its result. The run is added to `runs`.

        Raises the work's own InputError, or OneNodeFailed if the run stopped before the work ended.
        """
        outcomes: list[T | InputError] = []

        async def keep_outcome(ctx: InnerContext) -> None:
            try:
                outcomes.append(await work(ctx))
            except InputError as error:  # The engine would make it a failed run, and the caller needs it as it is.
                outcomes.append(error)

        with set_during(_work, keep_outcome):
            run = await run_until_stop(await start_run(self.program, label, options))
        if runs is not None:
            runs.append(run)
        if not outcomes:
            raise OneNodeFailed(run.reason)
        outcome = outcomes[0]
        if isinstance(outcome, InputError):
            raise outcome
        return outcome


class OneNodeFailed(CogloomError):
    pass
