"""Finding the object in a reply, and what happens when a server refuses or ignores its schema."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cogloom.models.parse import final_object
from support.agents import agent, echo, one_node, plan, verdict
from support.endpoint import completion, error

NOTE = {"title": "Note", "type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


TRICKY = {"text": 'use ```json {"a": 1}``` and </think> or }'}


def typed():
    return one_node("prompt", {"prompt": "{{ input }}", "schema": NOTE}, output="result")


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


def test_an_object_with_none_of_the_fields_is_not_an_empty_result(endpoint):
    endpoint.script(any=[{"error": "overloaded"}, 'Here: {"facts": ["a"]}. With none I would give {}.'])
    schema = {"type": "object", "properties": {"facts": {"type": "array"}}}

    assert one_node("prompt", {"prompt": "Hi", "schema": schema}, output="result").run().output == {"facts": ["a"]}
