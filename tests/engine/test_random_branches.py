"""What holds for any graph with branches, whichever branch is the quickest and wherever the run is killed."""

import asyncio
import random
import uuid
import zlib

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from cogloom import Graph, GraphError, ScriptedModel, load_run, node
from cogloom.engine.recorded_states import read_states
from support.agents import events_of, kill_after, prompt_of

STATE = {
    "log": {"type": "array", "default": [], "merge": "append"},
    "total": {"type": "integer", "default": 0, "merge": "sum"},
    "last": {"type": "object", "default": {}, "merge": "update"},
}


@st.composite
def shapes(draw):
    """The start, and each node's two ways out. The first leads on, and the second may lead back."""
    names = [f"n{number}" for number in range(draw(st.integers(3, 7)))]

    def among(targets):
        return draw(st.lists(st.sampled_from(targets), min_size=1, max_size=3, unique=True)) if targets else "end"

    ways = {}
    for at, name in enumerate(names):
        loops = draw(st.integers(0, 3)) == 0
        ways[name] = {"on": among(names[at + 1 :]), "other": among(names if loops else names[at + 2 :])}
    entered = {target for at, name in enumerate(names) for target in ways[name]["on"]}
    return list(dict.fromkeys([*names[:2], *(name for name in names if name not in entered)])), ways


def checksum(name, state):
    return zlib.crc32(repr([name, *(state[key] for key in STATE)]).encode())


def graph_of(shape, visits, pace):
    """All that a node writes, and its route, depend on all that it has seen. `pace` seeds how long each takes."""
    chance, model = random.Random(pace), ScriptedModel(text=prompt_of)

    @node(reads=list(STATE), writes=list(STATE), routes=["on", "other"], model_calls=1)
    async def work(state, ctx, name):
        await asyncio.sleep(chance.choice([0, 0, 0.002, 0.006]))
        seen = checksum(name, state)
        said = await ctx.model(f"{name} saw {seen}")
        return {"log": [said], "total": seen % 7, "last": {"by": name, name: seen}, "route": ["on", "other"][seen % 2]}

    start, ways = shape
    nodes = {name: {"use": work, "with": {"name": name}, "routes": routes} for name, routes in ways.items()}
    try:
        limits, models = {"visits": visits}, {"default": model}
        return Graph(start=start, nodes=nodes, state=STATE, output="log", limits=limits, models=models), model
    except GraphError as error:
        if {problem.code for problem in error.problems} != {"bad-join"}:
            raise
        return assume(False)


def outcome(run):
    writes = {event.scope: (event.node, event.update) for event in events_of(run, "visit_finished")}
    return run.status, run.output, run.path, writes


def assert_the_record_tells_what_each_visit_saw(run):
    states = {state.visit.scope: state.values for state in read_states(run.events, [], lambda _: {})}
    for event in events_of(run, "visit_finished"):
        assert checksum(event.node, states[event.scope]) == event.update["last"][event.node]


@settings(max_examples=40)
@given(shapes(), st.integers(3, 25), st.data())
def test_neither_the_pace_nor_a_kill_changes_a_run_and_none_exceeds_its_worst_case(shape, visits, data):
    (graph, _), (other, model) = graph_of(shape, visits, 1), graph_of(shape, visits, 2)
    first, second = graph.run(), other.run(run_id=uuid.uuid4().hex)

    assert outcome(second) == outcome(first)
    assert first.status in ("completed", "limit"), first.reason
    assert first.usage.model_calls <= graph.worst_case().model_calls
    assert_the_record_tells_what_each_visit_saw(first)

    kill_after(second, data.draw(st.integers(1, len(second.events) - 1)))
    killed = load_run(second.run_id)
    model.requests.clear()

    assert (killed.status, outcome(other.resume(second.run_id))) == ("interrupted", outcome(first))
    assert len(model.requests) == first.usage.model_calls - killed.usage.model_calls
