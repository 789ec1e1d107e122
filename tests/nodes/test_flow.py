"""The nodes that steer a run with no model: set, switch and review."""

import json

import pytest

import cogloom
from cogloom import Graph, InputError, ScriptedModel
from support.agents import echo, one_node, plan, prompt_of, step_of
from support.shell import at_a_terminal, cli_json, problems_in, write

COUNTING = """
state:
  tries: {type: integer, default: 0}
  score: {type: number, default: 0}
output: tries
start: count
nodes:
  count: {use: set, with: {values: {tries: "{{ tries + 1 }}"}}, next: enough}
  enough:
    use: switch
    with:
      cases: {good: "{{ score > 0.8 }}", tired: "{{ tries >= 3 }}"}
      else: again
    routes: {good: end, tired: end, again: count}
"""


@pytest.mark.parametrize(("score", "tries"), [(0.9, 1), (0.5, 3)])
def test_a_graph_counts_and_tests_a_number_with_no_python(score, tries):
    assert cogloom.load(write("graph.yaml", COUNTING)).run({"score": score}).output == tries


def test_set_reads_the_state_as_it_was_and_leaves_a_users_text_as_text():
    values = {"input": "changed", "result": {"was": "{{ input }}", "n": 3, "said": "Said {{ input }}."}}

    run = one_node("set", {"values": values}, output="result").run("{{ 7 * 7 }}")

    assert run.output == {"was": "{{ 7 * 7 }}", "n": 3, "said": "Said {{ 7 * 7 }}."}


def test_what_a_filter_yields_is_a_list_and_a_key_wins_over_a_function_of_jinjas():
    values = {"result": ["{{ range.keys() }}", "{{ range.a | map('upper') }}"]}

    run = one_node("set", {"values": values}, state={"range": {"default": {"a": ["x"]}}}, output="result").run()

    assert run.output == [["a"], ["X"]]


@pytest.mark.parametrize(
    ("old", "new", "code", "line", "words"),
    [
        ("tired: end, ", "", "missing-route", 11, "`tired: NODE`"),
        ("good: end", "god: end", "missing-route", 11, 'Did you mean "god"'),
        ("good: end", "good: end, spare: end", "unknown-route", 11, '"spare"'),
        ('"{{ score > 0.8 }}"', "score > 0.8", "bad-value", 11, "in braces and quotes"),
        ("score > 0.8", "scor > 0.8", "undefined-variable", 11, '"score"'),
        ("score > 0.8", "score >", "bad-template", 11, ""),
        ("score > 0.8", "score | rond", "bad-template", 11, '"round"'),
        ("score > 0.8", "score && tries", "bad-template", 11, "`and`"),
        ('"{{ tries + 1 }}"', "tries + 1", "bad-value", 7, "For an expression"),
        ("{type: number, default: 0}", "{type: number}", "read-before-write", 11, '"score"'),
        ("values: {tries:", "values: {triess:", "unknown-state-key", 7, '"tries"'),
        ("      else: again\n", "", "missing-key", 10, '"else"'),
    ],
)
def test_check_finds_mistakes_in_switch_and_set(old, new, code, line, words):
    problem = problems_in(COUNTING.replace(old, new))[0]

    assert problem.code == code, problem
    assert problem.line == line, problem
    assert words in problem.message, problem


@pytest.mark.parametrize(("old", "new", "line"), [("score > 0.8", "1 / score", 11), ("tries + 1", "tries + 'a'", 7)])
def test_an_expression_that_fails_in_a_run_is_named_with_its_line(old, new, line):
    run = cogloom.load(write("graph.yaml", COUNTING.replace(old, new))).run()

    assert run.status == "failed", run.reason
    assert f"graph.yaml:{line}" in run.reason, run.reason


def reviewed(model):
    nodes = {
        "plan": {"use": "plan", "next": "review"},
        "review": {"use": "review", "routes": {"approved": "execute", "revise": "plan", "rejected": "end"}},
        "execute": {"use": "execute", "next": "end"},
    }
    return Graph(start="plan", nodes=nodes, models={"default": model})


@pytest.fixture
def model():
    return ScriptedModel(Plan=[plan("Study sodium", "Study iron"), plan("Study lithium")], text=echo)


def steps_run(model):
    return sorted(filter(None, map(step_of, model.requests)))


def test_an_approved_plan_runs(model):
    graph = reviewed(model)

    waiting = graph.run("Batteries.")
    assert (waiting.pending[0].kind, steps_run(model)) == ("review", [])
    assert waiting.pending[0].question == "1. Study sodium\n2. Study iron\nGo on with this plan?"
    graph.resume(waiting.run_id, approve=[waiting.pending[0].id])

    assert steps_run(model) == ["Study iron", "Study sodium"]


def test_a_plan_that_is_sent_back_does_not_run_and_the_planner_hears_why(model):
    graph = reviewed(model)

    again = graph.resume(graph.run("Batteries.").run_id, answer="No! Drop step 1, do lithium instead.")
    graph.resume(again.run_id, approve=[again.pending[0].id])

    assert all(words in prompt_of(model.requests[1]) for words in ("Study sodium", "No! Drop step 1"))
    assert steps_run(model) == ["Study lithium"]


def test_an_edit_replaces_the_plan_and_a_bad_one_changes_nothing(model):
    graph = reviewed(model)
    run = graph.run("Batteries.")

    with pytest.raises(InputError, match="goal"):
        graph.resume(run.run_id, edit={run.pending[0].id: {"plan": [{"id": "1"}]}})
    graph.resume(run.run_id, edit={run.pending[0].id: {"plan": plan("Study zinc")["steps"]}})

    assert steps_run(model) == ["Study zinc"]


def test_a_rejected_plan_is_reported_and_none_is_approved_unattended(model):
    graph = reviewed(model)
    waiting = graph.run("Batteries.", unattended=True)

    run = graph.resume(waiting.run_id, reject={waiting.pending[0].id: "Too dear."})

    assert (waiting.status, run.unresolved, steps_run(model)) == (
        "waiting",
        ["A person rejected the plan. Too dear."],
        [],
    )


DRAFT = """
state: {remark: {type: string, default: ""}}
start: draft
nodes:
  draft: {use: set, with: {values: {answer: "Dear Ana{{ remark }}"}}, next: read}
  read: {use: review, with: {key: answer, into: remark}, routes: {approved: end, revise: draft, rejected: end}}
"""


def test_any_key_is_reviewed_from_the_command_line():
    waiting = cli_json("run", write("graph.yaml", DRAFT), "Go", code=3)
    again = cli_json("resume", waiting["run_id"], "--answer", " and Ben", code=3)

    edit = f"{again['pending'][0]['id']}={json.dumps({'answer': 'Dear all'})}"

    assert again["pending"][0]["question"].startswith("Dear Ana and Ben")
    assert cli_json("resume", waiting["run_id"], "--edit", edit)["answer"] == "Dear all"


def test_a_review_is_answered_in_place_at_a_terminal():
    run, screen = at_a_terminal("run", write("graph.yaml", DRAFT), "Go", typed="s\nNo! Warmer\na\n")

    assert (run["answer"], screen.count("[s]end back")) == ("Dear AnaNo! Warmer", 2)
