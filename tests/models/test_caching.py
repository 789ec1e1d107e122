"""Providers are asked to cache what a later request will repeat, and the cache is priced."""

import json

import pytest
from genai_prices import Usage, calc_price

import cogloom
from support.agents import one_node, verdict
from support.dialects import Said
from support.endpoint import error
from support.kinds import Provider

MARKS = ("cache_control", "cachePoint", "prompt_cache_breakpoint")
MODELS = {
    "anthropic": {"model": "anthropic:claude-sonnet-5-6"},
    "bedrock": {},
    "responses": {"model": "openai:gpt-6.1-terra"},
    "chat": {"model": "openai:anthropic/claude-sonnet-5-6"},
}


@pytest.fixture(params=MODELS)
def provider(request, endpoint, monkeypatch):
    return Provider(request.param, endpoint, monkeypatch)


def model_of(provider, **keys):
    return provider.model(**MODELS[provider.kind], **keys)


def read(page: int) -> str:
    """Reads a page."""
    return f"Page {page}. " + "Words. " * 300


@cogloom.node(reads=["input"], writes=["recalled"])
def recall(state):
    return {"recalled": f"About {state['input'][:9]}"}


def list_blocks(value):
    """Yields a prompt's texts in order, and None where a mark ends a prefix."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for member in value:
            yield from list_blocks(member)
    elif isinstance(value, dict):
        for key, member in value.items():
            if key not in (*MARKS, "type"):
                yield from list_blocks(member)
        if value.keys() & MARKS:
            yield None


def share_from_cache(provider):
    """Plays a provider's cache, and returns the share of the last prompt that it would serve."""
    cached = set()
    for sent in provider.requests:
        prompt = ""
        served = 0
        marked = set()
        for block in list_blocks([sent.get(key) for key in ("tools", "system", "messages", "input")]):
            if block is None:
                marked.add(prompt)
            else:
                prompt += block
            if prompt in cached:
                served = len(prompt)
        if provider.kind == "responses":  # OpenAI marks the end by itself.
            marked.add(prompt)
        cached |= marked
    return served / len(prompt)


def count_marks(sent):
    return sum(json.dumps(sent).count(f'"{mark}"') for mark in MARKS)


def test_each_round_of_a_tool_loop_reads_the_last_from_the_cache(provider):
    provider.says(*(Said(call=("read", {"page": page})) for page in range(8)), Said("Done."))

    run = one_node("respond", {"rounds": 30}, tools={"read": read}).run("Read on.", model=model_of(provider))

    assert run.answer == "Done."
    assert share_from_cache(provider) > 0.85
    assert max(map(count_marks, provider.requests)) <= 4


def test_a_thread_is_cached_though_what_is_recalled_changes_with_each_turn(provider):
    provider.says(Said("Noted."))
    graph = cogloom.Graph(
        start="recall",
        nodes={
            "recall": {"use": recall, "next": "reply"},
            "reply": {"use": "respond", "next": "end"},
        },
    )

    for turn in range(8):
        graph.run(f"Turn {turn}. " + "Words. " * 300, thread="t", model=model_of(provider))

    assert share_from_cache(provider) > 0.7


def test_the_evaluator_reads_the_transcript_of_its_last_verdict_from_the_cache(provider):
    judge = {"use": "evaluate", "model": "judge"}
    actor = cogloom.ScriptedModel(
        text=[*(cogloom.ScriptedModel.call("read", page=page) for page in range(10)), "Done."]
    )
    provider.says(Said(json.dumps(verdict("CONTINUE"))))
    provider.monkeypatch.delenv("COGLOOM_MODEL")
    routes = {"continue": "execute", "replan": "execute", "escalate": "end", "terminate": "end"}
    graph = cogloom.Graph(
        models={"default": actor, "judge": model_of(provider)},
        tools={"read": read},
        start="execute",
        nodes={
            "execute": {"use": "execute", "with": {"rounds": 30}, "next": "judge"},
            "judge": judge | {"routes": routes},
        },
    )

    graph.run("Read on.")

    del provider.requests[10:]  # Those after the tenth are not about an action.
    assert len(provider.requests) == 10
    assert share_from_cache(provider) > 0.6


