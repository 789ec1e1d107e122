"""What all the parts of one run share while a process holds it: its record, models, tools and secrets."""

from __future__ import annotations

import os
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cogloom.core.acting import setting
from cogloom.core.attachments import Attachment
from cogloom.core.concurrency import invoke, unblocked
from cogloom.core.decisions import Pending
from cogloom.core.errors import Problem, SetupError
from cogloom.core.events import Event, RunStarted, TextArrived
from cogloom.core.inner_context import Asking
from cogloom.core.past import Past
from cogloom.core.secrets import Secrets, secrets_in, without_secrets
from cogloom.core.state import Update
from cogloom.core.tape import Tape
from cogloom.core.unsettled import Unsettled
from cogloom.graphs.program import Program
from cogloom.graphs.roles import EMBEDDING_ROLE, Roles
from cogloom.graphs.threads import ThreadLock, enclosing
from cogloom.graphs.toolbox import Toolbox, index_folders, store_for
from cogloom.graphs.tracing import tracer_for
from cogloom.graphs.writer import Writer
from cogloom.models.base import Model
from cogloom.models.opening import open_model, override
from cogloom.models.scripted import ScriptedModel
from cogloom.models.spec import ModelSpec
from cogloom.stores.database import RUN_PATIENCE, patience
from cogloom.stores.leases import Lease, fences
from cogloom.stores.record import Record

if TYPE_CHECKING:
    from cogloom.memory.store import Store

_PROVIDER_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_KEY")


@dataclass(frozen=True)
class Options:
    model: Any = None
    tool_context: Mapping[str, Any] | None = None
    user: str | None = None
    thread: str | None = None
    world: str | None = None
    run_id: str | None = None
    earlier: Sequence[Any] = ()
    attachments: Sequence[Attachment] = ()
    unattended: bool = False
    listener: Callable[[Event], None] | None = None
    streams: bool = False
    toolbox: Toolbox | None = None  # One that its owner keeps open across a pause, and closes.
    announce: Callable[[ModelSpec], None] | None = None  # Told of each model before it is loaded.
    folder: Path | None = None  # The data folder, if it is not the usual one.
    is_catching_up: bool = False
    eval_id: str | None = None
    memory_folder: Path | None = None  # For a case of an eval, which has a memory of its own.
    tape: Tape | None = None
    turn: int = 1
    asking: Asking | None = None  # For a fork that a probe asks.


