"""What the commands tell someone who has made a mistake, or who looks for a past conversation."""

import pytest

import cogloom
from cogloom import ScriptedModel
from support.shell import ROOT, at_a_terminal, cli, cli_json, write

GRAPH = """
    tools: {refund: {use: "shop.py:refund", approval: required}}
    start: pay
    nodes: {pay: {use: call, with: {tool: refund, arguments: {order: A7}}, next: end}}
"""
SHOP = """
    def refund(order: str) -> str:
        return "Refunded."

    def paid(output, amounts):
        return True
"""


@pytest.fixture(autouse=True)
def shop():
    write("graph.yaml", GRAPH)
    write("shop.py", SHOP)


def write_suite(*scenarios, evaluator="shop.py:paid"):
    rows = "".join(f"  - {scenario}\n" for scenario in scenarios)
    return write("suite.yaml", f"graph: graph.yaml\nscenarios:\n{rows}evaluators: [{evaluator}]\n")


@pytest.mark.parametrize("command", ["check", "eval"])
def test_each_different_mistake_of_the_scenarios_is_told_at_once_with_its_line_and_its_fix(command):
    suite = write_suite("{input: a, expect: {paid: {A7: 20}}}", "{input: b}", "{input: c}")

    result = cli(command, suite)

    first, second = [line for line in (result.stdout + result.stderr).splitlines() if "is wrong" in line]
    assert result.returncode == 2
    assert "suite.yaml:3: " in first
    assert "write `paid: {amounts: {...}}`" in first
    assert "suite.yaml:4: " in second
    assert "under `paid` in the scenario's `expect`" in second


def test_check_finds_an_evaluator_that_does_not_exist():
    (problem,) = cli_json("check", write_suite("{input: a}", evaluator="shop.py:payed"), code=2)["problems"]

    assert "payed" in problem["message"]


def test_check_passes_a_suite_that_follows_the_advice():
    assert cli_json("check", write_suite("{input: a, expect: {paid: {amounts: {A7: 20}}}}"))["problems"] == []


def test_check_takes_the_suite_of_a_langgraph_app():
    result = cli("check", ROOT / "evals/triage.yaml")

    assert result.returncode == 0
    assert "any number of model calls" in result.stdout


@pytest.mark.parametrize(("command", "rest"), [("resume", "last --approve"), ("runs list", "--limit")])
def test_an_option_without_its_value_points_to_the_help_of_its_own_command(command, rest):
    assert f"See `cogloom {command} --help`." in cli(*command.split(), *rest.split()).stderr


def test_words_that_decide_nothing_at_an_approval_are_answered():
    run, screen = at_a_terminal("run", "graph.yaml", "Refund it.", typed="no, wrong order\nl\n")

    assert "Nothing was decided." in screen
    assert run["status"] == "waiting"


def test_past_runs_name_their_thread():
    cli("run", "graph.yaml", "Refund it.", "--thread", "ana-1")

    assert "ana-1" in cli("runs", "list").stdout
    assert "thread: ana-1\n" in cli("runs", "show", "last").stdout


@pytest.mark.parametrize("recommendation", ["CONTINUE", "TERMINATE"])
def test_a_past_run_shows_the_whole_reason_for_a_verdict(recommendation):
    routes = {"continue": "execute", "replan": "execute", "escalate": "end", "terminate": "end"}
    nodes = {"execute": {"use": "execute", "next": "evaluate"}, "evaluate": {"use": "evaluate", "routes": routes}}
    graph = cogloom.Graph(
        start="execute", nodes=nodes, tools={"refund": {"use": "shop.py:refund", "approval": "required"}}
    )
    verdict = {
        "progress_assessment": "The order was looked at. " * 30 + "Lastly.",
        "consistency_check": True,
        "confidence_delta": 0,
        "recommendation": recommendation,
    }
    model = ScriptedModel(text=[ScriptedModel.call("refund", order="A7")], EvaluationResult=verdict)
    graph.run("Refund A7.", model=model)

    assert "Lastly." in cli("runs", "show", "last").stdout
