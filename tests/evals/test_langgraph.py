"""Evals of plain LangGraph graphs."""

from typing import TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph

from cogloom import CogloomError, evaluate
from support.apps import refund_agent
from support.shell import cli_json

ASKED = [{"input": "Refund me.", "ground_truth": "refunded 200"}]


def test_each_case_is_a_recorded_run(endpoint):
    made = evaluate(refund_agent(endpoint, []), ASKED, ["contains"])

    (case,) = made.scenarios
    run = cli_json("runs", "show", case.run_ids[0])
    assert (made.scores, case.path) == ({"contains": 1}, ["model", "tools", "model"])
    assert (run["answer"], run["usage"]["model_calls"]) == ("Done: refunded 200", 2)


def test_observe_reads_the_graphs_own_state(endpoint):
    probes = [
        {"name": name, side: "tools", "use": "observe", "with": {"that": "{{ messages[-1].role == 'tool' }}"}}
        for name, side in [("early", "before"), ("late", "after")]
    ]

    assert evaluate(refund_agent(endpoint, []), ASKED, [], probes=probes).scores == {"early": 0, "late": 1}


def test_a_faked_tool_does_not_run(endpoint):
    fake = {"before": "model", "use": "fake_tool", "with": {"tool": "refund", "result": "declined"}}

    made = evaluate(refund_agent(endpoint, refunded := []), ASKED, ["contains"], probes=[fake])

    assert (made.scenarios[0].output, refunded) == ("Done: declined", [])


def test_a_failed_tool_shows_whether_the_app_recovers(endpoint):
    fail = {"before": "tools", "use": "fail_tool", "with": {"tool": "refund", "times": 1}}
    careful = refund_agent(endpoint, refunded := [], middleware=[ToolRetryMiddleware(initial_delay=0)])

    made = [evaluate(app, ASKED, ["contains"], probes=[fail]) for app in (refund_agent(endpoint, []), careful)]

    assert ([each.scenarios[0].status for each in made], refunded) == (["failed", "completed"], [200])


def test_a_node_is_left_out(endpoint):
    made = evaluate(refund_agent(endpoint, refunded := []), ASKED, ["contains"], without=["tools"])

    assert (made.ablations[0]["scores"]["contains"]["change"], refunded) == (-1, [200])


def test_a_turn_decides_an_approval_and_the_apps_own_checkpointer_stays_empty(endpoint):
    options = {"middleware": [HumanInTheLoopMiddleware({"refund": True})], "checkpointer": InMemorySaver()}
    turns = [{"input": "Refund me."}, {"approve": True}]

    made = evaluate(
        refund_agent(endpoint, [], **options), [{"turns": turns, "ground_truth": "refunded 200"}], ["contains"]
    )

    assert (made.scores, list(options["checkpointer"].list(None))) == ({"contains": 1}, [])


def test_coverage_is_right_for_a_conditional_entry_and_a_subgraph():
    class Asked(TypedDict):
        question: str
        answer: str

    inner = StateGraph(Asked).add_node("deep", lambda _: {"answer": "deep"}).add_edge(START, "deep").compile()
    graph = StateGraph(Asked).add_node("long", inner).add_node("short", lambda _: {"answer": "short"})
    graph.add_conditional_edges(START, lambda _: "long", ["long", "short"])

    coverage = evaluate(graph.compile(), [{"input": "Hi", "ground_truth": "deep"}], ["exact"]).coverage

    assert {(edge["from"], edge["to"]): edge["count"] for edge in coverage["edges"]} == {
        ("__start__", "long"): 1,
        ("__start__", "short"): 0,
        ("long", "end"): 1,
        ("long/deep", "long/end"): 1,
        ("short", "end"): 0,
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"probes": [{"after": "modle", "use": "observe", "with": {"that": "{{ true }}"}}]}, '"model"'),
        ({"probes": [{"after": "model", "use": "observe", "with": {"that": "{{ mesages }}"}}]}, '"messages"'),
        ({"probes": [{"after": "model", "use": "set", "with": {"values": {"answer": "x"}}}]}, "takes observe"),
        ({"without": ["tols"]}, '"tools"'),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(endpoint, options, words):
    with pytest.raises(CogloomError, match=words):
        evaluate(refund_agent(endpoint, []), ASKED, ["contains"], **options)

    assert endpoint.requests == []