def test_a_lone_question_is_not_written_to_a_cache_that_costs_extra(endpoint, monkeypatch):
    provider = Provider("anthropic", endpoint, monkeypatch)
    provider.says(Said("Hello."))

    one_node("prompt", {"prompt": "{{ input }}"}).run("Hi", model=model_of(provider))

    assert count_marks(provider.requests[0]) == 0


def test_caching_can_be_switched_off(provider):
    provider.says(Said("Hello."))

    one_node("respond", {"rounds": 2}, tools={"read": read}).run("Hi", model=model_of(provider, cache=False))

    assert count_marks(provider.requests[0]) == 0


def test_a_users_own_cache_control_gets_no_marks_beside_it(endpoint, monkeypatch):
    provider = Provider("anthropic", endpoint, monkeypatch)
    provider.says(Said("Hello."))
    own = {"extra_body": {"cache_control": {"type": "ephemeral", "ttl": "1h"}}}

    one_node("respond", {"rounds": 2}, tools={"read": read}).run("Hi", model=model_of(provider, request=own))

    assert count_marks(provider.requests[0]) == 1


def test_a_server_that_refuses_the_marks_is_asked_without_them(provider):
    status = 401 if provider.kind == "bedrock" else 400
    refusal = error(status, "Your request did not allow prompt caching.")
    provider.says(refusal, Said("Hello."))

    run = one_node("respond", {"rounds": 2}, tools={"read": read}).run("Hi", model=model_of(provider))

    assert run.answer == "Hello."
    assert count_marks(provider.requests[1]) == 0


LIFETIMES = {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 8000}


@pytest.mark.parametrize(
    ("provider", "usage", "listed_by", "for_an_hour"),
    [
        ("anthropic", {"cache_creation_input_tokens": 9000, "cache_read_input_tokens": 960}, "anthropic", 0),
        (
            "anthropic",
            {"cache_creation_input_tokens": 9000, "cache_read_input_tokens": 960, "cache_creation": LIFETIMES},
            "anthropic",
            8000,
        ),
        ("bedrock", {"cacheWriteInputTokens": 9000, "cacheReadInputTokens": 960}, "aws", 0),
        (
            "responses",
            {"input_tokens": 10000, "input_tokens_details": {"cached_tokens": 960, "cache_write_tokens": 9000}},
            "openai",
            0,
        ),
    ],
    indirect=["provider"],
)
def test_tokens_that_are_written_to_a_cache_are_priced(provider, usage, listed_by, for_an_hour):
    provider.says(Said("Hello.", usage=usage))
    model = model_of(provider)
    billed = Usage(
        input_tokens=10000,
        cache_read_tokens=960,
        cache_write_tokens=9000,
        cache_write_1h_tokens=for_an_hour,
        output_tokens=7,
    )

    run = one_node("respond").run("Hi", model=model)

    price = calc_price(billed, model["model"].partition(":")[2], provider_id=listed_by).total_price
    assert run.usage.cache_written_tokens == 9000
    assert run.usage.cost == pytest.approx(float(price))


@pytest.mark.parametrize("provider", ["anthropic"], indirect=True)
def test_a_models_own_price_can_name_what_a_write_costs(provider):
    provider.says(Said("Hello.", usage={"cache_creation_input_tokens": 1000}))

    run = one_node("respond").run("Hi", model=model_of(provider, price={"input": 0, "output": 0, "cache_write": 5}))

    assert run.usage.cost == pytest.approx(0.005)


@pytest.mark.parametrize("provider", ["chat"], indirect=True)
@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_message_does_not_become_a_part_which_claude_would_refuse(provider, blank):
    provider.says(Said("Hello."))
    turns = [("user", "Hi"), ("user", blank), ("assistant", "Yes?"), ("user", blank)]

    @cogloom.node(writes=["answer"])
    async def ask(state, ctx):
        return {"answer": await ctx.model([{"role": role, "content": text} for role, text in turns])}

    one_node(ask).run("Hi", model=model_of(provider))

    contents = [message["content"] for message in provider.requests[0]["messages"]]
    assert all(part["text"].strip() for content in contents if isinstance(content, list) for part in content)
