"""One visit to a LangGraph graph. It runs a copy whose nodes report to the record, which is also its checkpointer."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, get_type_hints

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.types import Command

from cogloom.core.events import Checkpointed, VisitFinished, VisitStarted
from cogloom.engine.branches import Branch
from cogloom.engine.caller import Caller, caller
from cogloom.engine.context import RunContext
from cogloom.engine.frame import Visit
from cogloom.engine.journal import VisitJournal
from cogloom.engine.visit import run_node
from cogloom.hooks.apps import interception, pauses
from cogloom.hooks.apps.checkpoints import Checkpoints, Entry
from cogloom.hooks.apps.storing import stand_ins_for
from cogloom.hooks.apps.visits import InnerVisits, as_plain
from cogloom.hooks.apps.watcher import Watcher, watcher
from cogloom.spec.foreign import Foreign, is_langgraph, is_tool_node
from cogloom.spec.schema import END
from cogloom.util.concurrency import invoke, setting
from cogloom.util.errors import Halt

_journal: ContextVar[VisitJournal] = ContextVar("journal")  # Of the innermost visit.


class ForeignRun:
    def __init__(
        self,
        visit: Visit,
        ctx: RunContext,
        foreign: Foreign | None = None,
        checkpoints: Checkpoints | None = None,
        store: Any = None,
    ) -> None:
        """`checkpoints` are for one who keeps the graph's state from run to run, and `store` replaces its own."""
        foreign = foreign or visit.node.foreign
        assert foreign
        self._visit, self._foreign, self._start = visit, foreign, visit.frame.session.start
        self._entries = list(visit.past.checkpoints.get(visit.scope, ()))
        self._thread = self._start.thread or self._start.run_id
        self._checkpoints = checkpoints or Checkpoints()
        self._checkpoints.stand_ins = stand_ins_for(visit.frame.session.tool_context)
        if checkpoints is None:
            self._checkpoints.restore(self._entries, self._thread)
        self._checkpoints.log, self._checkpoints.on_writes = self._log, self._finish
        self._visits = InnerVisits(visit, self._entries)
        self._ctx = ctx
        self._calls = ctx.journal.calls
        self._graph = self._copied(foreign.graph, "").copy(
            {"checkpointer": self._checkpoints, "store": store or foreign.graph.store}
        )
        self._places: dict[str, tuple[Visit, str, str]] = {}  # By task: the visit around it, its path and namespace.
        self._ended: list[str] = []  # Tasks whose probes have yet to run.
        self._probing = asyncio.Lock()
        self._errors: dict[str, list[Exception]] = defaultdict(list)  # By task.
        self._at_work: dict[str, asyncio.Event] = {}  # By task. It is set once the task's writes are stored.

    async def to_its_end(self, given: Any) -> Mapping[str, Any]:
        """Raises Waiting while a person has to decide something."""
        journal, context = VisitJournal(self._visit, self._calls), self._visit.frame.session.tool_context
        known = {"user": self._start.user, **context, "tool_context": context, "thread_id": self._thread}
        known |= {} if (fixture := self._visit.frame.session.options.case.fixture) is None else {"fixture": fixture}
        config: RunnableConfig = {"configurable": known, "callbacks": ensure_config().get("callbacks")}
        is_answer = not (self._visit.node.spec.into or self._visit.node.spec.each or self._visit.in_branch)
        config["tags"] = [] if is_answer and self._visit.may_stream else [TAG_NOSTREAM]
        declared = get_type_hints(self._graph.context_schema) if self._graph.context_schema else {}
        passed = {"context": own} if (own := {key: context[key] for key in declared if key in context}) else {}
        # It is a root of its own, and no subgraph of the walk that it is in.
        with (
            setting(var_child_runnable_config, None),
            setting(_journal, journal),
            setting(watcher, Watcher(self._visit)),
            setting(caller, Caller(self._ctx, journal)),
        ):
            while True:
                given = await self._going_on(journal) if self._entries else given
                final = await self._graph.ainvoke(given, config, durability="sync", **passed)
                await self._probe_ended()
                if not (await self._state("")).tasks:
                    break
                self._log({"paused": True})
            await self._probe("before", "end", self._visit, END, "")
        final = final if isinstance(final, Mapping) else {"output": final}
        for last in (last for last in final.get("messages", [])[-1:] if is_answer and isinstance(last, AIMessage)):
            self._visit.frame.session.streamed[last.text.strip()] = str(last.id)
        return final

    async def _going_on(self, journal: VisitJournal) -> Command[Any] | None:
        state, pause = await self._state(""), sum("paused" in entry for entry in self._entries)
        asking = [each for task in state.tasks if task.result is None for each in task.interrupts]
        replies = pauses.together(partial(pauses.reply_to, each, pause, journal) for each in asking)
        return Command(resume=dict(zip((each.id for each in asking), replies, strict=True))) if asking else None

    async def _state(self, namespace: str) -> Any:
        with setting(var_child_runnable_config, None):
            return await self._graph.aget_state(
                {"configurable": {"thread_id": self._thread, "checkpoint_ns": namespace}}
            )

    def _log(self, entry: Entry) -> None:
        self._entries.append(entry)
        VisitJournal(self._visit, self._calls).emit(Checkpointed(entry=entry))

    def _copied(self, graph: Any, prefix: str) -> Any:
        nodes = dict(graph.nodes)
        for name in graph.builder.nodes:
            bound, path, changes = nodes[name].bound, prefix + name, {}
            if self._foreign.without and self._foreign.without[0] == path:
                bound = _left_out(bound, self._foreign.without[1])
            elif is_tool_node(bound):
                bound = interception.gated_tool_node(bound)
            elif is_langgraph(bound):
                bound = self._copied(bound, f"{path}/").copy({"checkpointer": bound.checkpointer is True or None})
                changes["subgraphs"] = [bound]
            task = RunnableLambda(self._task(graph, bound, name, path), name=name)
            nodes[name] = nodes[name].copy({"bound": task, **changes})
        # LangGraph passes such an interrupt whenever it goes on, even after a kill. So each task holds itself.
        return graph.copy({"nodes": nodes, "interrupt_before_nodes": (), "interrupt_after_nodes": ()})

    def _task(self, graph: Any, bound: Any, name: str, path: str) -> Any:
        async def task(given: Any, config: RunnableConfig) -> Any:
            namespace, _, own = config["configurable"]["checkpoint_ns"].rpartition("|")
            identity, within = own.rpartition(":")[2], _journal.get().visit
            self._places[identity], self._at_work[identity] = (within, path, namespace), asyncio.Event()
            try:
                await self._probe_ended()
                if not self._visits.has_begun(identity):
                    if pauses.is_held(graph, name, self._visits.before(within, name)):
                        pauses.hold_before(path, identity, VisitJournal(self._visit, self._calls))
                    await self._probe("before", identity, within, path, namespace)
                visit = self._visits.begin(identity, within, name)
                if errors := self._errors[identity]:  # The node's own retry policy runs it again.
                    visit = visit.for_another_try(len(errors), errors[-1])
                await self._visit.frame.session.writer.saved()  # So that no task which has ended is done again.
                journal = VisitJournal(visit, self._calls)
                by = Caller(self._ctx, journal, is_an_app=True, returned=self._checkpoints.returned)
                with setting(_journal, journal), setting(watcher, Watcher(visit)), setting(caller, by):
                    return await _invoked(bound, given, config)
            except ParentCommand:
                self._finish(identity, [])
                raise
            except Halt:
                await self._let_the_others_end(config["configurable"]["checkpoint_ns"])
                raise
            except Exception as error:
                if not isinstance(error, GraphBubbleUp):
                    self._errors[identity].append(error)
                raise

        return task

    async def _let_the_others_end(self, namespace: str) -> None:
        """LangGraph would cancel them, and what they have been allowed to spend would be lost."""
        for part in namespace.split("|"):
            self._at_work.pop(part.rpartition(":")[2], asyncio.Event()).set()
        while self._at_work:
            await next(iter(self._at_work.values())).wait()

    def _finish(self, task: str, writes: Any) -> None:
        self._at_work.pop(task, asyncio.Event()).set()
        if self._visits.finish(task, writes):
            self._ended.append(task)

    async def _probe_ended(self) -> None:
        async with self._probing:
            while self._ended:
                task = self._ended.pop(0)
                await self._probe("after", task, *self._places[task])

    async def _probe(self, side: str, task: str, within: Visit, path: str, namespace: str) -> None:
        for probe in (probe for *place, probe in self._foreign.probes if place == [side, path]):
            assert probe.spec.probe
            name, values = f"probe {probe.spec.probe.name}", as_plain((await self._state(namespace)).values)
            visit = self._visits.placed(f"{task} {name}", within, name)
            visit = replace(visit, branch=Branch(name, values), stand_in=probe)
            visit.emit(VisitStarted(after=[], foreign=True))
            await run_node(visit)
            visit.emit(VisitFinished(update={}, route=None, next=path, foreign=True))


async def _invoked(bound: Any, given: Any, config: RunnableConfig) -> Any:
    """An agent whose middleware is only synchronous says so before it calls its model or its tool."""
    try:
        return await bound.ainvoke(given, config)
    except NotImplementedError as error:
        if "Asynchronous implementation" not in str(error):
            raise
    return await invoke(bound.invoke, given, config)


def _left_out(bound: Any, target: str) -> Any:
    """A model expects an answer to each of its tool calls."""
    if is_tool_node(bound):
        return interception.unavailable_tool_node(bound)
    return RunnableLambda(lambda _: Command(goto=target) if target not in ("", END) else None)
