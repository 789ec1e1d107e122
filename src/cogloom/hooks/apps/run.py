"""One visit to a LangGraph graph. It runs a copy whose nodes report to the record, which is also its checkpointer."""

import asyncio
import inspect
from collections import defaultdict
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_type_hints

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.cache.memory import InMemoryCache
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.types import Command
from pydantic import ValidationError

from cogloom.core.events import Checkpointed, VisitFinished, VisitStarted
from cogloom.engine.branch_states import Branch
from cogloom.engine.caller import Caller, caller
from cogloom.engine.context import RunContext
from cogloom.engine.frame import Visit
from cogloom.engine.journal import VisitJournal
from cogloom.engine.visit import run_node
from cogloom.hooks.apps import interception, pauses, tasks
from cogloom.hooks.apps.answer_stream import AnswerStream
from cogloom.hooks.apps.checkpoints import Checkpoints, Entry
from cogloom.hooks.apps.plain import PlainValues
from cogloom.hooks.apps.scratch_store import ScratchStore
from cogloom.hooks.apps.storing import stand_ins_for
from cogloom.hooks.apps.visits import InnerVisits, as_plain
from cogloom.hooks.apps.watcher import Watcher, intercepts_models, watcher
from cogloom.spec.foreign import Foreign, is_langgraph, is_tool_node, state_of_function
from cogloom.spec.functional import input_for, is_entrypoint
from cogloom.spec.program import BoundNode
from cogloom.spec.schema import END
from cogloom.util.concurrency import invoke, set_during
from cogloom.util.errors import Halt
from cogloom.util.frozen import summarise
from cogloom.util.secrets import Secrets

_PREVIOUS = "__previous__"  # The channel of an entrypoint's `previous`.
_journal: ContextVar[VisitJournal] = ContextVar("journal")  # Of the innermost visit.


@dataclass(frozen=True)
class _Place:
    """Where one of the graph's tasks runs."""

    within: Visit  # The visit around it.
    path: str
    namespace: str  # That of the checkpoints of the graph or subgraph that it is in.


