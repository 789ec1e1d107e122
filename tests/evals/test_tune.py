"""`tune`: a better graph, tested on scenarios that the search never saw."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

import cogloom
from cogloom import InputError, ScriptedModel, tune
from cogloom.tuning.graph_file import rewritten
from support.agents import prompt_of
from support.shell import cli, cli_json, write

SORTER = """\
# Sorts the post.
start: sort
output: result
nodes:
  sort:   {use: classify, with: {into: result}, routes: {bills: end, lamps: end}}  # The only node.
# That is all.
"""
WRITER = """\
start: draft
nodes:
  draft:  {use: prompt, with: {prompt: "{{ input }}"}, next: muse}
  # It earns nothing.
  muse:   {use: prompt, with: {prompt: Muse, into: result}, next: end}
"""


def suite(graph, count=40):
    rows = "".join(f"q{n},{('bills', 'lamps')[n % 2]} {n},{('bills', 'lamps')[n % 2]}\n" for n in range(count))
    write("cases.csv", f"id,input,ground_truth\n{rows}")
    write("graph.yaml", graph)
    return write("suite.yaml", "graph: graph.yaml\nscenarios: cases.csv\nevaluators: [exact]")


def learns_from_examples(request):
    return {"route": prompt_of(request).split()[0] if len(request["messages"]) > 2 else "bills"}


def test_examples_lift_a_classifier_and_the_file_keeps_its_comments(endpoint):
    endpoint.script(Route=learns_from_examples)

    made = cli_json("tune", suite(SORTER), "-o", "tuned.yaml", "--budget", "120")

    text = Path("tuned.yaml").read_text()
    assert made["before"] == 0.5
    assert made["after"] == 1
    assert made["verdict"] == "better"
    assert made["interval"][0] > 0
    assert made["usage"]["model_calls"] == len(endpoint.requests) <= 120
    assert all(words in text for words in ("# Sorts the post.", "# The only node.", "# That is all."))
    assert (Path("graph.yaml").read_text(), cogloom.load("tuned.yaml").run("lamps 99").output) == (SORTER, "lamps")
    shown = {example["user"].split()[1] for example in made["changes"][0]["value"]}
    assert len(made["held_out"]) == 20
    assert shown.isdisjoint(id[1:] for id in made["held_out"])


def obeys(request):
    return prompt_of(request).split()[0] if "first word" in request["messages"][0]["content"] else "Hm."


def test_a_teacher_writes_instructions_from_the_feedback_and_an_idle_node_is_named():
    teacher = ScriptedModel(text="```\nSay the first word, with no {{ braces }}.\n```")

    made = tune(suite(WRITER), "tuned.yaml", model=ScriptedModel(text=obeys), teacher=teacher, budget=600)

    assert (made.after, made.verdict, [each["node"] for each in made.removable]) == (1, "better", ["muse"])
    assert "The right output is" in prompt_of(teacher.requests[0])
    assert not any(f"s {id[1:]}\n" in prompt_of(request) for request in teacher.requests for id in made.held_out)
    assert [line[:8] for line in made.diff.splitlines() if line[0] == "-"][1:] == ["-  draft"]
    assert "can go" in str(made)
    cogloom.load("tuned.yaml").run("Hi", model=(model := ScriptedModel(text="")))
    assert model.requests[0]["messages"][0]["content"] == "Say the first word, with no {{ braces }}."


SPEAKER = """\
state:
  language: {type: string, default: English}
  vip: {type: boolean, default: false}
start: say
nodes:
  say: {use: prompt, with: {system: %s, prompt: "{{ input }}"}, next: end}
