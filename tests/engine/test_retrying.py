"""`retry` and `timeout` on a node."""

import asyncio

import pytest

from cogloom import Graph, ModelError, ScriptedModel, node
from support.agents import events_of, kill_after


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("cogloom.engine.visit._FIRST_WAIT", 0)


def graph_of(use, tools=None, models=None, **keys):
    return Graph(start="a", nodes={"a": {"use": use, "next": "end", **keys}}, tools=tools, models=models)


def test_a_retry_repeats_the_call_that_failed_and_no_finished_side_effect():
    paid, model = [], ScriptedModel(text=[ModelError("down"), ModelError("down"), "Paid."])

    @node(writes=["answer"])
    async def pay_and_tell(state, ctx):
        await ctx.call("pay")
        return {"answer": await ctx.model("Say so.")}

    run = graph_of(pay_and_tell, {"pay": lambda: paid.append(1)}, retry=2).run(model=model)

    assert (run.answer, run.path, paid) == ("Paid.", ["a"], [1])
    assert [event.attempt for event in events_of(run, "retried")] == [1, 2]


def test_the_last_failure_takes_on_error():
    tries = []

    @node()
    def broken(state):
        tries.append(1)
        raise ValueError("no good")

    assert (graph_of(broken, retry=2, on_error="end").run().status, len(tries)) == ("completed", 3)


def test_a_kill_does_not_grant_the_tries_again():
    tries = []

    @node()
    def broken(state):
        tries.append(1)
        raise ValueError("no good")

    graph = graph_of(broken, retry=2)
    run = graph.run()
    kill_after(run, events_of(run, "retried")[-1].seq)

    assert (graph.resume(run.run_id).status, len(tries)) == ("failed", 3 + 1)


def test_a_timeout_is_a_failure_that_can_be_retried():
    waits = [60]

    @node(writes=["answer"])
    async def slow(state):
        if waits:
            await asyncio.sleep(waits.pop())
        return {"answer": "In time."}

    run = graph_of(slow, timeout=0.2, retry=5).run()

    assert run.answer == "In time."
    assert "longer than 0.2 s" in events_of(run, "retried")[0].error


def test_a_call_that_a_timeout_cut_off_is_not_made_again_without_a_person():
    began = []

    async def pay():
        began.append(1)
        await asyncio.sleep(60)

    run = graph_of("call", {"pay": pay}, timeout=0.5, retry=3, **{"with": {"tool": "pay"}}).run()

    assert run.pending[0].kind == "unknown_outcome"
    assert len(began) <= 1  # On a slow machine, the time may be up between the record of the call and its start.


def test_under_each_only_the_item_that_failed_is_tried_again():
    seen = []

    @node(reads=["item"], writes=["result"])
    def fickle(state):
        seen.append(state["item"])
        assert seen.count("b") != 1 or state["item"] != "b"
        return {"result": state["item"].upper()}

    nodes = {"a": {"use": fickle, "each": {"in": "items", "into": "result"}, "retry": 1, "next": "end"}}
    graph = Graph(start="a", nodes=nodes, state={"items": {"default": ["a", "b"]}}, output="result")

    assert (graph.run().output, sorted(seen)) == (["A", "B"], ["a", "b", "b"])


def test_the_worst_case_counts_every_try():
    def calls(retry):
        graph = graph_of("prompt", retry=retry, **{"with": {"prompt": "Hi"}})
        return graph.worst_case(model=ScriptedModel(text="")).model_calls

    assert calls(2) == 3 * calls(0)