class ForeignRun:
    """One visit to a LangGraph graph. Begin with `run_to_end`."""

    def __init__(
        self,
        visit: Visit,
        ctx: RunContext,
        foreign: Foreign | None = None,
        checkpoints: Checkpoints | None = None,
        store: Any = None,
        earlier: Mapping[str, Any] | None = None,
        streams_answer: bool = False,
    ) -> None:
        """`checkpoints` are for one who keeps the graph's state from run to run, and `store` replaces its own.

        `earlier` is what `read_lasting_values` returned after an earlier run, from which this one goes on.
        """
        foreign = foreign or visit.node.foreign
        assert foreign
        self._visit = visit
        self._ctx = ctx
        self._foreign = foreign
        self._streams_answer = streams_answer
        self._session = visit.frame.session
        self._calls = ctx.journal.calls
        self._thread = self._session.start.thread or self._session.start.run_id
        self._entries = list(visit.past.checkpoints.get(visit.scope, ()))

        self._plain = PlainValues(Secrets())
        self._checkpoints = checkpoints or Checkpoints()
        self._checkpoints.stand_ins = stand_ins_for(self._session.tool_context)
        if earlier:
            self._checkpoints.begin_with(earlier, self._thread)
        if checkpoints is None:
            self._checkpoints.restore(self._entries, self._thread)
        self._checkpoints.log = self._log
        self._checkpoints.on_writes = self._finish_task
        self._visits = InnerVisits(visit, self._entries)
        # A node's cached result may be another case's, or another model's.
        self._needs_empty_cache = checkpoints is not None or intercepts_models(self._session)
        graph = self._copy_graph(foreign.graph, "")
        self._graph = graph.copy({"checkpointer": self._checkpoints, "store": store or self._choose_store()})

        self._arguments: Mapping[str, Any] = {}  # Of a function.
        self._places: dict[str, _Place] = {}  # By task.
        self._ended: list[str] = []  # Tasks whose probes have yet to run.
        self._probing = asyncio.Lock()
        self._errors: dict[str, list[Exception]] = defaultdict(list)  # By task.
        self._refusals: dict[str, str] = {}  # By interrupt, why the graph did not take its reply.
        self._at_work: dict[str, asyncio.Event] = {}  # By task. It is set once the task's writes are stored.

    async def run_to_end(self, given: Any) -> Mapping[str, Any]:
        """Runs the graph, or resumes it, and returns its final state. Raises Waiting while a person has to decide."""
        journal = VisitJournal(self._visit, self._calls)
        config = self._build_config()
        options = self._build_invoke_options()
        if self._foreign.is_function:
            self._arguments = given
            given = input_for(self._foreign.graph, given)
        # It is a root of its own, and no subgraph of the walk that it is in.
        with (
            set_during(var_child_runnable_config, None),
            set_during(_journal, journal),
            set_during(watcher, Watcher(journal, self._plain)),
            set_during(caller, Caller(self._ctx, journal)),
        ):
            if self._streams_answer:
                config = merge_configs(config, {"callbacks": [AnswerStream(self._foreign, journal)]})
            while True:
                if self._entries:
                    given = await self._answer_interrupts(journal)
                final = await self._graph.ainvoke(given, config, durability="sync", **options)
                await self._probe_ended_tasks()
                state = await self._read_state("")
                if not state.tasks:
                    break
                self._log({"paused": True, "tools": sorted(self._foreign.tools)})  # A resume looks for them.
            await self._run_probes("before", "end", _Place(self._visit, END, ""))

        if self._foreign.is_function:
            return state_of_function(self._arguments, final)
        if not isinstance(final, Mapping):
            return {"output": final}
        self._note_streamed_answer(final)
        return final

    async def read_lasting_values(self) -> Mapping[str, Any]:
        """Returns, by channel, what the graph's next run in the same thread would begin with."""
        if not self._foreign.is_function:
            return dict((await self._read_state("")).values)
        checkpoint = self._checkpoints.get({"configurable": {"thread_id": self._thread}})
        assert checkpoint
        return {_PREVIOUS: checkpoint["channel_values"].get(_PREVIOUS)}

    @property
    def _gives_the_answer(self) -> bool:
        spec = self._visit.node.spec
        return not (spec.into or spec.each or self._visit.in_branch)

    def _build_config(self) -> RunnableConfig:
        context = self._session.tool_context
        configurable = {"user": self._session.start.user, **context, "tool_context": context, "thread_id": self._thread}
        fixture = self._session.options.case.fixture
        if fixture is not None:
            configurable["fixture"] = fixture
        tags = [] if self._gives_the_answer and self._visit.may_stream else [TAG_NOSTREAM]
        return {"configurable": configurable, "callbacks": ensure_config().get("callbacks"), "tags": tags}

    def _build_invoke_options(self) -> dict[str, Any]:
        """Passes on the part of the tool context that the graph's context schema declares."""
        if not self._graph.context_schema:
            return {}
        tool_context = self._session.tool_context
        context = {key: tool_context[key] for key in get_type_hints(self._graph.context_schema) if key in tool_context}
        if context or _has_only_defaults(self._graph.context_schema):  # Given none, LangGraph leaves it None.
            return {"context": context}
        return {}

    def _note_streamed_answer(self, final: Mapping[str, Any]) -> None:
        """Keeps the id under which LangGraph streamed the answer, so that a host is not given it as a new message."""
        messages = final.get("messages")
        last = messages[-1] if isinstance(messages, list | tuple) and messages else None
        if self._gives_the_answer and isinstance(last, AIMessage):
            self._session.streamed[last.text.strip()] = str(last.id)

    async def _answer_interrupts(self, journal: VisitJournal) -> Command[Any] | None:
        """Returns the input that resumes the graph: the replies to its interrupts, or None if it has none."""
        state = await self._read_state("")
        pause = sum("paused" in entry for entry in self._entries)
        interrupts = [interrupt for task in state.tasks if task.result is None for interrupt in task.interrupts]
        if not interrupts:
            return None
        asks = []
        for interrupt in interrupts:
            asker = pauses.Asker(journal, interrupt.id, pause, self._refusals.pop(interrupt.id, None))
            asks.append(partial(pauses.reply_to, interrupt, asker))
        replies = pauses.ask_all(asks)
        return Command(resume={interrupt.id: reply for interrupt, reply in zip(interrupts, replies, strict=True)})

    async def _read_state(self, namespace: str) -> Any:
        config = {"configurable": {"thread_id": self._thread, "checkpoint_ns": namespace}}
        with set_during(var_child_runnable_config, None):
            return await self._graph.aget_state(config)

    def _log(self, entry: Entry) -> None:
        self._entries.append(entry)
        VisitJournal(self._visit, self._calls).emit(Checkpointed(entry=entry))

    def _choose_store(self) -> Any:
        """Returns the app's own store. A run that only tries something out reads it, and does not write to it."""
        own = self._foreign.graph.store
        start = self._session.start
        if own is not None and (start.fork_of or start.holds_actions):
            return ScratchStore(own)
        return own

    def _copy_graph(self, graph: Any, prefix: str) -> Any:
        """Returns a copy of a graph, and of its subgraphs, in which each node is wrapped by `_wrap_node`."""
        omitted_path, omitted_target = self._foreign.without or (None, "")
        nodes = dict(graph.nodes)
        for name in graph.nodes if is_entrypoint(graph) else graph.builder.nodes:
            bound = nodes[name].bound
            path = prefix + name
            changes: dict[str, Any] = {}
            if path == omitted_path:
                bound = _replace_omitted_node(bound, omitted_target)
            elif is_tool_node(bound):
                bound = interception.gated_tool_node(bound)
            elif is_langgraph(bound):
                checkpointer = True if bound.checkpointer is True else None
                bound = self._copy_graph(bound, f"{path}/").copy({"checkpointer": checkpointer})
                changes["subgraphs"] = [bound]
            changes["bound"] = RunnableLambda(self._wrap_node(graph, bound, name, path), name=name)
            nodes[name] = nodes[name].copy(changes)
        if self._needs_empty_cache and graph.cache is not None:
            graph = graph.copy({"cache": InMemoryCache()})
        # LangGraph passes such an interrupt whenever it goes on, even after a kill. So each task holds itself.
        return graph.copy({"nodes": nodes, "interrupt_before_nodes": (), "interrupt_after_nodes": ()})

    def _wrap_node(self, graph: Any, bound: Any, name: str, path: str) -> Any:
        """Returns a function that runs one of the graph's nodes as a visit in the record."""

        async def task(given: Any, config: RunnableConfig) -> Any:
            work = partial(_invoke_node, bound, given)
            return await self._run_task(graph, _journal.get().visit, path.removesuffix(name), name, work, config)

        return task

    async def _run_task(
        self, graph: Any, within: Visit, prefix: str, name: str, work: tasks.Work, config: RunnableConfig
    ) -> Any:
        """Does the work of a node, or of an entrypoint's task, as a visit in the record."""
        task_namespace = config["configurable"]["checkpoint_ns"]
        graph_namespace, _, last_part = task_namespace.rpartition("|")
        if is_entrypoint(graph):  # Its tasks have no checkpoints of their own.
            graph_namespace = ""
        task_id = _task_id_in(last_part)
        self._places[task_id] = _Place(within, prefix + name, graph_namespace)
        self._at_work[task_id] = asyncio.Event()
        try:
            visit = await self._begin_task(task_id, graph, name)
            if is_entrypoint(graph):
                config = tasks.with_tasks_run_by(partial(self._run_task, graph, visit, f"{prefix}{name}/"), config)
            journal = VisitJournal(visit, self._calls)
            by = Caller(self._ctx, journal, is_an_app=True, returned=self._checkpoints.returned)
            watching = Watcher(journal, self._plain)
            with set_during(_journal, journal), set_during(watcher, watching), set_during(caller, by):
                returned = await work(config)
            if _hands_off_to_parent(returned):  # LangGraph stores no writes for such a task.
                self._finish_task(task_id, [])
            return returned
        except ParentCommand as hand_off:
            # One that is addressed to this task becomes its writes, which name the next node and end the visit.
            if hand_off.args[0].graph not in (task_namespace, name):
                self._finish_task(task_id, [])
            raise
        except Halt:
            await self._let_the_others_end(task_namespace)
            raise
        except Exception as error:
            if isinstance(error, ValidationError) and is_invalid_resume(error):
                raise await self._interrupt_again(task_id, error) from None
            if not isinstance(error, GraphBubbleUp):
                self._errors[task_id].append(error)
            raise

    async def _interrupt_again(self, task_id: str, error: ValidationError) -> GraphInterrupt:
        """Returns the interrupt that has a task ask again, after a validator of its own has refused the reply.

        As an error it would cancel the tasks beside it, and every resume would give the same reply.
        """
        state = await self._read_state(self._places[task_id].namespace)
        interrupts = [interrupt for task in state.tasks if task.id == task_id for interrupt in task.interrupts]
        if not interrupts:  # The reply was not ours, but for a graph that the node runs by itself.
            raise error
        for interrupt in interrupts:
            self._refusals[interrupt.id] = summarise(error)
        return GraphInterrupt(interrupts)

    async def _begin_task(self, task_id: str, graph: Any, name: str) -> Visit:
        """Runs the probes and any hold that come before a task, and returns its visit."""
        place = self._places[task_id]
        await self._probe_ended_tasks()
        if not self._visits.has_begun(task_id):
            if pauses.is_held(graph, name, self._visits.nodes_before(place.within, name)):
                pauses.hold_before(place.path, task_id, VisitJournal(self._visit, self._calls))
            await self._run_probes("before", task_id, place)
        visit = self._visits.begin(task_id, place.within, name)
        errors = self._errors[task_id]
        if errors:  # The node's own retry policy runs it again.
            visit = visit.for_another_try(len(errors), errors[-1])
        await self._session.writer.saved()  # So that no task which has ended is done again.
        return visit

    async def _let_the_others_end(self, namespace: str) -> None:
        """Waits for every task but the one in a namespace and those around it.

        LangGraph would cancel them, and what they have been allowed to spend would be lost.
        """
        for part in namespace.split("|"):
            self._stop_waiting_for(_task_id_in(part))
        while self._at_work:
            await next(iter(self._at_work.values())).wait()

    def _stop_waiting_for(self, task_id: str) -> None:
        if task_id in self._at_work:
            self._at_work.pop(task_id).set()

    def _finish_task(self, task_id: str, writes: Any) -> None:
        self._stop_waiting_for(task_id)
        if self._visits.finish(task_id, writes):
            self._ended.append(task_id)

    async def _probe_ended_tasks(self) -> None:
        async with self._probing:
            while self._ended:
                task_id = self._ended.pop(0)
                await self._run_probes("after", task_id, self._places[task_id])

    async def _run_probes(self, side: str, task_id: str, place: _Place) -> None:
        for probe in self._foreign.probes:
            if probe.side == side and probe.path == place.path:
                await self._run_probe(probe.node, task_id, place)

    async def _run_probe(self, probe: BoundNode, task_id: str, place: _Place) -> None:
        assert probe.spec.probe
        name = f"probe {probe.spec.probe.name}"
        state = await self._read_state(place.namespace)
        values = as_plain(state.values)
        if self._foreign.is_function:
            values = as_plain(state_of_function(self._arguments, state.values))
        visit = self._visits.place_visit(f"{task_id} {name}", place.within, name)
        visit = replace(visit, branch=Branch(name, values), stand_in=probe)
        visit.emit(VisitStarted(after=[], foreign=True))
        await run_node(visit)
        visit.emit(VisitFinished(update={}, route=None, next=place.path, foreign=True))


