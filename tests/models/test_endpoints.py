"""Servers as they really answer, over HTTP on loopback."""

import asyncio
import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cogloom import Graph, InputError, node
from cogloom.models.parse import final_object
from support.agents import agent, echo, events_of, one_node, plan, verdict
from support.endpoint import Raw, Stream, completion, delta, error, tool_calls

NOTE = {"title": "Note", "type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TRICKY = {"text": 'use ```json {"a": 1}``` and </think> or }'}
NOW = {"retry_after": 0}


def asker(**keys):
    return one_node("prompt", {"prompt": "{{ input }}"}, **keys)


def typed():
    return one_node("prompt", {"prompt": "{{ input }}", "schema": NOTE}, output="result")


def streamed(graph, **arguments):
    async def gather():
        return [event async for event in graph.astream("Hi", **arguments)]

    return asyncio.run(gather())


@pytest.mark.parametrize(
    "wrapping",
    [
        "```json\n%s\n```",
        "Sure! Here it is: %s. Anything {else}?",
        '<think>Maybe {"text": "draft"}</think>\n%s',
        'First {"text": "draft"}, but finally %s',
        'Maybe {"text": broken}.</think>%s',
    ],
)
def test_the_final_object_is_found_unchanged(endpoint, wrapping):
    endpoint.script(Note=wrapping % json.dumps(TRICKY))

    run = typed().run("Hi")

    assert (run.output, len(endpoint.requests)) == (TRICKY, 1)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(), JSON, max_size=3), st.text(st.characters(exclude_characters="{")), st.data())
def test_any_object_survives_any_prose_and_no_part_of_one_passes_for_it(value, prose, data):
    text = json.dumps(value)

    assert final_object(prose + text + prose) == value
    with pytest.raises(ValueError, match="JSON"):
        final_object(text[: data.draw(st.integers(0, len(text) - 1))])


@pytest.mark.parametrize(
    ("reply", "words", "requests"),
    [
        ("I have no idea.", "no JSON object", 3),
        ('{"wrapper": {"text": "inner"}, oops}', "JSON is broken", 3),
        ('<think>{"text": "draft"}', "empty", 3),
        (completion(None), "empty (no content)", 3),
        (completion(None, refusal="I cannot help."), "refused: I cannot help", 1),
        (completion('{"text": "whole, as it happens"}', finish="length"), "cut off", 3),
    ],
)
def test_an_unusable_reply_is_an_error_that_names_its_kind(endpoint, reply, words, requests):
    endpoint.script(Note=reply)

    run = typed().run("Hi")

    assert (run.status, run.output, len(endpoint.requests)) == ("failed", None, requests)
    assert words in run.reason


def test_a_cut_off_plan_never_runs(endpoint):
    cut_off = completion(json.dumps(plan("delete everything")), finish="length")
    endpoint.script(Plan=cut_off, text=echo, EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent().run("Go.")

    assert [finding.goal for finding in run.findings] == ["Go."]


def test_a_refused_schema_falls_back_and_is_remembered(endpoint):
    endpoint.script(any=lambda r: error(400, "response_format is not supported") if "response_format" in r else TRICKY)
    graph = typed()

    first, second = graph.run("Hi"), graph.run("Hi")

    formats = [request.get("response_format", {}).get("type") for request in endpoint.requests]
    assert formats == ["json_schema", "json_object", None, None]
    assert '"required": ["text"]' in endpoint.requests[-1]["messages"][0]["content"]
    assert (first.output, second.output, first.usage.model_calls) == (TRICKY, TRICKY, 1)


def test_an_ignored_schema_moves_into_the_prompt_and_stays_there(endpoint):
    endpoint.script(any=lambda request: TRICKY if "JSON Schema" in str(request["messages"]) else "Hello there!")
    graph = typed()

    assert [(run.output, run.usage.model_calls) for run in (graph.run("Hi"), graph.run("Hi"))] == [
        (TRICKY, 2),
        (TRICKY, 1),
    ]


def test_built_in_schemas_keep_their_names_and_suit_strict_servers(endpoint):
    endpoint.script(Plan=plan("a"), text="Done.", EvaluationResult=verdict("TERMINATE", 0.3))

    agent().run("Go.")

    asked = [request["response_format"]["json_schema"] for request in endpoint.requests if "response_format" in request]
    assert [(each["name"], each["strict"]) for each in asked] == [("Plan", True), ("EvaluationResult", True)]
    assert all(each["schema"]["additionalProperties"] is False for each in asked)


@pytest.mark.parametrize("reply", [{"value": [1, 2]}, "```json\n[1, 2]\n```"])
def test_a_list_can_be_asked_for(endpoint, reply):
    endpoint.script(any=reply)
    schema = {"type": "array", "items": {"type": "integer"}}

    assert one_node("prompt", {"prompt": "Hi", "schema": schema}, output="result").run().output == [1, 2]


def run_with_tool(endpoint, *replies):
    ran = []

    def stamp(label: str = "blank") -> str:
        ran.append(label)
        return f"stamped {label}"

    endpoint.script(text=[*replies, "stamped"], EvaluationResult=verdict("ESCALATE"))
    run = agent({"stamp": stamp}, plan={"strategy": "direct"}).run("Stamp it.")
    return run, ran, endpoint.requests[len(replies)]["messages"]


@pytest.mark.parametrize(
    ("calls", "labels"),
    [
        ([("a", "stamp", {"label": "x"})], ["x"]),
        ([("a", "stamp", "")], ["blank"]),
        ([("a", "stamp", None)], ["blank"]),
        ([(None, "stamp", '{"label": "x"}'), ("", "stamp", '{"label": "y"}')], ["x", "y"]),
        ([("a", "stamp", '{"label": "x"}'), ("a", "stamp", '{"label": "y"}')], ["x", "y"]),
        ([("a", "stamp", '{"label": "x"}')] * 2, ["x"]),
    ],
)
def test_each_call_runs_once_and_is_paired_with_its_result(endpoint, calls, labels):
    _, ran, messages = run_with_tool(endpoint, tool_calls(*calls))

    ids = [call["id"] for call in messages[2]["tool_calls"]]
    assert sorted(ran) == labels
    assert len(set(ids)) == len(ids)
    assert [(m["tool_call_id"], m["content"]) for m in messages[3:]] == [
        (id, f"stamped {label}") for id, label in zip(ids, labels, strict=True)
    ]


def test_an_id_reused_in_a_later_turn_is_replaced(endpoint):
    _, ran, messages = run_with_tool(endpoint, *(tool_calls(("a", "stamp", {"label": label})) for label in "xy"))

    assert ran == ["x", "y"]
    assert messages[3]["tool_call_id"] != messages[5]["tool_call_id"] == messages[4]["tool_calls"][0]["id"]


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("stamp", '{"label": "x', "not a JSON object"),
        ("stamp", "[]", "not a JSON object"),
        ("stamp", '{"label": ["x"]}', "valid string"),
        ("stamp", '{"lable": "x"}', "lable"),
        ("stmap", "{}", 'Did you mean "stamp"'),
    ],
)
def test_a_malformed_call_does_not_run_and_the_model_is_told(endpoint, name, arguments, words):
    _, ran, messages = run_with_tool(endpoint, tool_calls(("a", name, arguments)))

    assert ran == []
    assert words in messages[-1]["content"]
    assert isinstance(json.loads(messages[-2]["tool_calls"][0]["function"]["arguments"]), dict)


