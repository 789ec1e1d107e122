"""Every route of a tool call, through every kind of stop. Each pays once."""

import asyncio
import threading
from dataclasses import dataclass, field

import pytest
from langchain_core.tools import ToolException

import cogloom
from support.agents import events_of, kill_after
from support.routes import LANGCHAINS, OURS, graph_for, invoke_on_the_loop

DOUBT = 'pay({"order": "A7"}) may or may not have taken effect.'


@dataclass
class Shop:
    """Each fault is a function that is called, once, after the tool has had its effect."""

    route: object
    done: list = field(default_factory=list)
    faults: dict = field(default_factory=dict)

    def graph(self, **keys):
        def pay(order: str) -> str:
            return self._do("pay")

        def ship(order: str) -> str:
            return self._do("ship")

        return graph_for(self.route, pay, ship, **keys)

    def _do(self, name):
        self.done.append(name)
        self.faults.pop(name, lambda: None)()
        return f"{name} done"


def raising(error):
    def fault():
        raise error

    return fault


def settled(graph, run):
    """A person says that the payment took effect."""
    (pending,) = run.pending
    assert (pending.kind, pending.tool) == ("unknown_outcome", "pay")
    return graph.resume(run.run_id, answer={pending.id: "pay done"})


def kill_during_the_call(shop):
    graph = shop.graph()
    run = graph.run("Go")
    kill_after(run, events_of(run, "tool_started")[0].seq)
    shop.done.remove("ship")

    return settled(graph, graph.resume(run.run_id))


def kill_after_the_call(shop):
    graph = shop.graph()
    run = graph.run("Go")
    kill_after(run, events_of(run, "tool_finished")[0].seq)
    shop.done.remove("ship")

    return graph.resume(run.run_id)


def timeout(shop):
    graph, is_over = shop.graph(timeout=3, retry=2), threading.Event()
    shop.faults["pay"] = lambda: is_over.wait(60)
    if shop.route is invoke_on_the_loop:  # Nothing can cut that call off, so it ends and its try is then too late.
        shop.faults["pay"] = lambda: is_over.wait(3.1)
        return graph.run("Go")
    try:
        return settled(graph, graph.run("Go"))
    finally:
        is_over.set()


def own_error_under_retry(shop):
    graph = shop.graph(retry=2)
    shop.faults["pay"] = raising(TimeoutError("read timed out"))

    return settled(graph, graph.run("Go"))


def own_error_and_the_next_turn(shop):
    graph = shop.graph()
    shop.faults["pay"] = raising(TimeoutError("read timed out"))
    first = graph.run("Go", thread="t")
    if first.status == "waiting":  # Its model asked again at once.
        return settled(graph, first)
    assert first.unresolved == [DOUBT]

    return settled(graph, graph.run("Try again", thread="t"))


def own_error_and_a_resume(shop):
    graph = shop.graph()
    shop.faults["pay"] = raising(TimeoutError("read timed out"))

    return settled(graph, graph.resume(graph.run("Go").run_id))


def certain_failure_under_retry(shop):
    shop.faults["ship"] = raising(ToolException("Nothing was shipped."))
    run = shop.graph(retry=1).run("Go")
    shop.done.remove("ship")
    return run


def certain_failure_and_a_resume(shop):
    graph = shop.graph()
    shop.faults["ship"] = raising(cogloom.ToolError("Nothing was shipped."))
    run = graph.run("Go")
    shop.done.remove("ship")
    return run if run.status == "completed" else graph.resume(run.run_id)


def question(shop):
    graph = shop.graph(ship_needs_approval=True)
    waiting = asyncio.run(graph.arun("Go"))
    assert shop.done == ["pay"]

    return graph.resume(waiting.run_id, approve=[waiting.pending[0].id])


def fork(shop):
    graph = shop.graph()
    forked = graph.fork(graph.run("Go").run_id, 1)

    return graph.fork(forked.run_id, 1)


def replay(shop):
    suite = (shop.graph(), [{"input": "Go", "ground_truth": "Done."}], ["exact"])
    cogloom.evaluate(*suite, record=True, recording="calls.json")

    made = cogloom.evaluate(*suite, replay="all", recording="calls.json")

    assert made.passed
    return cogloom.load_run(made.scenarios[0].run_ids[0])


STOPS = [
    kill_during_the_call,
    kill_after_the_call,
    timeout,
    own_error_under_retry,
    own_error_and_the_next_turn,
    own_error_and_a_resume,
    certain_failure_under_retry,
    certain_failure_and_a_resume,
    question,
    fork,
    replay,
]


@pytest.mark.parametrize("stop", STOPS, ids=lambda stop: stop.__name__)
@pytest.mark.parametrize("route", OURS + LANGCHAINS, ids=lambda route: route.__name__)
def test_each_action_is_made_once(route, stop):
    shop = Shop(route)

    run = stop(shop)

    assert (run.status, run.answer) == ("completed", "Done."), run.reason
    assert shop.done == ["pay", "ship"]
    assert DOUBT not in run.unresolved
