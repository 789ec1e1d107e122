"""promptfoo's tests pass or fail as they would there, or are refused by name."""

import json
from pathlib import Path

import pytest

from cogloom import InputError, ScriptedModel, evaluate
from support.agents import one_node
from support.shell import cli, write

ANSWER = "By phone or by email [1]."
PHONE = "{type: contains, value: phone}"
FAX = "{type: contains, value: fax}"


def evaluated(file, **options):
    return evaluate(one_node("respond"), file, [], model=ScriptedModel(text=ANSWER), **options)


def config_of(test, rest=""):
    return write("config.yaml", f"tests:\n  - {{vars: {{question: How}}, {test}}}\n{rest}")


@pytest.mark.parametrize(
    ("test", "rest", "passes"),
    [
        (f"assert: [{PHONE}, {FAX}]", "", 0),
        (f"threshold: 0.5, assert: [{PHONE}, {FAX}]", "", 1),
        (f"threshold: 0, assert: [{FAX}]", "", 1),
        (f"threshold: 0.5, assert: [{PHONE}, {{type: contains, value: fax, weight: 2}}]", "", 0),
        (f"assert: [{PHONE}, {{type: javascript, value: 'false', weight: 0}}]", "", 1),
        (f"assert: [{{type: assert-set, assert: [{PHONE}, {FAX}]}}]", "", 0),
        (f"assert: [{{type: assert-set, threshold: 0.5, assert: [{PHONE}, {FAX}]}}]", "", 1),
        (f"threshold: 0.75, assert: [{PHONE}, {{type: assert-set, assert: [{PHONE}, {FAX}]}}]", "", 1),
        (f"assert: [{PHONE}]", f"defaultTest: {{threshold: 0.5, assert: [{FAX}]}}", 1),
        (f"threshold: 0.6, assert: [{PHONE}]", f"defaultTest: {{threshold: 0.5, assert: [{FAX}]}}", 0),
        (f"options: {{disableDefaultAsserts: true}}, assert: [{PHONE}]", f"defaultTest: {{assert: [{FAX}]}}", 1),
        (f"assert: [{PHONE}]", "defaultTest: file://shared.yaml", 0),
        (f"assert: [{PHONE}, 'file://checks.yaml']", "", 0),
        ("assert: 'file://checks.yaml'", "", 0),
        ("assert: [{type: contains, value: 'file://word.txt'}]", "", 1),
        ("assert: [{type: not-contains-any, value: [fax, 'file://word.txt']}]", "", 0),
        (f"assert: [{PHONE}, {{$ref: '#/assertionTemplates/fax'}}]", f"assertionTemplates: {{fax: {FAX}}}", 0),
        ("assert: [{type: not-contains, value: '{{ way.name }}'}]", "defaultTest: {vars: {way: {name: phone}}}", 0),
        ("""assert: [{type: contains-any, value: '"phone, fax", post'}]""", "", 0),
        ("assert: [{type: contains-json}]", "", 0),
    ],
)
def test_a_test_passes_when_it_would_in_promptfoo(test, rest, passes):
    write("shared.yaml", f"assert: [{FAX}]")
    write("checks.yaml", f"[{PHONE}, {FAX}]")
    write("word.txt", "phone\n")

    assert evaluated(config_of(test, rest)).scores == {"assertions": passes}


def test_the_tests_of_other_files_get_the_defaults():
    Path("pf/more").mkdir(parents=True)
    write("pf/more/a.yaml", "- vars: asked.yml")
    write("pf/more/asked.yml", "{question: A, rightWay: phone}")
    write("pf/more/b.yaml", "vars: {question: B, rightWay: fax}")
    write("pf/c.csv", "question,rightWay,__expected,__prefix\nC,phone,contains: fax,Say:\nD,email,,")
    write("pf/e.jsonl", json.dumps({"vars": {"question": "E", "rightWay": "fax"}}))
    config = {
        "defaultTest": {"assert": [{"type": "contains", "value": "{{rightWay}}"}]},
        "tests": ["file://more/*.yaml", "file://c.csv", "e.jsonl"],
    }

    made = evaluated(write("pf/config.json", json.dumps(config)))

    scores = {case.input: case.score("assertions") for case in made.scenarios}
    assert scores == {"A": 1, "B": 0, "Say:C": 0, "D": 1, "E": 0}


@pytest.mark.parametrize(
    ("columns", "cells", "passes"),
    [
        ("__expected1,__expected2,__threshold", "contains: phone,contains: fax,0.5", 1),
        ("__expected1,__expected2,__threshold", "contains: phone,contains: fax,", 0),
        ("__expected,expected", "contains: phone,fax", 1),
        ("__expected", "file://answer.txt", 1),
        ("__expected", "Note: by phone", 0),
        ("__expected", "https://example.com", 0),
    ],
)
def test_a_row_passes_when_it_would_in_promptfoo(columns, cells, passes):
    write("answer.txt", ANSWER)

    assert evaluated(write("a.csv", f"question,{columns}\nHow,{cells}")).scores == {"assertions": passes}


