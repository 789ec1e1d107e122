"""What all the parts of one run share while a process holds it: its record, models, tools and secrets."""

import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import datetime
from functools import partial
from typing import Any, TypeVar, cast

from cogloom.core.approvals import Pending
from cogloom.core.budget import Budget
from cogloom.core.events import Event, ModelCalled, RunStarted, Streamed, VisitStarted
from cogloom.core.message_memo import MessageMemo
from cogloom.core.plan_list import PlanList
from cogloom.core.replay import ReplayIndex
from cogloom.core.state import Update
from cogloom.core.unknown_outcomes import Unsettled
from cogloom.engine.hook import hooks_for
from cogloom.engine.models import load_models, model_for, require_prices
from cogloom.engine.options import Options
from cogloom.engine.outer_run import outer_journal, report_to
from cogloom.engine.resources import RunResources
from cogloom.engine.threads import ThreadLock, enclosing_locks
from cogloom.engine.writer import Listener, Writer
from cogloom.models.base import Model
from cogloom.models.factory import override
from cogloom.models.spec import ModelSpec
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import Program
from cogloom.stores.database import RUN_PATIENCE, patience
from cogloom.stores.leases import Lease, fences
from cogloom.stores.record import Record
from cogloom.util.concurrency import run_off_loop, set_during
from cogloom.util.errors import Problem
from cogloom.util.secrets import Secrets, providers_keys, secrets_in, without_secrets

E = TypeVar("E", bound=Event)


def _find_secrets(program: Program, tool_context: Mapping[str, Any]) -> Secrets:
    """Returns the values that are masked in all that a run records."""
    declared = [secret for graph in program.walk() for secret in graph.secrets]
    return Secrets([*declared, *secrets_in(tool_context), *providers_keys()])