def test_tool_calls_in_streamed_pieces_are_put_together(endpoint):
    opening = {"index": 0, "id": "a", "function": {"name": "stamp", "arguments": '{"la'}}
    rest = {"index": 0, "function": {"arguments": 'bel": "x"}'}}

    _, ran, _ = run_with_tool(endpoint, Stream([delta(tool_calls=[opening]), delta("tool_calls", tool_calls=[rest])]))

    assert ran == ["x"]


def test_a_server_without_native_tools_gets_them_as_json(endpoint):
    actions = [{"tool": "double", "arguments": {"n": 21}}, {"answer": "42"}]
    endpoint.script(
        text=lambda request: error(400, "this model does not support tools") if "tools" in request else "42",
        Action=actions,
        EvaluationResult=verdict("TERMINATE", 0.3),
    )

    def double(n: int) -> int:
        return n * 2

    run = agent({"double": double}, plan={"strategy": "direct"}).run("Double 21.")

    assert (run.status, run.findings[0].text, run.findings[0].sources) == ("completed", "42", ["double"])
    assert [message["role"] for message in endpoint.requests[2]["messages"]] == ["system", "user", "assistant", "user"]


def test_the_last_round_of_json_tools_shows_results_and_no_action_to_imitate(endpoint):
    endpoint.script(
        text=lambda request: error(400, "this model does not support tools") if "tools" in request else "42",
        Action={"tool": "double", "arguments": {"n": 21}},
        EvaluationResult=verdict("TERMINATE", 0.3),
    )

    def double(n: int) -> int:
        return n * 2

    agent({"double": double}, plan={"strategy": "direct"}, execute={"rounds": 1}).run("Double 21.")

    system, user = endpoint.requests[2]["messages"]
    assert user["content"].endswith('Result of double({"n": 21}):\n42')
    assert '"tool"' not in system["content"] + user["content"]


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

    run = typed().run("Hi")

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

    assert (run.status, run.usage.estimated, run.usage.cost) == ("limit", True, None)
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


def test_an_object_with_none_of_the_fields_is_not_an_empty_result(endpoint):
    endpoint.script(any=[{"error": "overloaded"}, 'Here: {"facts": ["a"]}. With none I would give {}.'])
    schema = {"type": "object", "properties": {"facts": {"type": "array"}}}

    assert one_node("prompt", {"prompt": "Hi", "schema": schema}, output="result").run().output == {"facts": ["a"]}


def test_half_an_answer_that_ends_in_an_error_is_not_an_answer(endpoint):
    endpoint.script(text=[completion("The answer is par", "error"), "hmm\n</think>\n\nParis"])

    assert asker().run("Hi").answer == "Paris"
