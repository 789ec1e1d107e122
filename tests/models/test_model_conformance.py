"""What every kind of model must do, each through its real client against a scripted server."""

import asyncio
import json
from dataclasses import dataclass
from functools import partial

import pytest
from langchain_openai import ChatOpenAI

from support import dialects
from support.agents import agent, events_of, one_node
from support.dialects import SIGNATURE, Said
from support.endpoint import HANG_UP, error

NOTE = {"title": "Note", "type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
KEY = "made-up-key-0123456789"


def langchain(url, **keys):
    return ChatOpenAI(model="m", base_url=url, api_key=KEY, max_retries=0, stream_usage=True, **keys)


KINDS = {
    "chat": (dialects.chat, lambda url: {"model": "openai:m"}),
    "responses": (dialects.responses, lambda url: {"model": "openai:m", "api": "responses"}),
    "langchain chat": (dialects.chat, lambda url: {"use": langchain(url).with_retry(stop_after_attempt=1)}),
    "langchain responses": (dialects.responses, lambda url: {"use": langchain(url, use_responses_api=True)}),
    "anthropic": (dialects.anthropic, lambda url: {"model": "anthropic:m", "base_url": url[:-3], "api_key": KEY}),
}


@dataclass
class Provider:
    kind: str
    endpoint: object

    def says(self, *replies):
        dialect = KINDS[self.kind][0]
        self.endpoint.script(any=[partial(dialect, each) if isinstance(each, Said) else each for each in replies])

    def model(self, **keys):
        return KINDS[self.kind][1](self.endpoint.url) | keys

    @property
    def caps(self):
        return [next(value for key, value in each.items() if key.startswith("max_")) for each in self.endpoint.requests]


@pytest.fixture(params=KINDS)
def provider(request, endpoint):
    endpoint.served |= {"/v1/responses", "/v1/messages"}
    return Provider(request.param, endpoint)


def asker(**settings):
    return one_node("prompt", {"prompt": "{{ input }}", **settings}, **({"output": "result"} if settings else {}))


def stock(item: str) -> str:
    """Says where an item is stocked."""
    return f"{item} is in Leeds"


def streamed(graph, model):
    async def gather():
        return [event async for event in graph.astream("Hi", model=model)]

    return asyncio.run(gather())


def test_it_answers_with_its_settings_and_counts_tokens(provider):
    provider.says(Said("Hello."))
    request = {"temperature": 0.25, "max_tokens": 50, "extra_body": {"service_tier": "auto"}}

    run = asker().run("Hi", model=provider.model(request=request))

    (sent,) = provider.endpoint.requests
    assert (run.answer, run.usage.input_tokens, run.usage.output_tokens) == ("Hello.", 40, 7)
    assert (sent["temperature"], sent["service_tier"], provider.caps) == (0.25, "auto", [50])


def test_it_streams(provider):
    provider.says(Said("Hello.", thinks=True))

    events = streamed(one_node("respond"), provider.model())

    assert [event.text for event in events if event.type == "text"] == ["Hel", "lo."]
    (tokens,) = [event.reply.tokens for event in events if event.type == "model_called"]
    assert (events[-1].answer, tokens.input, tokens.output) == ("Hello.", 40, 7)


def test_a_cut_off_object_is_asked_for_again(provider):
    provider.says(Said('{"text": "Hel', end="length"), Said('{"text": "Hello."}'))

    assert asker(schema=NOTE).run("Hi", model=provider.model()).output == {"text": "Hello."}


@pytest.mark.parametrize(("end", "words"), [("length", "cut off"), ("refusal", "refused")])
def test_half_an_answer_or_a_refusal_does_not_pass_for_an_answer(provider, end, words):
    provider.says(Said("The refund is 1", end=end))

    run = asker().run("Hi", model=provider.model())

    assert run.status == "failed"
    assert words in run.reason


def test_it_is_made_to_call_a_tool_and_then_to_stop(provider):
    provider.says(Said(call=("stock", {"item": "Aurora"})), Said("In Leeds."), error(400, "enough"))
    graph = agent({"stock": stock}, plan={"strategy": "direct"}, execute={"require_tool": True, "rounds": 1})

    run = graph.run("Where is Aurora?", model=provider.model())

    first, second, *_ = provider.endpoint.requests
    assert first["tool_choice"] in ("required", {"type": "any"})
    assert second["tool_choice"] in ("none", {"type": "none"})
    assert run.findings[0].text == "In Leeds."
    assert "Aurora is in Leeds" in json.dumps(second)


@pytest.mark.parametrize("streams", [False, True])
def test_its_reasoning_goes_back_after_a_pause(provider, streams):
    provider.says(Said(call=("stock", {"item": "Aurora"}), thinks=True), Said("In Leeds."))
    graph = one_node("respond", {"rounds": 2}, tools={"stock": {"use": stock, "approval": True}})
    events = streamed(graph, provider.model()) if streams else graph.run("Hi", model=provider.model()).events

    run = graph.resume(events[0].run_id, approve=[events[-1].pending[0].id], model=provider.model())

    _, second = provider.endpoint.requests
    assert run.answer == "In Leeds."
    assert "reasoning_state" not in json.dumps(second)
    # ChatOpenAI itself drops what other providers add to Chat Completions.
    assert (SIGNATURE in json.dumps(second)) == (provider.kind != "langchain chat")


@pytest.mark.parametrize("fault", [HANG_UP, error(429, "slow down", retry_after_ms=1), error(529, "overloaded")])
def test_a_passing_fault_is_retried_once_and_by_us_alone(provider, fault):
    provider.says(fault, Said("Hello."))

    run = asker().run("Hi", model=provider.model())

    assert (run.answer, len(provider.endpoint.requests), len(events_of(run, "noted"))) == ("Hello.", 2, 1)


def test_a_refused_setting_is_left_out_with_a_note(provider):
    provider.says(error(400, "`temperature` is deprecated for this model."), Said("Hello."))

    run = asker().run("Hi", model=provider.model(request={"temperature": 0}))

    assert (run.answer, ["temperature" in each for each in provider.endpoint.requests]) == ("Hello.", [True, False])
    assert "temperature" in events_of(run, "noted")[0].text


def test_an_overflow_is_compacted(provider):
    overflow = error(400, "The input token count (9000) exceeds the maximum number of tokens allowed (2000).")
    provider.says(overflow, Said("Hello."))
    messages = [{"role": role, "content": f"Remark {n}. " * 60} for n in range(12) for role in ("user", "assistant")]

    run = one_node("respond").run({"input": "Hi", "messages": messages}, model=provider.model())

    first, second = (len(json.dumps(each)) for each in provider.endpoint.requests)
    assert run.answer == "Hello."
    assert second < first / 2


def test_a_wrong_key_is_named_and_not_shown(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.says(error(401, f"Incorrect key: {KEY}"))

    run = asker().run("Hi", model=provider.model())

    assert "api_key" in run.reason
    assert KEY not in run.reason
    assert len(provider.endpoint.requests) == 1