"""


def tune_speaker(system, rewritten):
    path = suite(SPEAKER % json.dumps(system), count=12)
    teacher = ScriptedModel(text=f"```\n{rewritten}\n```")
    return tune(path, "tuned.yaml", model=ScriptedModel(text=obeys), teacher=teacher, budget=45), teacher


@pytest.mark.parametrize(
    ("kept", "in_its_place"),
    [
        ("{{ language }}", "English"),
        ("${SHOP}", "Lumen"),
        ("{% if vip %}Be formal.{% endif %}", "{% if vip %}{% endif %}"),
    ],
)
def test_a_text_that_drops_a_variable_or_changes_a_block_is_not_tried(kept, in_its_place):
    made, teacher = tune_speaker(f"Reply. {kept}", f"Say the first word. {in_its_place}")

    assert made.changes == []
    assert f"left {kept} out" in made.warnings[0]
    assert f"its value:\n{kept}" in prompt_of(teacher.requests[0])


def test_a_text_that_keeps_its_variables_is_tried_and_gains_no_others():
    tune_speaker("Reply in {{ language }}.", "Say the first word {# in {{language}} #}, not {{ vip }}.")

    model = ScriptedModel(text="")
    cogloom.load("tuned.yaml").run({"input": "Hi", "language": "Dutch"}, model=model)

    assert model.requests[0]["messages"][0]["content"] == "Say the first word {# in Dutch #}, not {{ vip }}."


def test_a_prompt_whose_file_a_variable_names_is_left():
    write("plain.md", "Reply.")

    made, _ = tune_speaker({"file": "${PROMPT:-plain.md}"}, "Say the first word.")

    assert made.changes == []
    assert "a variable names their file" in made.warnings[0]


def test_where_no_change_can_help_the_gain_is_called_noise_and_a_second_call_costs_nothing(endpoint):
    chance = random.Random(1)
    endpoint.script(
        Route=lambda _: {"route": chance.choice(["bills", "lamps"])}, text=lambda _: f"Try {chance.random()}"
    )
    command = ["tune", suite(SORTER), "-o", "tuned.yaml", "--budget", "200", "--concurrency", "1"]

    first = cli_json(*command)
    calls = len(endpoint.requests)
    second = cli(*command)

    assert first["verdict"] == "noise"
    assert "That is noise" in second.stdout
    assert 100 < calls == len(endpoint.requests) <= 200


@pytest.mark.parametrize(
    ("count", "options", "words"),
    [
        (8, {}, "tuning needs 12"),
        (40, {"output": "graph.yaml"}, "a new name"),
        (40, {"node": "srot"}, "sort"),
        (40, {"budget": 30}, "at least 80"),
    ],
)
def test_what_cannot_work_is_refused(count, options, words):
    model = ScriptedModel(Route=learns_from_examples)

    with pytest.raises(InputError, match=words):
        tune(suite(SORTER, count), **{"output": "tuned.yaml", **options}, model=model)

    assert len(model.requests) <= 3
    assert Path("graph.yaml").read_text() == SORTER


LAYOUTS = [
    SORTER,
    "start: sort\nnodes: {sort: {use: classify}, other: {use: respond}}\n",
    "nodes:\n    sort:\n        use: classify  # Why.\n        with: &it {into: a}\n    other: {with: *it}\n",
    '{"nodes": {"sort": {"use": "classify", "with": null}}}',
]


@given(st.sampled_from(LAYOUTS), st.text(st.characters(exclude_categories=["Cs"])))
def test_any_text_is_written_into_any_layout_and_nothing_else_changes(layout, text):
    read = YAML(typ="safe", pure=True).load
    expected = read(layout)
    expected["nodes"]["sort"]["with"] = (
        {**(expected["nodes"]["sort"]["with"] or {}), "system": text}
        if "with" in expected["nodes"]["sort"]
        else {"system": text}
    )

    assert read(rewritten(layout, {"nodes.sort.with.system": text})) == expected


def test_a_node_that_shares_an_anchor_is_changed_alone():
    text = "nodes:\n  a: &step {use: prompt, with: {system: Old}}\n  b: {<<: *step}\n  c: *step\n"

    for changed in "abc":
        nodes = YAML().load(rewritten(text, {f"nodes.{changed}.with.system": "New"}))["nodes"]
        assert [name for name in nodes if nodes[name]["with"]["system"] == "New"] == [changed]


def test_a_failing_teacher_is_named_and_another_is_then_asked():
    def fails(request):
        raise RuntimeError("No credit.")

    options = {"model": ScriptedModel(text=obeys), "budget": 600}
    first = tune(suite(WRITER), "tuned.yaml", teacher=ScriptedModel(text=fails), **options)
    second = tune("suite.yaml", "tuned.yaml", teacher=ScriptedModel(text="```\nSay the first word.\n```"), **options)

    assert "No credit" in first.warnings[0]
    assert first.verdict == "noise"
    assert second.verdict == "better"
    write("tuned.yaml", Path("tuned.yaml").read_text() + "# Mine.\n")
    for theirs in ("cases.csv", "tuned.yaml"):
        with pytest.raises(InputError, match="exists already"):
            tune("suite.yaml", theirs, **options)


def test_a_file_that_is_saved_during_the_search_is_not_overwritten():
    def reply(request):
        write("tuned.yaml", "# Mine.")
        return learns_from_examples(request)

    with pytest.raises(InputError, match="The search is saved"):
        tune(suite(SORTER), "tuned.yaml", model=ScriptedModel(Route=reply), budget=120)

    assert Path("tuned.yaml").read_text() == "# Mine."


def test_an_evaluators_failure_is_no_gain():
    checks = (
        "def steady(output, ground_truth, seen=[]):\n    seen.append(1)\n    return 1 / (len(seen) not in (21, 22))"
    )
    write("checks.py", checks)
    path = suite(SORTER)
    path.write_text(path.read_text().replace("exact", "checks.py:steady"))

    made = tune(path, "tuned.yaml", model=ScriptedModel(Route={"route": "bills"}))

    assert made.before == 1
    assert made.after == 1
    assert "2 held-out scenarios were left out" in made.warnings[0]
