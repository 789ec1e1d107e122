"""One visit to a LangGraph graph. It runs a copy whose nodes report to the record, which is also its checkpointer."""

import asyncio
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda, ensure_config
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import ParentCommand
from langgraph.types import Command

from cogloom.core.events import Checkpointed, VisitFinished, VisitStarted
from cogloom.engine.branches import Branch
from cogloom.engine.calls import Calls
from cogloom.engine.frame import Visit
from cogloom.engine.journal import VisitJournal
from cogloom.engine.visit import run_node
from cogloom.hooks.langgraph import pauses, tools
from cogloom.hooks.langgraph.checkpoints import Checkpoints, Entry
from cogloom.hooks.langgraph.visits import InnerVisits, as_plain
from cogloom.hooks.langgraph.watcher import Watcher, watcher
from cogloom.spec.foreign import Foreign, is_langgraph, is_tool_node
from cogloom.spec.schema import END
from cogloom.util.concurrency import setting

_journal: ContextVar[VisitJournal] = ContextVar("journal")  # Of the innermost visit.


class ForeignRun:
    def __init__(
        self, visit: Visit, foreign: Foreign | None = None, checkpoints: Checkpoints | None = None, store: Any = None
    ) -> None:
        """`checkpoints` are for one who keeps the graph's state from run to run, and `store` replaces its own."""
        foreign = foreign or visit.node.foreign
        assert foreign
        self._visit, self._foreign, self._start = visit, foreign, visit.frame.session.start
        self._entries = list(visit.past.checkpoints.get(visit.scope, ()))
        self._thread = self._start.thread or self._start.run_id
        self._checkpoints = checkpoints or Checkpoints()
        if checkpoints is None:
            self._checkpoints.restore(self._entries, self._thread)
        self._checkpoints.log, self._checkpoints.on_writes = self._log, self._finish
        self._visits, self._calls = InnerVisits(visit, self._entries), Calls(None)
        self._graph = self._copied(foreign.graph, "").copy(
            {"checkpointer": self._checkpoints, "store": store or foreign.graph.store}
        )
        self._places: dict[str, tuple[Visit, str, str]] = {}  # By task: the visit around it, its path and namespace.
        self._ended: list[str] = []  # Tasks whose probes have yet to run.
        self._probing = asyncio.Lock()

    async def to_its_end(self, given: Any) -> Mapping[str, Any]:
        """Raises Waiting while a person has to decide something."""
        journal, context = VisitJournal(self._visit, self._calls), self._visit.frame.session.tool_context
        known = {**context, "tool_context": context, "user": self._start.user, "thread_id": self._thread}
        config: RunnableConfig = {"configurable": known, "callbacks": ensure_config().get("callbacks")}
        passed = {"context": context} if context and self._graph.context_schema else {}
        pauses.together(tools.unknown_outcomes(journal))
        # It is a root of its own, and no subgraph of the walk that it is in.
        with (
            setting(var_child_runnable_config, None),
            setting(_journal, journal),
            setting(watcher, Watcher(self._visit)),
        ):
            while True:
                given = await self._going_on(journal) if self._entries else given
                final = await self._graph.ainvoke(given, config, durability="sync", **passed)
                await self._probe_ended()
                if not (await self._state("")).tasks:
                    break
                self._log({"paused": True})
            await self._probe("before", "end", self._visit, END, "")
        return final if isinstance(final, Mapping) else {"output": final}

    async def _going_on(self, journal: VisitJournal) -> Command[Any] | None:
        state, pause = await self._state(""), sum("paused" in entry for entry in self._entries)
        asking = [each for task in state.tasks if task.result is None for each in task.interrupts]
        if asking:
            replies = pauses.together(partial(pauses.reply_to, each, pause, journal) for each in asking)
            return Command(resume={each.id: reply for each, reply in zip(asking, replies, strict=True)})
        if "paused" in self._entries[-1]:
            pauses.hold_before(state.next, pause, journal)
        return None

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
                bound = tools.with_tools(bound, lambda *call: tools.recorded(_journal.get(), *call))
            elif is_langgraph(bound):
                bound = self._copied(bound, f"{path}/").copy({"checkpointer": bound.checkpointer is True or None})
                changes["subgraphs"] = [bound]
            task = RunnableLambda(self._task(bound, name, path), name=name)
            nodes[name] = nodes[name].copy({"bound": task, **changes})
        return graph.copy({"nodes": nodes})

    def _task(self, bound: Any, name: str, path: str) -> Any:
        async def task(given: Any, config: RunnableConfig) -> Any:
            namespace, _, own = config["configurable"]["checkpoint_ns"].rpartition("|")
            identity, within = own.rpartition(":")[2], _journal.get().visit
            self._places[identity] = within, path, namespace
            await self._probe_ended()
            if not self._visits.has_begun(identity):
                await self._probe("before", identity, within, path, namespace)
            visit = self._visits.begin(identity, within, name)
            await self._visit.frame.session.writer.saved()  # So that no task which has ended is done again.
            try:
                with setting(_journal, VisitJournal(visit, self._calls)), setting(watcher, Watcher(visit)):
                    return await bound.ainvoke(given, config)
            except ParentCommand:
                self._finish(identity, [])
                raise

        return task

    def _finish(self, task: str, writes: Any) -> None:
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


def _left_out(bound: Any, target: str) -> Any:
    """A model expects an answer to each of its tool calls."""
    if is_tool_node(bound):
        return tools.with_tools(bound, tools.unavailable)
    return RunnableLambda(lambda _: Command(goto=target) if target not in ("", END) else None)
