"""What every kind of model must do, each through its real client against a scripted server."""

import json

import pytest

from support.agents import agent, events_of, one_node
from support.dialects import SIGNATURE, Said
from support.endpoint import HANG_UP, error
from support.kinds import KEY, KINDS, Provider, streamed

OPENAI_KINDS = ["chat", "responses", "langchain chat", "langchain responses"]
NOTE = {"title": "Note", "type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


@pytest.fixture(params=KINDS)
def provider(request, endpoint, monkeypatch):
    return Provider(request.param, endpoint, monkeypatch)


def asker(**settings):
    return one_node("prompt", {"prompt": "{{ input }}", **settings}, **({"output": "result"} if settings else {}))


def stock(item: str) -> str:
    """Says where an item is stocked."""
    return f"{item} is in Leeds"


def test_it_answers_with_its_settings_and_counts_tokens(provider):
    provider.says(Said("Hello."))

    run = asker().run("Hi", model=provider.model(request={"temperature": 0.25, "max_tokens": 50}))

    assert run.answer == "Hello."
    assert (run.usage.input_tokens, run.usage.output_tokens) == (40, 7)
    assert provider.settings[0]["temperature"] == 0.25
    assert provider.caps == [50]


@pytest.mark.parametrize("provider", [*OPENAI_KINDS, "anthropic"], indirect=True)
def test_further_fields_are_sent_as_they_are(provider):
    provider.says(Said("Hello."))

    asker().run("Hi", model=provider.model(request={"extra_body": {"service_tier": "auto"}}))

    assert provider.requests[0]["service_tier"] == "auto"


def test_a_typed_reply_is_enforced_by_the_provider_in_one_request(provider, recwarn):
    provider.says(Said('{"text": "Hello."}'))

    run = asker(schema=NOTE).run("Hi", model=provider.model())

    (sent,) = provider.requests
    places = ("response_format", "text", "output_config", "outputConfig", "generationConfig", "format")
    assert run.output == {"text": "Hello."}
    assert "required" in json.dumps([sent.get(place) for place in places])
    assert not [warning for warning in recwarn if "structured output" in str(warning.message)]


def test_every_reply_is_counted_though_only_the_last_is_used(provider):
    provider.says(Said("No object here."), Said('{"text": "Hello."}'))

    run = asker(schema=NOTE).run("Hi", model=provider.model())

    assert run.output == {"text": "Hello."}
    assert run.usage.input_tokens == 80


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
    if (provider.kind, end) == ("ollama", "refusal"):  # It has no word for one.
        end, words = "length", "cut off"
    provider.says(Said("The refund is 1", end=end))

    run = asker().run("Hi", model=provider.model())

    assert run.status == "failed"
    assert words in run.reason


def make_one_call_and_report(provider):
    graph = agent({"stock": stock}, plan={"strategy": "direct"}, execute={"require_tool": True, "rounds": 1})
    return graph.run("Where is Aurora?", model=provider.model())


def choice_in(sent):
    """Returns what a request lets the model do with tools, as "required", "auto" or "none"."""
    config = sent.get("toolConfig", {})
    if not sent.get("tools") and not config.get("tools"):
        return "none"
    choice = json.dumps(
        [sent.get("tool_choice"), config.get("toolChoice"), config.get("functionCallingConfig")]
    ).lower()
    if "any" in choice or "required" in choice:
        return "required"
    return "none" if "none" in choice else "auto"


def test_it_is_made_to_call_a_tool_and_then_to_stop(provider):
    provider.says(Said(call=("stock", {"item": "Aurora"})), Said("In Leeds."), error(400, "enough"))

    run = make_one_call_and_report(provider)

    first, second, *_ = provider.requests
    assert choice_in(first) == ("auto" if provider.kind == "ollama" else "required")
    assert choice_in(second) == "none"
    assert run.findings[0].text == "In Leeds."
    assert "Aurora is in Leeds" in json.dumps(second)


def test_a_model_that_cannot_be_made_to_call_a_tool_can_still_be_made_to_stop(provider):
    refusal = error(400, 'tool_choice: type "tool" and "any" are not supported for this model.')
    provider.says(refusal, Said(call=("stock", {"item": "Aurora"})), Said("In Leeds."), error(400, "enough"))

    run = make_one_call_and_report(provider)

    assert [choice_in(sent) for sent in provider.requests[1:3]] == ["auto", "none"]
    assert run.findings[0].text == "In Leeds."


@pytest.mark.parametrize("provider", [*OPENAI_KINDS, "anthropic", "gemini"], indirect=True)
@pytest.mark.parametrize("instead", [Said(call=("stock", {"item": "Borealis"})), error(400, "Bad tool_choice.")])
def test_a_server_that_ignores_or_refuses_the_order_to_answer_is_offered_no_tools(provider, instead):
    provider.says(Said(call=("stock", {"item": "Aurora"})), instead, Said("In Leeds."), error(400, "enough"))

    run = make_one_call_and_report(provider)

    assert not provider.requests[2].get("tools")
    assert "Aurora is in Leeds" in json.dumps(provider.requests[2])
    assert run.findings[0].text == "In Leeds."
    assert run.usage.tool_calls == 1


@pytest.mark.parametrize("streams", [False, True])
def test_its_reasoning_goes_back_after_a_pause(provider, streams):
    provider.says(Said(call=("stock", {"item": "Aurora"}), thinks=True), Said("In Leeds."))
    graph = one_node("respond", {"rounds": 2}, tools={"stock": {"use": stock, "approval": True}})
    events = streamed(graph, provider.model()) if streams else graph.run("Hi", model=provider.model()).events

    run = graph.resume(events[0].run_id, approve=[events[-1].pending[0].id], model=provider.model())

    _, second = provider.requests
    assert run.answer == "In Leeds."
    assert "reasoning_state" not in json.dumps(second)
    # ChatOpenAI itself drops what other providers add to Chat Completions, and Ollama signs nothing.
    assert (SIGNATURE in json.dumps(second)) == (provider.kind not in ("langchain chat", "ollama"))


@pytest.mark.parametrize("fault", [HANG_UP, error(429, "slow down", retry_after_ms=1), error(503, "Try later.")])
def test_a_passing_fault_is_retried_once_and_by_us_alone(provider, fault):
    provider.says(fault, Said("Hello."))

    run = asker().run("Hi", model=provider.model())

    assert (run.answer, len(provider.requests), len(events_of(run, "noted"))) == ("Hello.", 2, 1)


def test_a_throttle_that_speaks_of_tokens_is_no_overflow(provider):
    provider.says(error(429, "Too many tokens, please wait before trying again.", retry_after_ms=1), Said("Hello."))

    run = asker().run("Hi", model=provider.model())

    assert run.answer == "Hello."
    assert provider.requests[0] == provider.requests[1]


def test_a_request_too_large_for_the_rate_limit_is_made_smaller_and_stays_so(provider):
    too_large = error(429, "Request too large for m on tokens per min (TPM): Limit 4000, Requested 32768.")
    provider.says(too_large, Said("Hello."))
    graph = one_node("respond", models={"default": provider.model()})
    provider.monkeypatch.delenv("COGLOOM_MODEL")

    answers = [graph.run("Hi").answer for _ in range(2)]

    assert answers == ["Hello.", "Hello."]
    assert provider.caps[1:] == [1000, 1000]


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(429, "insufficient_quota: check your plan."), "quota is spent"),
        (error(400, "Could not process image"), "that image"),
    ],
)
def test_a_fault_that_no_retry_can_cure_is_sent_once(provider, fault, advice):
    provider.says(fault)

    run = asker().run("Hi", model=provider.model())

    assert advice in run.reason
    assert len(provider.requests) == 1


def test_a_refused_setting_is_left_out_with_a_note(provider):
    provider.says(error(400, "`temperature` is deprecated for this model."), Said("Hello."))

    run = asker().run("Hi", model=provider.model(request={"temperature": 0}))

    assert (run.answer, ["temperature" in each for each in provider.settings]) == ("Hello.", [True, False])
    assert "temperature" in events_of(run, "noted")[0].text


def test_an_overflow_is_compacted(provider):
    overflow = error(400, "The input token count (9000) exceeds the maximum number of tokens allowed (2000).")
    provider.says(overflow, Said("Hello."))
    messages = [{"role": role, "content": f"Remark {n}. " * 60} for n in range(12) for role in ("user", "assistant")]

    run = one_node("respond").run({"input": "Hi", "messages": messages}, model=provider.model())

    first, second = (len(json.dumps(each)) for each in provider.requests)
    assert run.answer == "Hello."
    assert second < first / 2


def test_a_wrong_key_is_named_and_not_shown(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    provider.says(error(401, f"Incorrect key: {KEY}"))

    run = asker().run("Hi", model=provider.model())

    assert "api_key" in run.reason
    assert KEY not in run.reason
    assert len(provider.requests) == 1
