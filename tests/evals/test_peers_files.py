"""Scenario files as other tools write them."""

import json

import pandas
import pytest

from cogloom import InputError, ScriptedModel, evaluate
from support.agents import one_node, prompt_of
from support.shell import write

ASKED = "Capital of Peru?"


def evaluated(file, evaluators=("contains",), answer="It is Lima.", **options):
    return evaluate(one_node("respond"), file, list(evaluators), model=ScriptedModel(text=answer), **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", json.dumps({"question": ASKED, "contexts": ["x"], "answer": "Cusco", "ground_truths": ["Lima"]})),
        ("a.csv", f"question,contexts,answer,ground_truth,metadata\n{ASKED},['x'],Cusco,Lima,[{{'page': 1}}]"),
        ("a.csv", f",user_input,reference_contexts,reference\n0,{ASKED},['x'],Lima"),
        ("a.csv", f"question,ground_truth\n{ASKED},\"['Ciudad de los Reyes', 'Lima']\""),
        ("a.csv", f"question,ground_truth\n{ASKED},['Ciudad' 'Lima']"),
        ("a.csv", f"Input data for March\nquestion,answer,simulated\n{ASKED},Lima,no"),
        ("a.jsonl", json.dumps({"prompt": ASKED, "answer": "Lima", "tests": ["assert 1"], "vars": {"lang": "en"}})),
        ("a.csv", f'inputs,outputs\n"{{""question"": ""{ASKED}""}}","{{""answer"": ""Lima""}}"'),
        (
            "a.yaml",
            f'- vars: {{q: "{ASKED}"}}\n  assert:\n  - {{type: contains, value: Lima}}\n'
            '  - {type: contains-any, value: "x, L"}',
        ),
        ("a.csv", f"id,input_question,output_answer\n1,{ASKED},Lima"),
        ("a.jsonl", json.dumps({"inputs": {"question": ASKED}, "outputs": {"answer": "Lima"}, "dataset_id": "d"})),
        ("a.csv", f"question,__expected,__expected2,__description\n{ASKED},icontains: lima,not-contains: Quito,peru"),
        ("a.csv", f"question,expected,__description\n{ASKED},contains: Lima,peru"),
        (
            "a.yaml",
            f'- vars: {{question: "{ASKED}", city: Lima}}\n  assert: [{{type: contains, value: "{{{{city}}}}"}}]',
        ),
        ("a.yaml", f'defaultTest: {{assert: [{{type: contains, value: Lima}}]}}\ntests: [{{vars: {{q: "{ASKED}"}}}}]'),
    ],
)
def test_a_right_answer_scores_1_and_a_wrong_one_0(name, text):
    right, wrong = (evaluated(write(name, text), answer=answer) for answer in ("It is Lima.", "It is Cusco."))

    assert (set(right.scores.values()), set(wrong.scores.values()), right.scenarios[0].input) == ({1}, {0}, ASKED)


@pytest.mark.parametrize(("more", "words"), [({"ground_truths": ["Lima"]}, '"ground_truths" is used'), ({}, "Ragas")])
def test_a_column_that_may_not_be_the_truth_is_named(more, words):
    row = {"question": ASKED, "contexts": [], "answer": "Cusco", **more}

    warning, _ = evaluated(write("a.jsonl", f"{json.dumps(row)}\n{json.dumps(row)}")).warnings

    assert warning.startswith("a.jsonl:1:")
    assert words in warning


@pytest.mark.parametrize(
    ("cell", "passes"),
    [
        ("Lima", 0),
        ("contains: lima", 0),
        ("contains-all: Lima, city", 1),
        ("icontains-any: QUITO, LIMA", 1),
        ("not-icontains-any: QUITO, LIMA", 0),
        ("starts-with: Here", 1),
        (r"regex: L\w+a", 1),
        ("is-json", 0),
        ("contains-json", 1),
    ],
)
def test_promptfoos_assertions_are_as_literal_as_they_are_there(cell, passes):
    file = write("a.csv", f'question,__expected\n{ASKED},"{cell}"')

    assert evaluated(file, [], answer='Here: {"city": "Lima"}').scores == {"assertions": passes}


@pytest.mark.parametrize(("answer", "score"), [("a", 0), ('["a", "b"]', 1), ('["b", "a"]', 0)])
def test_a_json_list_in_a_cell_is_one_answer(answer, score):
    made = evaluated(write("a.csv", 'input,ground_truth\nList both,"[""a"",""b""]"'), ["exact", "contains"], answer)

    assert made.scores == {"exact": score, "contains": score}
    assert "name the column ground_truths" in made.warnings[0]


@pytest.mark.parametrize(
    ("column", "cell"), [("ground_truths", '"[""Lima"",""N\'Djamena""]"'), ("ground_truth", '"[""N\'Djamena""]"')]
)
def test_any_item_is_right_in_a_plural_column_and_in_a_python_list(column, cell):
    made = evaluated(write("a.csv", f"input,{column}\nA capital?,{cell}"), ["exact"], "N'Djamena")

    assert made.scores == {"exact": 1}
    assert isinstance(made.scenarios[0].ground_truth, list)


def test_a_workbook_gives_the_same_as_a_csv_file():
    table = pandas.DataFrame({"ID": ["007", "8"], "Question": [ASKED, "Zoë?"], "Expected": [["Lima"], 2.5]})
    with pandas.ExcelWriter("a.xlsx") as book:
        pandas.DataFrame({"Notes": ["Read me"]}).to_excel(book, sheet_name="About")
        table.to_excel(book, sheet_name="Cases", startrow=2)
    table.to_csv("a.csv")

    for name in ("a.xlsx", "a.csv"):
        assert [(case.id, case.input, case.ground_truth) for case in evaluated(name).scenarios] == [
            ("007", ASKED, ["Lima"]),
            ("8", "Zoë?", "2.5"),
        ]
    with pytest.raises(InputError, match="not a workbook"):
        evaluated(write("a.xlsx", "input\nHi"))


def test_a_recorded_conversation_is_a_scenario_of_several_turns():
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": '{"id": 7}'}}
    said = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": ""},
        {"role": "assistant", "content": "Which?"},
        {"role": "user", "content": "Lima"},
        {"role": "assistant", "content": "Lima"},
    ]

    made = evaluated(write("a.json", json.dumps([said, said[:2]])), answer=prompt_of)

    assert ([len(case.run_ids) for case in made.scenarios], made.scores) == ([2, 1], {"contains": 1, "tool_calls": 0})
