"""A provider that is crowded or down."""

import asyncio
import json
import threading
import time

import pytest

from cogloom import GraphError, InputError, ScriptedModel
from support.agents import events_of, one_node
from support.endpoint import Raw, completion, error
from support.providers import CALL, asker, notes, stock
from support.shell import cli, cli_json, write

pytestmark = pytest.mark.usefixtures("graphs_choose_their_models")


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        (error(429, "Slow down", retry_after_ms=200_000, retry_after=1), 200),
        (error(429, "Rate limit reached. Please try again in 3m20.4s."), 200),
        (Raw([{"error": {"message": "Quota", "details": [{"retryDelay": "200s"}]}}], 429), 200),
    ],
)
def test_a_delay_is_read_wherever_it_is_given(endpoint, fault, wait):
    endpoint.script(text=fault)

    assert f"a wait of {wait} s" in asker().run("Hi").reason


def test_calls_slow_down_together_for_a_server_that_takes_two_at_once(endpoint):
    seats = threading.Semaphore(2)

    def crowded(request):
        if not seats.acquire(blocking=False):
            return error(429, "Too many concurrent requests")
        time.sleep(0.05)
        seats.release()
        return "Hello."

    async def many():
        return await asyncio.gather(*(asker(retries=1).arun("Hi") for _ in range(20)))

    endpoint.script(text=crowded)

    assert [run.answer for run in asyncio.run(many())] == ["Hello."] * 20


def test_fallbacks_are_asked_in_turn_and_recorded_without_anothers_reasoning(endpoint):
    def served(request):
        is_first = request["messages"][-1]["role"] == "user"
        if request["model"] == "m" and is_first:
            return completion(tool_calls=[CALL], reasoning_content="Hm.")
        return "In Leeds." if request["model"] == "last" else error(503, "down")

    endpoint.script(text=served)
    models = {
        "default": {"model": "openai:m", "retries": 0, "fallback": "spare"},
        "spare": {"model": "openai:spare", "retries": 0, "fallback": ["default", "openai:last"]},
    }

    run = one_node("respond", {"rounds": 2}, tools={"stock": stock}, models=models).run("Where?")

    calls = [(call.model[7:], bool(call.error)) for call in events_of(run, "model_called")]
    assert calls == [("m", False), ("m", True), ("spare", True), ("last", False)]
    assert run.answer == "In Leeds."
    assert "Falling back to openai:last" in notes(run)
    assert "Hm." not in json.dumps(endpoint.requests[-1])


def test_a_fallback_counts_in_the_worst_case_and_replays(endpoint):
    endpoint.script(text=lambda request: "Hello." if request["model"] == "b" else error(400, "no"))
    nodes = "start: a\nnodes: {a: {use: respond, next: end}}"
    graph = write("graph.yaml", f"models: {{default: {{model: 'openai:a', fallback: 'openai:b'}}}}\n{nodes}")
    suite = write("suite.yaml", "graph: graph.yaml\nscenarios: [{input: Hi, answer: Hello}]\nevaluators: [contains]")

    assert cli_json("check", graph)["worst_case"]["model_calls"] == 2
    assert cli("eval", suite, "--record").returncode == 0
    assert (cli_json("eval", suite, "--replay", "all")["scores"], len(endpoint.requests)) == ({"contains": 1}, 2)


def test_a_fallback_that_is_no_role_is_named():
    with pytest.raises(GraphError, match=r'no model "spar"\. Did you mean "spare"'):
        one_node("respond", models={"default": {"model": "openai:m", "fallback": "spar"}, "spare": "openai:s"})
    with pytest.raises(InputError, match='fallback "spare"'):
        one_node("respond").run("Hi", model={"use": ScriptedModel(), "fallback": "spare"})
