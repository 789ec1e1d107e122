"""A graph as a LangGraph graph that someone else drives, alone or as a node of their own."""

import asyncio
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from cogloom.core.events import RunResumed
from cogloom.core.run import Run
from cogloom.engine.finish import finish
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.run import STOPS, begin
from cogloom.engine.state_graph import add_nodes, goto, state_type
from cogloom.engine.threads import changed_since
from cogloom.engine.visit import visit_next
from cogloom.spec.bind_state import RUN_KEY
from cogloom.spec.program import Program
from cogloom.spec.schema import END
from cogloom.stores.threads import room_of
from cogloom.util.concurrency import blocking, unblocked
from cogloom.util.errors import Halt


async def _take_turn(frame: Frame) -> dict[str, Any]:
    session = frame.session
    await session.thread.acquire()
    stored = await unblocked(session.record.thread_values, session.start.user, room_of(session.start))
    if changed := changed_since(frame.program, session.events, stored):
        session.emit(moved := RunResumed(update=changed))
        session.unread |= frame.apply(moved).keys()
    return changed


def hosted(program: Program, options: Options) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Each invocation is a run like any other: limited and recorded."""
    frames: dict[str, Frame] = {}
    # A host's `messages` has a reducer and objects of its own, so the conversation stays on our side.
    shown = [key for key in program.keys if key != "messages"]

    async def end_abandoned() -> None:
        """A host that stops between two nodes does not say so."""
        for run_id, frame in list(frames.items()):
            if frame.budget.seconds > frame.limits.seconds and frames.pop(run_id, None) is frame:
                await finish(frame, asyncio.CancelledError())

    async def step(name: str, state: dict[str, Any]) -> Command[Any]:
        frame = frames.pop(state.get(RUN_KEY, {}).get("run_id"), None)
        changed: dict[str, Any] = {}
        if frame is None:  # The first node, or a host that has resumed from its own checkpoint elsewhere.
            await end_abandoned()
            frame = await begin(program, {key: state[key] for key in shown if state.get(key) is not None}, options)
            changed = dict(frame.values)
        elif frame.session.start.thread is not None:
            changed = await _take_turn(frame)
        frame.next = name
        with frame.session.at_work():
            try:
                changed |= await visit_next(frame)
            except STOPS as error:
                await finish(frame, error)
                if not isinstance(error, Halt):
                    raise
            else:
                if frame.next == END:
                    await finish(frame, None)
        changed = {key: value for key, value in changed.items() if key in shown}
        if frame.session.is_over:
            return Command(update=changed | {RUN_KEY: Run.of(frame.session.events).model_dump(mode="json")})
        await frame.session.thread.release()  # The host may never come back.
        frames[frame.session.start.run_id] = frame
        return Command(update=changed | {RUN_KEY: {"run_id": frame.session.start.run_id}}, goto=goto(frame.next))

    def action(name: str) -> RunnableLambda[Any, Any]:
        async def asynchronous(state: dict[str, Any]) -> Command[Any]:
            return await step(name, state)

        return RunnableLambda(lambda state: blocking(step(name, state)), asynchronous, name=name)

    inputs = state_type(["input", *program.spec.inputs, *program.spec.state])
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(state_type([*shown, RUN_KEY]), input_schema=inputs)
    add_nodes(graph, program, action)
    graph.add_edge(START, program.start)
    return graph.compile(name=program.name).with_config(
        recursion_limit=program.spec.limits.visits * len(program.nodes) + 5
    )