class Session:
    def __init__(
        self, program: Program, record: Record, lease: Lease, start: RunStarted, options: Options, thread: ThreadLock
    ) -> None:
        self.thread, self.unsettled = thread, Unsettled({})
        self.unread: set[str] = set()  # Thread keys that another run changed, and that no node here has read since.
        self.program, self.start, self.options = program, start, options
        self.tool_context = options.tool_context or {}
        self.roles = Roles(override(options.model)).within(program)
        self.toolbox = options.toolbox or Toolbox()
        self.events: list[Event] = []
        self.past = Past()
        self.pending: dict[str, Pending] = {}
        self.error: BaseException | None = None  # What stopped the run, for those who want its traceback.
        self.is_over = False
        key = secrets_in(os.environ.get("OPENAI_API_KEY", ""), "api_key")
        self.secrets = Secrets([*_declared_secrets(program), *secrets_in(self.tool_context), *key])
        self.record, self.lease, self._engagement = record, lease, AsyncExitStack()
        self._memory_folder = options.memory_folder or record.database.folder
        self.has_probes = any(node.spec.probe for node in program.nodes.values())
        self.writer = Writer(
            record, start, [listener for listener in (tracer_for(start), options.listener) if listener]
        )

    async def prepare(self) -> None:
        """Finds what is set up wrongly before anything is recorded or paid for."""
        models = await unblocked(lambda: [self.model(spec) for spec in self.roles.in_use(self.program)])
        if _remembers(self.program):
            await invoke(self.store(self.roles).embedder)
        await self._engagement.enter_async_context(self.agent_at_work(self.program, self.roles))
        await self.toolbox.open(self.program, self.secrets)
        await self.toolbox.start_agents(self.program, self.roles, self._memory_folder)
        await _load(models)
        if not (self.options.tape and "tool" in self.options.tape.replays):
            await index_folders(self.program, self.roles, self.record.database.folder)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Inside, a store that has gone away is waited for, and nothing is written once the run is another's."""
        with (
            setting(patience, RUN_PATIENCE),
            setting(fences, (*fences.get(), self.lease)),
            setting(enclosing, (*enclosing.get(), self.thread)),
        ):
            yield

    def take_up(self, events: Sequence[Event], of_thread: Update) -> None:
        self.events, self.unsettled = list(events), Unsettled(of_thread)
        for event in events:
            self.unsettled.follow(event)

    async def create(
        self, opening: Sequence[Event], for_thread: Update, of_thread: Update | None = None, erasures: int | None = None
    ) -> None:
        """Records a new run: its start and, for a fork, the events that it inherits."""
        events = [self._stamped(event, event.node, event.scope, seq) for seq, event in enumerate(opening, 1)]
        await unblocked(self.record.create, events, self._storable_context, self.secrets.scrub(for_thread), erasures)
        self.take_up(events, of_thread or {})
        self.past, self.start = Past(self.events), self.start.model_copy(update={"time": self.events[0].time})
        self.writer.tell(self.events[0])

    def keep_tool_context(self) -> None:
        self.record.keep_tool_context(self.start.run_id, self._storable_context)

    @property
    def _storable_context(self) -> dict[str, Any]:
        return dict(self.secrets.scrub(without_secrets(self.tool_context)))

    def emit(self, event: Event, node: str | None = None, scope: str = "", for_thread: Update | None = None) -> None:
        if self.is_over:
            return  # From a thread that was given up on.
        event = self._stamped(event, node, scope, len(self.events) + 1)
        if self.past.was_told(event):
            return
        self.writer.add(event, self.secrets.scrub(for_thread or {}) | self.unsettled.follow(event))
        if not isinstance(event, TextArrived):
            self.events.append(event)

    def _stamped(self, event: Event, node: str | None, scope: str, seq: int) -> Event:
        event = event.model_copy(update={"node": node, "scope": scope, "time": time.time(), "seq": seq})
        if self.secrets:
            data = event.model_dump()
            if (clean := self.secrets.scrub(data)) != data:
                return type(event).model_validate(clean)
        return event

    def model(self, spec: ModelSpec | Problem) -> Model:
        model = _opened(spec, self.program, self.options)
        self.secrets.add(model.secrets)
        return model

    def now(self) -> datetime:
        return self.options.tape.now() if self.options.tape else datetime.now().astimezone()

    def store(self, roles: Roles) -> Store:
        return store_for(roles, self._memory_folder)

    @asynccontextmanager
    async def agent_at_work(self, program: Program, roles: Roles) -> AsyncIterator[None]:
        """Raises InputError if the graph has an agent that takes no work now."""
        if not program.is_agent:
            yield
            return
        self.secrets.add(_declared_secrets(program))
        async with (await self.toolbox.runtime_for(program, roles, self._memory_folder))._working():
            yield

    async def close(self) -> None:
        self.is_over = True
        try:
            await self._engagement.aclose()
            if not self.options.toolbox:
                await self.toolbox.close()
        finally:
            try:
                await self.thread.release()
            finally:
                await unblocked(self.lease.release)


def _is_replayed(options: Options) -> bool:
    return options.tape is not None and "model" in options.tape.replays


def _opened(spec: ModelSpec | Problem, program: Program, options: Options) -> Model:
    """Models outlive the run, so that what was learned about a server is learned once."""
    if _is_replayed(options):
        return ScriptedModel()  # It is never asked, so no key, package or download is needed.
    if isinstance(spec, Problem):
        raise SetupError(str(spec))
    key = (spec.model_dump_json(exclude={"use"}), id(spec.use), *map(os.environ.get, _PROVIDER_VARIABLES))
    if key not in program.cache:
        if options.announce:
            options.announce(spec)
        program.cache[key] = open_model(spec), spec  # The spec is kept so that its id stays its own.
    model: Model = program.cache[key][0]
    return model


async def _load(models: Sequence[Model]) -> None:
    for model in models:
        if not model.ready:
            await model.prepare()


async def prepare_models(program: Program, options: Options) -> None:
    await _load(
        [_opened(spec, program, options) for spec in Roles(override(options.model)).within(program).in_use(program)]
    )


def _remembers(program: Program) -> bool:
    inheriting = [child for child in program.subgraphs if EMBEDDING_ROLE not in child.models]
    return program.remembers or any(map(_remembers, inheriting))


def _declared_secrets(program: Program) -> Iterator[str]:
    yield from program.secrets
    for child in program.subgraphs:
        yield from _declared_secrets(child)
