"""`Graph`, `load` and `load_run`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from cogloom.core.approvals import ResumeInput
from cogloom.core.attachments import Attachment
from cogloom.engine.hook import REGISTRY
from cogloom.engine.options import Options
from cogloom.models.factory import override
from cogloom.spec.loader import load_file, load_program, variant_of
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.worst_case import WorstCase, worst_case
from cogloom.util.concurrency import run_blocking, run_off_loop
from cogloom.util.signatures import require_known

if TYPE_CHECKING:
    from langgraph.graph.state import CompiledStateGraph

    from cogloom.core.events import Event
    from cogloom.core.run import Run

Input = str | Mapping[str, Any]
_loaded: set[str] = set()


class ThreadArguments(TypedDict, total=False):
    model: Any
    tool_context: Mapping[str, Any] | None
    user: str | None
    thread: str | None
    world: str | None
    tags: Mapping[str, str] | None
    unattended: bool


class RunArguments(ThreadArguments, total=False):
    run_id: str | None
    attachments: Sequence[Attachment]


class ResumeArguments(TypedDict, total=False):
    answer: str | Mapping[str, str] | None
    give_up: bool | Sequence[str]
    approve: Sequence[str]
    reject: Sequence[str] | Mapping[str, str]
    edit: Mapping[str, Any]
    limits: Mapping[str, float]
    unattended: bool
    model: Any
    tool_context: Mapping[str, Any] | None
    user: str | None


class ForkArguments(TypedDict, total=False):
    route: str | None
    values: Mapping[str, Any]
    live_tools: Sequence[str]
    model: Any
    tool_context: Mapping[str, Any] | None
    unattended: bool


class Graph:
    """A checked graph. The arguments are the keys of a graph file, and `use` may also be the object itself."""

    def __init__(
        self,
        *,
        start: str | Sequence[str],
        nodes: Mapping[str, Mapping[str, Any]],
        name: str | None = None,
        description: str | None = None,
        instructions: str | Mapping[str, Any] | None = None,
        character: str | Path | Mapping[str, Any] | None = None,
        plugins: Sequence[Any] | None = None,
        models: Mapping[str, Any] | None = None,
        tools: Mapping[str, Any] | None = None,
        limits: Mapping[str, float] | None = None,
        state: Mapping[str, Any] | None = None,
        inputs: Sequence[str] | None = None,
        output: str | None = None,
        version: int = 1,
    ) -> None:
        self._program = load_program(Source({key: value for key, value in locals().items() if key != "self"}))

    @classmethod
    def _of(cls, program: Program) -> Graph:
        graph = cls.__new__(cls)
        graph._program = program
        return graph

    @property
    def name(self) -> str:
        return self._program.name

    @property
    def version(self) -> str:
        """A digest of the graph's files, which each of its runs has as `graph_version`."""
        return self._program.version

    def __repr__(self) -> str:
        return f"<Graph {self.name}: {', '.join(self._program.nodes)}>"

    def _repr_svg_(self) -> str:
        import cogloom

        return cogloom.draw(self)._repr_svg_()

    def with_probes(self, probes: Sequence[Mapping[str, Any]]) -> Graph:
        """Returns another graph, which has the probes as nodes."""
        return Graph._of(variant_of(self._program, Source({}), [dict(each) for each in probes]))

    def worst_case(self, model: Any = None) -> WorstCase:
        """The most model calls and tokens that one run can take."""
        return worst_case(self._program, override(model))

    def run(self, input: Input = "", **arguments: Unpack[RunArguments]) -> Run:
        """Runs the graph on some text, or on a dict of state keys."""
        return run_blocking(self.arun(input, **arguments))

    async def arun(self, input: Input = "", **arguments: Unpack[RunArguments]) -> Run:
        return await self._run(input, arguments, None)

    async def astream(self, input: Input = "", **arguments: Unpack[RunArguments]) -> AsyncIterator[Event]:
        """Yields the run's events as they happen, and the answer's text as it is written."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        task = asyncio.create_task(self._run(input, arguments, queue.put_nowait))
        task.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while (event := await queue.get()) is not None:
                yield event
            await task
        finally:
            task.cancel()
            await asyncio.wait([task])

    def resume(self, run_id: str, **arguments: Unpack[ResumeArguments]) -> Run:
        """Goes on with a run that waits, stopped at a limit, failed or was killed."""
        return run_blocking(self.aresume(run_id, **arguments))

    async def aresume(self, run_id: str, **arguments: Unpack[ResumeArguments]) -> Run:
        await _load_engine()
        from cogloom.engine.frame import Frame
        from cogloom.engine.resume import resume
        from cogloom.engine.run import run_until_stop

        require_known(arguments, ResumeArguments)
        rest: dict[str, Any] = dict(arguments)
        said = ResumeInput(**{field.name: rest.pop(field.name) for field in fields(ResumeInput) if field.name in rest})
        opened = await resume(run_id, self._program, said, rest.pop("limits", {}), Options(**rest))
        return await run_until_stop(opened) if isinstance(opened, Frame) else opened

    def fork(self, run_id: str, at: int | str, **arguments: Unpack[ForkArguments]) -> Run:
        """Branches a past run at a visit, with another route or changed state, as a new run."""
        return run_blocking(self.afork(run_id, at, **arguments))

    async def afork(self, run_id: str, at: int | str, **arguments: Unpack[ForkArguments]) -> Run:
        await _load_engine()
        from cogloom.engine.fork import fork
        from cogloom.engine.run import run_until_stop

        require_known(arguments, ForkArguments)
        rest: dict[str, Any] = dict(arguments)
        route = rest.pop("route", None)
        values = rest.pop("values", {})
        return await run_until_stop(await fork(run_id, self._program, at, route, lambda _: values, Options(**rest)))

    def catch_up(self, **arguments: Unpack[ThreadArguments]) -> None:
        """For when a conversation ends: reflects on the messages of a thread that the gates have held back."""
        run_blocking(self.acatch_up(**arguments))

    async def acatch_up(self, **arguments: Unpack[ThreadArguments]) -> None:
        await _load_engine()
        from cogloom.api.catch_up import catch_up

        require_known(arguments, ThreadArguments)
        await catch_up(self._program, Options(**arguments))

    def compile(
        self, *, interrupts: bool | None = None, checkpointer: Any = None, **arguments: Unpack[ThreadArguments]
    ) -> CompiledStateGraph[Any, Any, Any, Any]:
        """Returns a LangGraph graph, to invoke or to use as a node of one's own.

        A run that pauses interrupts its host if that has a checkpointer, and raises CogloomError if not. With
        `interrupts=False` it returns, and the host goes on.
        """
        from cogloom.engine.in_langgraph.graph import build_langgraph

        require_known(arguments, ThreadArguments)
        return build_langgraph(self._program, Options(**arguments), interrupts, checkpointer)

    async def _run(self, input: Input, arguments: RunArguments, listener: Callable[[Event], None] | None) -> Run:
        await _load_engine()
        from cogloom.engine.run import run_until_stop, start_run

        require_known(arguments, RunArguments)
        options = Options(**arguments).with_host(listener=listener, streams=listener is not None)
        return await run_until_stop(await start_run(self._program, input, options))


async def _load_engine() -> None:
    """LangGraph takes a second to import, for which a caller's loop should not be held."""
    if REGISTRY not in _loaded:
        _loaded.add((await run_off_loop(import_module, REGISTRY)).__name__)


def load(path: str | os.PathLike[str]) -> Graph:
    """Reads and checks a graph file. Raises GraphError, with every problem, if it has any."""
    return Graph._of(load_file(Path(path)))


def load_run(run_id: str) -> Run:
    """Reads a run from the record, by its id or the start of it."""
    from cogloom.stores.connect import existing_database
    from cogloom.stores.record import Record

    record = Record(existing_database(run_id))
    return record.run(record.find(run_id))