def _has_only_defaults(schema: Any) -> bool:
    """Tells whether a context's schema is a class that can be made with no values."""
    try:
        inspect.signature(schema).bind()
    except (TypeError, ValueError):
        return False
    return True


def _hands_off_to_parent(returned: Any) -> bool:
    parts = returned if isinstance(returned, list | tuple) else [returned]
    return any(isinstance(part, Command) and part.graph == Command.PARENT for part in parts)


def _task_id_in(namespace_part: str) -> str:
    """Returns the id in one part of a namespace, which LangGraph writes as NODE:ID."""
    return namespace_part.rpartition(":")[2]


async def _invoke_node(bound: Any, given: Any, config: RunnableConfig) -> Any:
    """Invokes a node asynchronously, or else in a thread.

    An agent whose middleware is only synchronous says so before it calls its model or its tool.
    """
    try:
        with set_during(var_child_runnable_config, config):
            return await bound.ainvoke(given, config)
    except NotImplementedError as error:
        if "Asynchronous implementation" not in str(error):
            raise
    return await invoke(bound.invoke, given, config)


def _replace_omitted_node(bound: Any, target: str) -> Any:
    """Returns what runs in place of a node that is left out."""
    if is_tool_node(bound):  # A model expects an answer to each of its tool calls.
        return interception.unavailable_tool_node(bound)
    return RunnableLambda(lambda _: Command(goto=target) if target not in ("", END) else None)
