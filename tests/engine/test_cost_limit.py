import json

import pytest
from langchain_openai import ChatOpenAI

import cogloom
from support.endpoint import completion, tool_calls
from support.jobs import plain

PRICED = {"model": "openai:private", "price": {"input": 3, "output": 15}}


def page(number: int) -> str:
    return f"Page {number}. " + "Some plain words. " * 220


def reading_on(request):
    """Asks for one page after another, and counts four characters to a token."""
    reply = tool_calls(("", "page", json.dumps({"number": len(request["messages"])})))
    reply.body["usage"] = {"prompt_tokens": len(json.dumps(request["messages"])) // 4, "completion_tokens": 16}
    return reply


@pytest.fixture
def reader(endpoint, graphs_choose_their_models):
    endpoint.script(any=reading_on)
    return lambda model, **keys: plain(model, {"page": {"use": page, "read_only": True}}, {"rounds": 50}, **keys)


def test_a_run_stops_within_one_call_of_its_limit_on_cost(reader):
    graph = reader(PRICED, limits={"cost": 0.5})

    stopped = graph.run("Read.")
    further = graph.resume(stopped.run_id, limits={"cost": 0.8})

    assert stopped.status == "limit"
    assert "The limit on cost (0.5)" in stopped.reason
    assert 0.43 < stopped.usage.cost <= 0.5
    assert 0.72 < further.usage.cost <= 0.8


def test_a_listed_price_will_do(reader):
    run = reader("openai:gpt-4o", limits={"cost": 0.05}).run("Read.")

    assert run.status == "limit"
    assert 0.03 < run.usage.cost <= 0.05


def test_a_reply_is_capped_at_what_is_left(endpoint, graphs_choose_their_models):
    endpoint.script(any=completion("It begins", finish="length"))

    run = plain(PRICED, {}, limits={"cost": 0.003}).run("Write a book.")

    assert endpoint.requests[0]["max_tokens"] < 0.003 / 15e-6
    assert "cost (0.003) was reached in the middle of a reply" in run.reason


@pytest.mark.parametrize("place", ["own", "fallback", "sub-agent"])
def test_a_model_with_no_price_is_an_error_before_the_run(endpoint, reader, place):
    limits = {"cost": 1}
    if place == "sub-agent":
        graph = plain(PRICED, {"expert": reader("openai:unknown")}, limits=limits)
    else:
        graph = reader("openai:unknown" if place == "own" else PRICED | {"fallback": "openai:unknown"}, limits=limits)

    with pytest.raises(cogloom.InputError, match="openai:unknown has no known price"):
        graph.run("Read.")
    assert endpoint.requests == []


def test_a_sub_agent_spends_its_parents_money(endpoint, reader):
    expert = reader(PRICED)
    ask = {"use": "call", "with": {"tool": "expert", "arguments": {"task": "Read."}}, "next": "end"}

    run = cogloom.Graph(start="ask", nodes={"ask": ask}, tools={"expert": expert}, limits={"cost": 0.05}).run()

    assert run.status == "limit"
    assert 0.03 < run.usage.cost <= 0.05


@pytest.mark.parametrize(("name", "reason"), [("gpt-4o", "The limit on cost"), ("unknown", "no known price")])
def test_a_langchain_model_is_held_to_it(endpoint, name, reason):
    endpoint.script(any=completion("Yes.", usage=(4000, 0)))

    @cogloom.node
    def own(state):
        for _ in range(10):
            ChatOpenAI(model=name, base_url=endpoint.url, api_key="none").invoke("Well?")

    run = cogloom.Graph(start="a", nodes={"a": {"use": own, "next": "end"}}, limits={"cost": 0.03}).run()

    assert reason in run.reason
    assert len(endpoint.requests) <= 3
