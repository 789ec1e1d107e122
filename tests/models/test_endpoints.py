"""Faults, streams and usage, as servers really send them over HTTP on loopback."""

import asyncio
import socket

import pytest

from cogloom import Graph, InputError, node
from support.agents import events_of, one_node
from support.endpoint import Raw, Stream, completion, delta, error

NOW = {"retry_after": 0}


def asker(**keys):
    return one_node("prompt", {"prompt": "{{ input }}"}, **keys)


def streamed(graph, **arguments):
    async def gather():
        return [event async for event in graph.astream("Hi", **arguments)]

    return asyncio.run(gather())


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "slow down", **NOW),
        error(503, "busy", **NOW),
        Raw({"error": {"message": "upstream died"}}),
        Raw('{"cho'),
    ],
)
def test_a_passing_fault_is_retried(endpoint, fault):
    endpoint.script(text=[fault, "Hello."])

    run = asker().run("Hi")

    assert (run.answer, len(endpoint.requests), run.usage.model_calls) == ("Hello.", 2, 1)


def test_retries_are_bounded_and_wait_as_long_as_the_server_asks(endpoint):
    endpoint.script(text=error(429, "slow down", retry_after=0.1))

    run = asker().run("Hi")

    assert (run.status, len(endpoint.requests)) == ("failed", 4)
    assert [note.text[-9:] for note in events_of(run, "noted")] == ["in 0.1 s."] * 3
    assert run.usage.seconds >= 0.3


@pytest.mark.parametrize("fault", [error(400, "no"), error(401, "no"), error(429, "no", retry_after=86400)])
def test_a_fault_that_will_not_pass_is_not_retried(endpoint, fault):
    endpoint.script(any=fault)

    run = one_node("prompt", {"prompt": "{{ input }}", "schema": {"type": "object"}}).run("Hi")

    assert (run.status, len(endpoint.requests)) == ("failed", 1)
    assert str(fault.status) in run.reason


@pytest.mark.parametrize(
    "broken",
    [
        Stream([delta(content="Hel")], stall=True),
        Stream([delta(content="Hel")]),
        Stream([delta(content="Hel"), {"error": {"message": "overloaded"}}]),
    ],
)
def test_a_broken_stream_is_retried_and_listeners_are_told_to_start_again(endpoint, monkeypatch, broken):
    monkeypatch.delenv("COGLOOM_MODEL")
    endpoint.script(text=[broken, "Hello."])

    events = streamed(asker(models={"default": {"model": "openai:m", "timeout": 2}}))

    pieces = [(event.text, event.restart) for event in events if event.type == "text"]
    assert pieces == [("Hel", False), ("Hell", True), ("o.", False)]
    assert events[-1].answer == "Hello."


def test_thinking_is_recorded_but_neither_streamed_nor_answered(endpoint):
    endpoint.script(text="<think>hmm</think>\nHello.")

    events = streamed(asker())

    assert "".join(event.text for event in events if event.type == "text") == events[-1].answer == "Hello."
    assert "hmm" in next(event for event in events if event.type == "model_called").reply.text


def test_a_server_that_does_not_stream_still_answers_a_stream(endpoint):
    endpoint.script(text=completion("Hello."))

    assert [event.text for event in streamed(asker()) if event.type == "text"] == ["Hello."]


def test_missing_usage_is_estimated_labelled_and_limited(endpoint):
    endpoint.script(text=completion("word " * 80, usage=None))
    nodes = {"talk": {"use": "prompt", "with": {"prompt": "Hi"}, "next": "talk", "on_error": "end"}}

    run = Graph(start="talk", nodes=nodes, limits={"tokens": 1000}).run()

    assert run.status == "limit"
    assert run.usage.estimated is True
    assert run.usage.cost is None
    assert 800 < run.usage.tokens <= 1000


def test_cost_follows_the_price_with_cached_tokens_cheaper(endpoint, monkeypatch):
    monkeypatch.delenv("COGLOOM_MODEL")
    reply = completion("Hello.", usage=(1000, 100))
    reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": 400}
    endpoint.script(text=reply)

    run = asker(models={"default": {"model": "openai:m", "price": {"input": 1, "output": 10, "cached": 0.5}}}).run("Hi")

    assert (run.usage.tokens, run.usage.cached_tokens, run.usage.cost) == (1100, 400, 0.0018)


def test_messages_have_one_leading_system_message_and_alternate(endpoint):
    roles = ["assistant", "system", "user", "user", "system", "assistant", "assistant", "user"]

    @node(writes=["answer"])
    async def chat(state, ctx):
        return {"answer": await ctx.model([{"role": role, "content": str(n)} for n, role in enumerate(roles)])}

    endpoint.script(text="Hello.")
    one_node(chat).run()

    sent = endpoint.requests[0]["messages"]
    assert [message["role"] for message in sent] == ["system", *["user", "assistant"] * 2, "user"]
    assert [sent[0]["content"], sent[3]["content"]] == ["1\n\n4", "2\n\n3"]


def test_the_other_name_for_the_length_limit_is_used_when_the_server_wants_it(endpoint):
    refusal = error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    endpoint.script(text=lambda request: refusal if "max_tokens" in request else "Hello.")

    assert asker().run("Hi").answer == "Hello."
    assert endpoint.requests[1]["max_completion_tokens"] == 4096


def test_each_node_gets_its_own_model_and_request_settings(endpoint, monkeypatch):
    monkeypatch.delenv("COGLOOM_MODEL")
    endpoint.script(text="Hello.")
    cheap = {"model": "openai:small:8b", "api_key": "k", "request": {"temperature": 1, "seed": 7}}
    ask = {"use": "prompt", "with": {"prompt": "Hi"}}
    graph = Graph(
        start="a",
        models={"default": "openai:large", "cheap": cheap},
        nodes={"a": ask | {"next": "b"}, "b": ask | {"model": "cheap", "request": {"temperature": 0}, "next": "end"}},
    )

    graph.run()
    graph.run(model="openai:other")

    assert [request["model"] for request in endpoint.requests] == ["large", "small:8b", "other", "other"]
    assert (endpoint.requests[1]["temperature"], endpoint.requests[1]["seed"]) == (0, 7)
    assert endpoint.headers[1]["Authorization"] == "Bearer k"


def test_a_missing_key_is_found_before_the_run_starts():
    with pytest.raises(InputError, match="OPENAI_API_KEY"):
        asker().run("Hi", model="openai:gpt-5-mini")


def test_a_server_that_is_not_there_is_named(monkeypatch):
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unserved.getsockname()[1]}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", address)

        run = asker().run("Hi", model="openai:m")

    assert f"{address} cannot be reached" in run.reason


def test_half_an_answer_that_ends_in_an_error_is_not_an_answer(endpoint):
    endpoint.script(text=[completion("The answer is par", "error"), "hmm\n</think>\n\nParis"])

    assert asker().run("Hi").answer == "Paris"
