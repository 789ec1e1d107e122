"""Runs of one thread take turns, and lose none of each other's writes."""

import asyncio
import contextlib
import sqlite3
import threading
from pathlib import Path

import pytest

import cogloom
from cogloom import Graph, ScriptedModel, node
from support import forked
from support.agents import one_node
from support.shell import write

CART = {"cart": {"type": "array", "default": [], "scope": "thread"}, "draft": {"type": "array"}}


@node(writes=["cart"])
async def add(state, ctx):
    cart = state["cart"]
    if state["input"] == "lamp":
        await ctx.ask("Add the lamp?")
    await asyncio.sleep(0.05)
    return {"cart": [*cart, state["input"]]}


def shop(use=add):
    return one_node(use, state=CART, output="cart")


def test_messages_that_come_at_once_are_all_kept():
    async def together():
        await shop().arun("bag", thread="t")
        return await asyncio.gather(*(shop().arun(item, thread="t") for item in ("apple", "pear", "fig")))

    assert sorted(max((run.output for run in asyncio.run(together())), key=len)) == ["apple", "bag", "fig", "pear"]


@pytest.mark.parametrize("store", ["embedded", "shared"])
def test_processes_take_turns_too(store, request):
    if store == "shared":
        request.getfixturevalue(store)
    script = """
import sys, time, cogloom
@cogloom.node(writes=["cart"])
def add(state):
    time.sleep(0.05)
    return {"cart": [*state["cart"], state["input"]]}
state = {"cart": {"default": [], "scope": "thread"}}
graph = cogloom.Graph(start="a", nodes={"a": {"use": add, "next": "end"}}, state=state)
for at in range(10):
    graph.run(f"{sys.argv[1]}{at}", thread="t")
"""
    processes = [forked.Process(["-c", write("add.py", script).read_text(), name]) for name in "ab"]

    assert [process.wait() for process in processes] == [0, 0]
    assert len(set(shop().run("fig", thread="t").output)) == 21


def test_a_waiting_run_does_not_hold_the_thread_and_picks_up_what_changed():
    _, waiting, *_ = (shop().run(item, thread="t") for item in ("apple", "lamp", "pear", "fig"))

    assert shop().resume(waiting.run_id, answer="Yes.").output == ["apple", "pear", "fig", "lamp"]


@pytest.mark.parametrize("is_in_a_subgraph", [False, True])
def test_a_write_that_was_worked_out_before_the_wait_is_a_conflict(is_in_a_subgraph):
    def step(reads, writes, then, change):
        return {"use": node(writes=[writes])(lambda state, ctx: {writes: change(state[reads], ctx)}), "next": then}

    place = "cart" if is_in_a_subgraph else "draft"
    nodes = {
        "work": step("cart", place, "ask", lambda cart, ctx: [*cart, "lamp"]),
        "ask": step(place, "cart", "end", lambda cart, ctx: ctx.ask("Sure?") and cart),
    }
    graph = Graph(start="work", nodes=nodes, state=CART, output="cart")
    graph = shop(graph) if is_in_a_subgraph else graph
    waiting, _ = graph.run(thread="t"), shop().run("pear", thread="t")

    stopped = graph.resume(waiting.run_id, answer="Yes.")

    assert stopped.status == "failed"
    assert '"cart" was changed by another run' in stopped.reason
    assert shop().run("fig", thread="t").output == ["pear", "fig"]
    assert graph.resume(waiting.run_id).status == "failed"  # It has changed again.
    assert graph.resume(waiting.run_id).output == ["lamp"]


def test_a_run_that_a_tool_starts_in_the_same_thread_does_not_wait_for_itself():
    tools = {"order": lambda: shop().run("fig", thread="t").output}

    assert one_node("call", {"tool": "order"}, tools=tools, output="result").run(thread="t").output == ["fig"]


class SlowToStart(ScriptedModel):
    def __init__(self, meanwhile):
        super().__init__(text="Hello.")
        self.ready, self._meanwhile = False, meanwhile

    async def prepare(self):
        await asyncio.to_thread(self._meanwhile)
        self.ready = True


@pytest.mark.parametrize("how", ["run", "fork"])
def test_what_is_erased_while_a_run_starts_stays_erased(memory, how):
    graph, whose = one_node("respond"), {"user": "ana", "thread": "t"}
    first = graph.run("My PIN is zebra4711", model=ScriptedModel(text="Noted."), **whose)
    model = SlowToStart(lambda: memory.forget("ana"))

    if how == "run":
        assert graph.run("Hello", model=model, **whose).status == "completed"
    else:
        with pytest.raises(cogloom.InputError, match="erased"):
            graph.fork(first.run_id, 1, model=model)

    assert "zebra" not in str(model.requests)
    assert not any(b"zebra" in file.read_bytes() for file in Path("home").rglob("*") if file.is_file())


def test_the_callers_loop_goes_on_while_the_store_is_busy():
    """The store stays locked until the loop has turned, which it could not if a write were waiting on it."""
    shop().run("warm")
    locked = threading.Event()
    other = sqlite3.connect("home/cogloom.db", check_same_thread=False, isolation_level=None)

    @node(writes=["answer"])
    async def lock(state):
        await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
        locked.set()
        return {"answer": "Done."}

    async def both():
        run = asyncio.create_task(one_node(lock).arun())
        await asyncio.to_thread(locked.wait)
        await asyncio.sleep(0.1)
        was_waiting = not run.done()
        other.execute("COMMIT")
        return was_waiting, (await run).status

    assert asyncio.run(both()) == (True, "completed")


def counter(visits, on_visit):
    @node(reads=["count"], writes=["count", "answer"], routes=["again", "done"])
    async def tick(state):
        on_visit(state["count"])
        route = "again" if state["count"] + 1 < visits else "done"
        return {"count": state["count"] + 1, "answer": f"{state['count']} " * 2000, "route": route}

    nodes = {"tick": {"use": tick, "routes": {"again": "tick", "done": "end"}}}
    state = {"count": {"type": "integer", "default": 0}}
    return Graph(start="tick", nodes=nodes, state=state, limits={"visits": visits})


@pytest.mark.parametrize("is_async", [False, True])
def test_a_visits_start_and_the_end_of_the_one_before_are_committed_when_its_node_begins(is_async):
    seen = []

    def look_from_outside(count):
        with contextlib.closing(sqlite3.connect("home/cogloom.db")) as other:
            seen.append([kind for (kind,) in other.execute("SELECT type FROM events ORDER BY seq")])

    graph = counter(2, look_from_outside)
    if is_async:
        asyncio.run(graph.arun())
    else:
        graph.run()

    assert seen[0] == ["run_started", "visit_started"]
    assert seen[1] == ["run_started", "visit_started", "visit_finished", "visit_started"]


def test_sqlites_log_stops_growing_under_a_callers_loop():
    run = asyncio.run(counter(400, lambda count: None).arun())

    assert run.status == "completed"
    assert Path("home/cogloom.db-wal").stat().st_size < 7e6
