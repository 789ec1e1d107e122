"""Variants, the cases that changed, stored runs and labels."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import cogloom
from cogloom import CogloomError, ScriptedModel, evaluate
from cogloom.stores.connect import open_database
from cogloom.stores.evals import StoredEval
from support.agents import one_node, prompt_of
from support.shell import cli, cli_json, write

GRAPH = """
name: capitals
start: say
nodes:
  say: {use: prompt, with: {prompt: {file: "${PROMPT:-plain.txt}"}}, next: end}
"""


@pytest.fixture
def suite(endpoint):
    """The model "weak", and any that is told to guess, gets the odd questions wrong."""

    def reply(request):
        is_weak = request["model"] == "weak" or "Guess" in str(request["messages"])
        return "Quito" if is_weak and int(prompt_of(request)[-2:]) % 2 else "Lima"

    def make(rest=""):
        write("graph.yaml", GRAPH)
        write("plain.txt", "{{ input }}")
        write("guess.txt", "Guess. {{ input }}")
        write("cases.csv", "id,input,ground_truth\n" + "".join(f"q{n},Capital? {n},Lima\n" for n in range(14)))
        return write("suite.yaml", f"graph: graph.yaml\nscenarios: cases.csv\nevaluators: [contains]\n{rest}")

    endpoint.script(text=reply)
    return make


ODD = [f"q{n}" for n in range(1, 14, 2)]


def test_variants_of_model_prompt_and_setting_stand_side_by_side(suite):
    file = suite("""variants:
      now:
      cheap: {model: "openai:weak"}
      prompt: {variables: {PROMPT: ./guess.txt}}
      system: {set: {nodes.say.with.system: Guess.}}
    """)

    made = cli_json("eval", file)

    first, *others = made["variants"]
    assert made["scores"] == {"contains": 1}
    assert first["name"] == "now"
    assert first["change"] is None
    assert len(made["scenarios"]) == 14
    for each in others:
        assert (each["scores"], each["usage"]["tokens"], each["regressed"]) == ({"contains": 0.5}, 14 * 15, ODD)
        assert (each["change"]["contains"]["change"], each["change"]["contains"]["verdict"]) == (-0.5, "worse")


def test_each_model_that_is_given_is_a_variant_and_is_recorded_and_resumed(suite, endpoint):
    both = ["eval", suite(), "--model", "openai:weak", "--model", "openai:strong"]

    live = cli_json(*both, "--record")
    replayed = cli_json(*both[:2], *both[4:], *both[2:4], "--replay", "all")
    replayed["variants"].reverse()
    resumed = cli_json(*both, "--resume", live["eval_id"])

    for made in (live, replayed, resumed):
        assert [(each["name"], each["scores"]["contains"]) for each in made["variants"]] == [
            ("openai:weak", 0.5),
            ("openai:strong", 1),
        ]
    assert (live["variants"][1]["improved"], len(endpoint.requests)) == (ODD, 28)


@pytest.mark.parametrize(
    ("variant", "words"),
    [
        ("{set: {nodes.sya.with.system: x}}", r'suite.yaml:5: .*no node "sya"'),
        ("{set: {nodes.say.with.sytem: x}}", r'suite.yaml:5: .*in "other".*"system"'),
        ("{set: {start.x: 1}}", "holds no keys"),
        ("{variables: {PROMT: x}}", '"PROMPT"'),
        ("{modle: x}", '"model"'),
        ("{model: weak}", "openai:weak"),
    ],
)
def test_a_variant_that_is_wrong_is_refused_before_any_call(suite, endpoint, variant, words):
    with pytest.raises(CogloomError, match=words):
        evaluate(suite(f"variants:\n  other: {variant}"))

    assert endpoint.requests == []


def test_every_report_leads_with_its_counts_and_shows_the_cases_that_changed(suite):
    file = suite()
    cli_json("eval", file, "--model", "openai:strong")
    files = [part for kind in ("json", "md", "csv", "xml") for part in ("-o", f"out.{kind}")]

    text = cli("eval", file, "--model", "openai:weak", "--baseline", "last", *files).stdout

    for report in (text, Path("out.md").read_text()):
        assert report.startswith("Of 14 cases: 14 completed; 0 unscored.")
        assert all(words in report for words in ("7 regressed", "(contains 1.00) Lima", "(contains 0.00) Quito"))
    row = list(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))[1]
    assert [row[f"against the baseline{part}"] for part in ("", ": before", ": after")] == [
        "regressed",
        "Lima",
        "Quito",
    ]
    junit = ElementTree.parse("out.xml")
    assert "q1 regressed against the baseline" in junit.findtext(".//system-out")
    assert {each.get("name"): each.get("value") for each in junit.iter("property")} == {
        "completed": "14",
        "unscored": "0",
    }
    assert evaluate(file, model="openai:strong", baseline="out.json").improved == ODD


def test_a_pass_says_what_was_escalated_or_unscored_and_a_crash_is_a_regression():
    nodes = {
        "pick": {"use": "switch", "with": {"cases": {"ask": "{{ 1 / input | int < 1 }}"}, "else": "say"}},
        "ask": {"use": "escalate", "routes": {"answered": "say", "give_up": "say"}},
        "say": {"use": "set", "with": {"values": {"answer": "Lima"}}, "next": "end"},
    }
    nodes["pick"]["routes"] = {"ask": "ask", "say": "say"}
    scenarios = [{"id": f"q{n}", "input": str(n), "ground_truth": "Lima"} for n in range(3)]
    before = evaluate(one_node("set", nodes["say"]["with"]), scenarios, ["contains"])
    gate = {"contains": {"min_scored": 0.5}}

    made = evaluate(cogloom.Graph(start="pick", nodes=nodes), scenarios, ["contains"], baseline=before, gate=gate)

    assert (made.statuses, made.unscored) == ({"failed": 1, "completed": 1, "escalated": 1}, 1)
    assert str(made).endswith("Passed, but with 1 failed, 1 escalated, 1 unscored.")
    assert made.regressed == ["q0"]


def test_stored_runs_are_scored_and_not_run_again(suite, endpoint):
    file = suite()
    graph = cogloom.load("graph.yaml")
    runs = [graph.run(f"Capital? {n}", model="openai:weak", user=user) for n, user in enumerate(["ana", "ana", "ben"])]
    graph.fork(runs[0].run_id, 1)
    one_node("set", {"values": {"answer": "Of another graph."}}).run()
    evaluate(file)
    calls = len(endpoint.requests)

    everyone, of_ana = (
        cli_json("eval", file, "--runs", "--since", "1h"),
        cli_json("eval", file, "--runs", "--user", "ana"),
    )

    assert [(case["id"], case["results"][0]["score"]) for case in everyone["scenarios"]] == [
        (run.run_id, score) for run, score in zip(runs, [1, 0, 1], strict=True)
    ]
    assert (of_ana["scores"], len(endpoint.requests)) == ({"contains": 0.5}, calls)
    assert evaluate(file, resume="last").eval_id != of_ana["eval_id"]
    with pytest.raises(CogloomError, match="no stored run"):
        evaluate(file, runs=True, since="2999-01-01")


def test_a_resumed_eval_of_stored_runs_judges_only_the_new_runs():
    graph = one_node("respond")
    judge = ScriptedModel(Judgement={"reason": "Fine.", "score": 1})
    graph.run("First.", model=ScriptedModel(text="Noted."))
    evaluate(graph, None, ["answer_relevancy"], runs=True, judge=judge)
    graph.run("Second.", model=ScriptedModel(text="Noted."))

    resumed = evaluate(graph, None, ["answer_relevancy"], runs=True, judge=judge, resume="last")

    assert [case.score("answer_relevancy") for case in resumed.scenarios] == [1, 1]
    assert len(judge.requests) == 2
    assert any(warning.startswith("1 of 2 cases were reused") for warning in resumed.warnings)


def test_a_stored_run_that_is_erased_during_its_eval_is_not_saved_again():
    graph = one_node("respond")
    graph.run("Hello.", model=ScriptedModel(text="Noted."), user="ana")
    graph.run("My secret.", model=ScriptedModel(text="Noted."), user="ben")

    def erase_ben(output):
        cli_json("memory", "forget", "--user", "ben")
        return 1

    made = evaluate(graph, None, [erase_ben], runs=True, concurrency=1)

    assert made.scenarios[1].error == "The run was erased before it was scored."
    assert [case["input"] for case in StoredEval(open_database(), made.eval_id).cases().values()] == ["Hello."]


def test_a_judge_of_stored_runs_needs_no_scenarios_and_sees_the_thread():
    graph, judge = one_node("respond"), ScriptedModel(Judgement={"reason": "Fine.", "score": 1})
    for text in ("I am Mia.", "yes"):
        graph.run(text, thread="t", model=ScriptedModel(text="Noted."))

    made = evaluate(graph, None, ["answer_relevancy"], runs=True, judge=judge, concurrency=1)

    assert made.scores == {"answer_relevancy": 1}
    assert "I am Mia." in prompt_of(judge.requests[1])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "ID;Label\nq0;Pass\nq1;yes\nq2;FALSE\nq3;0\nq4;1\nq5;\nq6;0,9\ngone;1\n"),
        ("labels.yaml", "{q0: true, q1: right, q2: wrong, q3: fail, q4: 1, q6: {contains: 1}, gone: 1}"),
        ("labels.json", '{"q0": true, "q1": true, "q2": false, "q3": false, "q4": true, "q6": 1, "gone": 1}'),
    ],
)
def test_labels_give_the_agreement_and_the_cases_that_differ(suite, name, text):
    made = evaluate(suite(), model="openai:weak", labels=write(name, text))

    found = made.agreement["contains"]
    assert found["confusion"] == {"true_pass": 3, "false_pass": 1, "false_fail": 1, "true_fail": 1}
    assert (found["kappa"], [case["id"] for case in found["disagreements"]]) == (0.25, ["q1", "q2"])
    assert made.warnings == ["1 of 7 labels are for no case of this eval."]
    assert "Against your labels" in str(made)


def test_a_label_for_another_output_is_left_out_and_one_that_is_wrong_is_refused(suite):
    file = suite()

    made = evaluate(file, labels=write("labels.csv", "id,output,label\nq0,Lima,pass\nq1,Quito,fail\n"))

    assert made.agreement["contains"]["labelled"] == 1
    assert "another output" in made.warnings[0]
    cli_json("eval", file, "-o", "report.csv")
    with pytest.raises(CogloomError, match="a column named label"):
        evaluate(file, labels="report.csv")
    with pytest.raises(CogloomError, match=r'labels.csv:2: "4" is no label'):
        evaluate(file, labels=write("labels.csv", "id,label\nq0,4\n"))


def labelled(labels, replies, **options):
    """Returns an eval of one scenario against labels. The model gives `replies` in turn."""
    file = write("labels.jsonl", "\n".join(json.dumps({"id": "peru", **label}) for label in labels))
    scenario = {"id": "peru", "input": "Capital?", "ground_truth": "Lima"}
    options |= {"model": ScriptedModel(text=replies), "labels": file, "concurrency": 1}
    return evaluate(one_node("respond"), [scenario], ["contains"], **options)


@pytest.mark.parametrize(
    ("labels", "count"),
    [
        ([{"label": "pass"}], 1),
        ([{"label": "pass", "output": "Lima"}], 1),
        ([{"label": "fail"}, {"label": "pass"}], 1),
        ([{"label": "pass", "repeat": 1}, {"label": "pass", "repeat": 3}], 2),
        ([{"label": "pass", "output": "Lima", "run_id": run_id} for run_id in ("gone-1", "gone-2")], 2),
    ],
)
def test_a_label_counts_once_however_many_repeats_fit_it(labels, count):
    made = labelled(labels, "Lima", repeats=3)

    assert made.agreement["contains"]["labelled"] == count
    assert made.agreement["contains"]["share"] == 1
    assert not any("labels" in warning for warning in made.warnings)


def test_a_label_that_could_be_for_either_of_two_outputs_is_left_out():
    made = labelled([{"label": "pass"}], ["Lima", "Quito"], repeats=2)

    assert not made.agreement
    assert any("Give each label its `repeat`" in warning for warning in made.warnings)


def test_a_label_on_a_later_variant_counts(suite):
    file = suite('variants: {now: {model: "openai:strong"}, cheap: {model: "openai:weak"}}')
    labels = write("labels.csv", "id,output,label\nq1,Lima,pass\nq1,Quito,pass\n")

    made = evaluate(file, labels=labels)

    assert made.agreement["contains"]["labelled"] == 2
    assert [case["variant"] for case in made.agreement["contains"]["disagreements"]] == ["cheap"]
    assert made.warnings == []
