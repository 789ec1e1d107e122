"""Compiles a Program to a LangGraph StateGraph, and walks a frame through it."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

from langgraph.graph import END as LANGGRAPH_END
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command

from cogloom.core.state import Values
from cogloom.engine.frame import Frame
from cogloom.spec.program import Program
from cogloom.spec.schema import END
from cogloom.util.errors import Halt

VisitNext = Callable[[Frame], Awaitable[Values]]


def state_type(keys: Iterable[str]) -> Any:
    return TypedDict("State", dict.fromkeys(keys, Any), total=False)  # type: ignore[operator]


def goto(target: str) -> str:
    return LANGGRAPH_END if target == END else target


def add_nodes(graph: StateGraph[Any, Any, Any, Any], program: Program, action: Callable[[str], Any]) -> None:
    """Every edge is taken by a Command, so that a run can stop on any node without an edge to say so."""
    for name, node in program.nodes.items():
        labels: dict[str, list[str]] = {}
        for keys, target in node.spec.edges:
            labels.setdefault(goto(target), []).append(keys[-1])
        graph.add_node(name, action(name), destinations={target: ", ".join(words) for target, words in labels.items()})


@dataclass
class _Walk:
    frame: Frame
    visit: VisitNext
    stopped_by: BaseException | None = None


async def _step(state: Any, runtime: Runtime[_Walk]) -> Command[Any]:
    walking = runtime.context
    try:
        changed = await walking.visit(walking.frame)
    except (Exception, Halt) as error:  # Carried around LangGraph, which would add notes of its own.
        walking.stopped_by = error
        return Command()
    return Command(update=changed, goto=goto(walking.frame.next))


async def walk(frame: Frame, visit: VisitNext) -> None:
    """Visits nodes from the frame's next one to the end."""
    program = frame.program
    if frame.next == END:
        return
    # One for each node that a walk starts at, since a branch at the entry would cost every run as much as a visit.
    if frame.next not in (compiled := program.cache.setdefault("compiled", {})):
        graph: StateGraph[Any, Any, Any, Any] = StateGraph(state_type(program.keys), context_schema=_Walk)
        add_nodes(graph, program, lambda _: _step)
        graph.add_edge(START, frame.next)
        # The record is the checkpoint: it has every update, in linear space and in a format that we version.
        compiled[frame.next] = graph.compile(checkpointer=False, name=program.name)
    walking = _Walk(frame, visit)
    await compiled[frame.next].ainvoke(
        frame.values, {"recursion_limit": frame.limits.visits * len(program.nodes) + 5}, context=walking
    )
    if walking.stopped_by:
        raise walking.stopped_by
