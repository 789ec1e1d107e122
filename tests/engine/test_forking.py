"""What if the evaluator had said otherwise?"""

import pytest

from cogloom import InputError, ScriptedModel, load_run
from support.agents import agent, echo, one_node, plan, prompt_of, verdict
from support.shell import ROOT, cli_json, write


@pytest.fixture
def model():
    return ScriptedModel(Plan=plan("a", ("b", "1")), text=echo, EvaluationResult=verdict("TERMINATE", 0.3))


def test_another_route_keeps_the_work_before_it_and_leaves_the_original(model):
    graph = agent(models={"default": model})
    original = graph.run("Go.")

    fork = graph.fork(original.run_id, 3, route="CONTINUE")

    assert fork.path == ["plan", "execute", "evaluate", "execute", "evaluate", "respond"]
    assert (fork.verdicts[0].recommendation, fork.verdicts[0].proposed, fork.verdicts[0].rules) == (
        "CONTINUE",
        "TERMINATE",
        ["forked"],
    )
    assert (fork.fork_of.run_id, len(model.requests)) == (original.run_id, 4 + 3)
    assert load_run(original.run_id).events == original.events


def test_changed_state_runs_the_visit_again_and_a_fork_can_be_forked(model):
    graph = agent(models={"default": model})

    fork = graph.fork(graph.run("Go.").run_id, "evaluate", values={"confidence": 0.1})
    again = graph.fork(fork.run_id, 4)

    assert (fork.verdicts[0].confidence, fork.verdicts[0].rules) == (0.4, ["premature"])
    assert (again.path, again.confidence) == (fork.path, 0.7)


def test_a_fork_sees_the_conversation_and_adds_nothing_to_it():
    model = ScriptedModel(text=prompt_of)
    graph = one_node("prompt", {"prompt": "{{ input }}", "history": 100}, models={"default": model})
    graph.run("one", thread="t")

    graph.fork(graph.run("two", thread="t").run_id, 1, values={"input": "other"})
    graph.run("three", thread="t")

    said = [[message["content"] for message in request["messages"]] for request in model.requests]
    assert said[2:] == [["one", "one", "other"], ["one", "one", "two", "two", "three"]]


def test_a_fork_inherits_no_approval():
    paid = []
    graph = one_node("call", {"tool": "pay"}, tools={"pay": {"use": lambda: paid.append(1), "approval": "required"}})
    run = graph.run()
    graph.resume(run.run_id, approve=[run.pending[0].id])

    assert (graph.fork(run.run_id, 1).status, paid) == ("waiting", [1])


@pytest.mark.parametrize(
    ("at", "arguments", "words"),
    [
        (9, {}, r"3 \(evaluate\)"),
        (3, {"route": "replna"}, '"replan"'),
        (1, {"route": "x"}, "has routes"),
        (1, {"values": {"confidence": 7}}, "fit"),
    ],
)
def test_a_wrong_fork_is_refused_and_makes_no_run(model, at, arguments, words):
    graph = agent(models={"default": model})
    run = graph.run("Go.")

    with pytest.raises(InputError, match=words):
        graph.fork(run.run_id, at, **arguments)
    assert load_run("last").run_id == run.run_id


def test_the_command_forks_with_the_folder_and_model_that_the_run_had(endpoint, monkeypatch):
    write("docs/a.md", "The capital of Freedonia is Marxburg.")
    endpoint.script(
        Plan=plan("What is the capital of Freedonia?"), text="Marxburg", EvaluationResult=verdict("TERMINATE", 0.3)
    )
    cli_json("run", ROOT / "graphs/research.yaml", "Capital?", "--run-id", "r", DOCS="docs")
    monkeypatch.delenv("COGLOOM_MODEL")

    fork = cli_json("fork", "r", "--at", "3", "--route", "escalate", "--set", "input=Capital of Freedonia?", code=3)
    run = cli_json("resume", fork["run_id"], "--give-up", code=3)

    assert fork["status"] == "waiting"
    assert "Task: Capital of Freedonia?" in fork["pending"][0]["question"]
    assert (run["status"], run["sources"]) == ("escalated", ["a.md"])
