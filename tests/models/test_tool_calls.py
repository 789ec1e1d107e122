"""Tool calls as servers really send them."""

import json

import pytest

from support.agents import agent, verdict
from support.endpoint import Stream, delta, error, tool_calls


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