class Session:
    def __init__(
        self, program: Program, record: Record, lease: Lease, start: RunStarted, options: Options, thread: ThreadLock
    ) -> None:
        self.thread = thread
        self.unsettled = Unsettled({})  # The calls that may or may not have taken effect.
        self.unread: set[str] = set()  # Thread keys that another run changed, and that no node here has read since.
        self.noted_budgets: set[int] = set()  # Those for which this run has given its thread new notes.
        self.program = program
        self.start = start
        self.options = options
        self.tool_context = options.tool_context or {}
        self.roles = options.roles or Roles(override(options.model)).within(program)
        self.resources = options.host.resources or RunResources()
        self.events: list[Event] = []
        self.past = ReplayIndex()  # What was recorded before this process took the run up.
        self.pending: dict[str, Pending] = {}  # What a person has to decide, by id.
        self.used_fixture: set[str] = set()  # The ids of the tool calls that read an eval case's fixture.
        self.failed_calls: list[str] = []  # Those that a visit failed on.
        self.streamed: dict[str, str] = {}  # For each answer that LangChain's callbacks were given, its message's id.
        self.error: BaseException | None = None  # What stopped the run, for those who want its traceback.
        self.is_over = False
        self._outer = outer_journal.get()  # Of the visit whose code started this run, if one did.
        self._probes: set[str | None] = set()  # The paths of the probe nodes that have been visited.
        self._plan_list: PlanList | None = None
        self._models: dict[int, tuple[Model, ModelSpec | Problem]] = {}
        self.secrets = _find_secrets(program, self.tool_context)
        self.memo = MessageMemo()
        self.record = record
        self.lease = lease
        self._entered = AsyncExitStack()
        self.hooks = hooks_for(self)
        listeners: list[Listener] = [hook.on_recorded for hook in self.hooks]
        if options.host.listener:
            listeners.append(options.host.listener)
        self.writer = Writer(record, start, listeners)

    async def prepare(self) -> None:
        """Opens the run's models, tools and hooks, so that a wrong setup is found before anything is recorded."""
        models = await run_off_loop(self._open_models)
        await self._entered.enter_async_context(self.inside(self.program, self.roles))
        for hook in self.hooks:
            await hook.before_run()
        await load_models(models)

    def _open_models(self) -> list[Model]:
        models = [self.model(spec) for spec in self.roles.in_use(self.program)]
        outer = self.find_outer_budget()
        self.require_prices(outer is not None and outer.limits_cost)
        return models

    def find_outer_budget(self) -> Budget | None:
        """Returns the budget of the run whose code started this one, while that run is at work."""
        if self._outer is None or self._outer.visit.frame.session.is_over:
            return None
        return self._outer.budget

    def require_prices(self, is_limited: bool) -> None:
        """Raises SetupError if a model has no price, although a limit on cost applies to it.

        `is_limited` says that such a limit comes from outside the graph: from an outer run, or from a resume.
        """
        if not self.options.replays("model"):
            require_prices([self.model(spec) for spec in self.roles.needing_prices(self.program, is_limited)])

    @asynccontextmanager
    async def inside(self, program: Program, roles: Roles) -> AsyncIterator[None]:
        """Opens a graph's tools, and holds each hook's `around_graph` while that graph or subgraph is walked."""
        async with AsyncExitStack() as stack:
            for hook in self.hooks:
                await stack.enter_async_context(hook.around_graph(program, roles))
            await self.resources.open(program, self.secrets)
            yield

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Marks the code in a `with` block as this run's work, for the stores and for any run that it starts."""
        with (
            # A store that has gone away is waited for.
            set_during(patience, RUN_PATIENCE),
            # A store refuses writes once another process has taken the lease.
            set_during(fences, (*fences.get(), self.lease)),
            # A run of the same thread that is started here does not wait for this one.
            set_during(enclosing_locks, (*enclosing_locks.get(), self.thread)),
        ):
            yield

    def take_up(self, events: Sequence[Event], thread_values: Update) -> None:
        """Makes stored events this session's past, and finds the unsettled calls in them and in the thread."""
        self.events = list(events)
        self.unsettled = Unsettled(thread_values)
        self.past = ReplayIndex(events)
        for event in events:
            self.unsettled.follow(event)

    async def create(
        self,
        first_events: Sequence[Event],
        for_thread: Update,
        thread_values: Update | None = None,
        erasures: int | None = None,
    ) -> None:
        """Records a new run: its start and, for a fork, the events that it inherits.

        `for_thread` is added to the thread, which held `thread_values` before. `erasures` is how many users had been
        erased when the run's data was read. If there are more by now, the store raises Erased.
        """
        events = [self._stamp(event, event.node, event.scope, seq) for seq, event in enumerate(first_events, 1)]
        contents = (events, self._storable_context, self.secrets.scrub(for_thread))
        await self.record.database.do_briefly(partial(self.record.create, *contents, erasures), contents)
        self.take_up(events, thread_values or {})
        self.start = self.start.model_copy(update={"time": self.events[0].time})
        self.writer.tell(self.events[0])

    def keep_tool_context(self) -> None:
        self.record.keep_tool_context(self.start.run_id, self._storable_context)

    @property
    def _storable_context(self) -> dict[str, Any]:
        return dict(self.secrets.scrub(without_secrets(self.tool_context)))

    def emit(
        self,
        event: Event,
        node: str | None = None,
        scope: str = "",
        for_thread: Update | None = None,
        past: ReplayIndex | None = None,
    ) -> None:
        """Adds an event to the run's record, with `for_thread` for its thread in the same commit.

        A visit that runs again emits some events a second time. Those that `past` already has are dropped.
        """
        if self.is_over:
            return  # From a thread that was given up on.
        event = self._stamp(event, node, scope, len(self.events) + 1)
        if (past or self.past).was_recorded_before(event):
            return
        thread_update = self.secrets.scrub(for_thread or {})
        # The thread remembers the calls whose outcome is unknown, so that a later run asks before it repeats one.
        changes_to_unsettled_calls = self.unsettled.follow(event)
        self.writer.add(event, thread_update | changes_to_unsettled_calls)
        if not isinstance(event, Streamed):  # Those go to listeners only.
            self.events.append(event)
        if isinstance(event, VisitStarted) and event.probe:
            self._probes.add(node)
        if self._outer and node not in self._probes:  # A probe's calls count against no run.
            report_to(self._outer, self.start.run_id, event)
        if self.options.host.listener:
            self._announce_plan_change(event)

    def _announce_plan_change(self, event: Event) -> None:
        """Sends the listeners the plan's checklist, if the latest event has changed it."""
        if self._plan_list is None:
            self._plan_list = PlanList(self.events[:-1])
        change = self._plan_list.follow(event)
        if change:
            self.writer.add(change, {})

    def _stamp(self, event: Event, node: str | None, scope: str, seq: int) -> Event:
        """Returns an event with its place, time and number filled in, and with secrets masked."""
        event = event.model_copy(update={"node": node, "scope": scope, "time": time.time(), "seq": seq})
        if not isinstance(event, ModelCalled) or not event.request.get("messages"):
            return self._mask(event)
        messages = self.memo.mask(event.request["messages"], self.secrets)
        rest = self._mask(event.model_copy(update={"request": event.request | {"messages": []}}))
        return rest.model_copy(update={"request": rest.request | {"messages": messages}})

    def _mask(self, event: E) -> E:
        if self.secrets:
            data = event.model_dump()
            clean = self.secrets.scrub(data)
            if clean is not data and clean != data:
                return cast(E, type(event).model_validate(clean))
        return event

    def model(self, spec: ModelSpec | Problem) -> Model:
        """Returns the opened model of a spec, and masks its keys from now on."""
        if id(spec) not in self._models:
            model = model_for(spec, self.program, self.options)
            self.secrets.add(model.secrets)
            self._models[id(spec)] = model, spec  # The spec is kept so that its id stays its own.
        return self._models[id(spec)][0]

    def now(self) -> datetime:
        """Returns the time that a hook gives, as an eval's does, or else the system's."""
        for hook in self.hooks:
            given = hook.now()
            if given:
                return given
        return datetime.now().astimezone()

    async def close(self) -> None:
        """Closes what the run opened, and releases its thread and its lease even if that fails."""
        self.is_over = True
        try:
            await self._entered.aclose()
            if not self.options.host.resources:  # Those that were lent are their owner's to close.
                await self.resources.close()
        finally:
            try:
                await self.thread.release()
            finally:
                await self.record.database.do_briefly(self.lease.release)