@pytest.mark.parametrize(("threshold", "score"), [(0.7, 1), (0.9, 0)])
def test_a_rubric_goes_to_the_judge_and_is_held_to_its_threshold(threshold, score):
    judge = ScriptedModel(Judgement={"reason": "Polite.", "score": 0.8})
    file = write(
        "a.csv", f"question,__expected,__config:__expected:threshold\nHow,llm-rubric: It is polite,{threshold}"
    )

    assert evaluated(file, judge=judge).scores == {"judge": score}
    assert "It is polite" in judge.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(("threshold", "score"), [(0.01, 1), (0.99, 0)])
def test_similar_is_held_to_its_threshold(endpoint, monkeypatch, threshold, score):
    monkeypatch.setenv("COGLOOM_EMBEDDER", "openai:words")
    file = config_of(f"assert: [{{type: similar, value: By phone, threshold: {threshold}}}]")

    assert evaluated(file).scores == {"similarity": score}


def test_the_scale_of_the_suites_own_rubric_does_not_reach_that_of_a_test():
    judge = ScriptedModel(Judgement={"reason": "Polite.", "score": 1})
    own = {"use": "judge", "with": {"instructions": "Rate it.", "scale": [1, 5]}}
    file = config_of("assert: [{type: llm-rubric, value: It is polite}]")

    made = evaluate(one_node("respond"), file, [own], model=ScriptedModel(text=ANSWER), judge=judge)

    assert made.scores == {"judge": 1}


def test_the_lowest_of_two_limits_holds():
    file = config_of(
        "assert: [{type: latency, threshold: 9000000}]", "defaultTest: {assert: [{type: latency, threshold: 0}]}"
    )

    assert evaluated(file).scores == {"cost": 0}


@pytest.mark.parametrize(
    ("test", "rest", "named"),
    [
        ("assert: [{type: javascript, value: 'true'}]", "", '"javascript" cannot be scored'),
        ("assert: [{type: not-llm-rubric, value: rude}]", "", '"not-llm-rubric"'),
        ("assert: [{type: contians, value: x}]", "", 'Did you mean "contains"'),
        ("assert: [{type: not-contains}]", "", "needs a `value`"),
        ("assert: [{type: contains, value: 'file://check.py'}]", "", "file://check.py cannot be read"),
        ("assert: [{type: contains, value: 'file://gone.txt'}]", "", "no file gone.txt"),
        ("assert: [{type: contains, value: x, transform: output.trim()}]", "", "`transform`"),
        ("assert: [{type: not-contains, value: '{{ question | upper }}'}]", "", "question | upper"),
        ("assert: [{type: not-contains, value: '{{ qestion }}'}]", "", "qestion"),
        ("assert: [{$ref: '#/gone'}]", "", "leads nowhere"),
        ("assert: [{$ref: '#/loop'}]", "loop: {$ref: '#/loop'}", "leads back to itself"),
        (f"threshold: 0.5, assert: [{PHONE}, {{type: llm-rubric, value: polite}}]", "", 'not "llm-rubric"'),
        (f"assert: [{PHONE}], providerOutput: x", "", "`providerOutput`"),
        (f"assert: [{PHONE}]", "defaultTest: {options: {transform: output.trim()}}", "`transform`"),
        (f"assert: [{PHONE}]", "defaultTest: {vars: {policy: 'file://policy.pdf'}}", '"policy"'),
        (f"assert: [{PHONE}]", "scenarios: [{config: [], tests: []}]", "`scenarios`"),
        (f"assert: [{PHONE}]", "  - file://make.py:tests", "make.py"),
        (f"assert: [{PHONE}]", "  - huggingface://datasets/a/b", "huggingface"),
        (f"assert: [{PHONE}]", "  - file://gone/*.yaml", "no file is at"),
    ],
)
def test_what_would_be_scored_otherwise_is_refused_by_name(test, rest, named):
    with pytest.raises(InputError) as refusal:
        evaluated(config_of(test, rest))

    assert str(refusal.value).startswith("config.yaml")
    assert named in str(refusal.value)


@pytest.mark.parametrize("cell", ["word-count: 5", "fn: output.length > 3", "is-refusal", "Contains: phone"])
def test_the_command_refuses_a_cell_of_an_unknown_type(cell):
    write("agent.yaml", "start: say\nnodes:\n  say: {use: respond, next: end}\n")
    write("a.csv", f"question,__expected\nHow,{cell}")

    result = cli("eval", write("suite.yaml", "graph: agent.yaml\nscenarios: a.csv"))

    assert result.returncode == 2
    assert f'a.csv:2: assertions of the type "{cell.partition(":")[0]}"' in result.stderr


def test_a_check_whose_variable_is_blank_is_refused_since_it_cannot_fail():
    file = config_of("assert: [{type: icontains, value: '{{ way }}'}]", "defaultTest: {vars: {way: ''}}")

    with pytest.raises(InputError, match='the value of "icontains" is empty'):
        evaluated(file)


def test_nan_is_not_json():
    model = ScriptedModel(text='{"price": NaN}')

    made = evaluate(one_node("respond"), config_of("assert: [{type: is-json}]"), [], model=model)

    assert made.scores == {"assertions": 0}
