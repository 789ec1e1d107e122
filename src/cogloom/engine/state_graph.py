"""Compiles a Program to a LangGraph StateGraph, and walks a frame through it.

Each visit is sent to its node as a task. LangGraph runs the tasks of a step side by side, and then those they sent.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypedDict

from langgraph.graph import END as LANGGRAPH_END
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send

from cogloom.engine.frame import Frame, Visit
from cogloom.spec.program import Program
from cogloom.spec.schema import END
from cogloom.util.errors import Halt, StoreError, blamed_call, most_pressing

RunVisit = Callable[[Visit], Awaitable[None]]


class _NoKeys(TypedDict):
    """Each visit brings its own branch's state."""


def add_nodes(graph: StateGraph[Any, Any, Any, Any], program: Program, action: Callable[[str], Any]) -> None:
    """Adds a program's nodes to a graph. Every edge is taken by a Command, so that a run can stop on any node."""
    for name, node in program.nodes.items():
        labels: dict[str, list[str]] = {}
        for keys, target in node.spec.edges:
            labels.setdefault(LANGGRAPH_END if target == END else target, []).append(keys[-1])
        graph.add_node(name, action(name), destinations={target: ", ".join(words) for target, words in labels.items()})


class Walk:
    """Takes a frame through its graph, a step at a time.

    A branch that pauses, fails or meets a limit stays where it is, and the others go on as far as they can.
    """

    def __init__(self, frame: Frame, run_visit: RunVisit) -> None:
        self.frame = frame
        self._run_visit = run_visit
        self.under_way: dict[str, Visit] = {}  # By scope.
        # What stopped each visit, by its number. It is not raised through LangGraph, which would add notes to it.
        self._stops: dict[int, BaseException] = {}

    @property
    def stopped_by(self) -> BaseException | None:
        """The error, limit or pause to report for the whole walk, if any branch has stopped."""
        if not self._stops:
            return None
        return most_pressing([self._stops[number] for number in sorted(self._stops)])

    def step(self) -> list[Visit]:
        """Begins and returns the visits to run next. Those that a stop or a crash left open come before any new one."""
        branches = self.frame.branches
        if any(isinstance(error, StoreError) for error in self._stops.values()):
            return []  # Nothing more could be recorded.
        try:
            left_open = [branch for branch in branches.open if branch.visit not in self._stops]
            due = left_open or branches.begin_step()
            self.under_way = {visit.scope: visit for visit in map(self.frame.begin_visit, due)}
        except Exception as error:
            self._stops[0] = error  # The branches could not be joined, which is no visit's failure.
        return list(self.under_way.values())

    async def run_visit(self, visit: Visit) -> list[Visit]:
        """Runs one visit. If it is the last of its step to end, returns the visits of the next step."""
        number = visit.branch.visit
        try:
            await self._run_visit(visit)
        except (Exception, Halt) as error:
            self._stops[number] = error
            failed_call = blamed_call(error)
            if failed_call:
                self.frame.session.failed_calls.append(failed_call)
        del self.under_way[visit.scope]
        due = [] if self.under_way else self.step()
        try:
            await self.frame.session.writer.saved()
        except Exception as error:
            self._stops[number] = error
        return due


def _send_visits(walking: Walk, visits: list[Visit]) -> Command[Any]:
    return Command(goto=[Send(visit.name, (walking, visit)) for visit in visits])


async def _run_task(sent: Any) -> Command[Any]:
    walking, visit = sent
    return _send_visits(walking, await walking.run_visit(visit))


async def walk(frame: Frame, run_visit: RunVisit) -> None:
    """Visits nodes from where the frame is to the end. If any branch stops short of that, raises what stopped it."""
    walking = Walk(frame, run_visit)
    compiled = _compile(frame.program)
    first = walking.step()
    if first:
        # LangGraph's own limit is set beyond ours, with room for probes, whose visits ours does not count.
        most_steps = (frame.limits.visits + 1) * len(frame.program.nodes) + 5
        await compiled.ainvoke(_send_visits(walking, first), {"recursion_limit": most_steps})
    error = walking.stopped_by
    if error:
        raise error


def _compile(program: Program) -> Any:
    """Returns a program as a compiled LangGraph graph, which is made once and serves all its runs."""
    if "compiled" not in program.cache:
        graph: StateGraph[Any, Any, Any, Any] = StateGraph(_NoKeys)
        add_nodes(graph, program, lambda _: _run_task)
        graph.add_edge(START, LANGGRAPH_END)  # A walk may begin anywhere, so its first tasks are its input.
        # The record is the checkpoint: it has every update, in linear space and in a format that we version.
        program.cache["compiled"] = graph.compile(checkpointer=False, name=program.name)
    return program.cache["compiled"]
