"""`cogloom eval`: files in, reports out, resuming and replaying."""

import csv
import json
import os
import signal
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cogloom import InputError, ScriptedModel, evaluate, load_run
from cogloom.evals.suites.scenario_files import read_scenarios
from support import forked
from support.agents import prompt_of
from support.endpoint import error
from support.shell import ROOT, cli, cli_json, write

GRAPH = """
    tools: {shout: "tools.py:shout"}
    start: now
    nodes:
      now:  {use: recall, with: {providers: [time]}, next: call}
      call: {use: call, with: {tool: shout, arguments: {text: "{{ input }}"}}, next: say}
      say:  {use: prompt, with: {system: "{{ recalled }}", prompt: "Say {{ result }}"}, next: end}
"""
TOOLS = """
    def shout(text: str) -> str:
        open("calls.log", "a").write(text + "\\n")
        return text.upper()
"""
PLAIN = 'start: say\nnodes: {say: {use: prompt, with: {prompt: "{{ input }}"}, next: end}}'


def suite(graph=PLAIN, scenarios="[{input: a, ground_truth: A}]", rest="evaluators: [contains]"):
    write("graph.yaml", graph)
    write("tools.py", TOOLS)
    return write("suite.yaml", f"graph: graph.yaml\nscenarios: {scenarios}\n{rest}")


SPREADSHEET = (
    "\ufeffMy questions;;\r\n;;\r\nID;Question;Expected Output;\r\n"
    '007;"Zoë, and\r\nmore";NA;\r\n2;=1+1;1.50;\r\n;;;\r\n'
)
PYDANTIC_EVALS = """cases:
- {name: 007, inputs: "Zoë, and\\nmore", expected_output: NA, evaluators: [X]}
- {name: 2, inputs: =1+1, expected_output: "1.50"}
"""
CLEAN = [("007", "Zoë, and\nmore", "NA"), ("2", "=1+1", "1.50")]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", 'id,input,ground_truth\n007,"Zoë, and\nmore",NA\n2,=1+1,1.50\n'.encode()),
        ("a.csv", SPREADSHEET.encode()),
        ("a.tsv", 'id\tprompt\tanswer\n007\t"Zoë, and\nmore"\tNA\n2\t=1+1\t1.50'.encode("utf-16")),
        ("a.jsonl", "\n\n".join(json.dumps({"id": i, "input": q, "ideal": a}) for i, q, a in CLEAN).encode()),
        ("a.yaml", PYDANTIC_EVALS.encode()),
    ],
)
def test_scenarios_read_the_same_from_each_kind_of_file(name, data):
    Path(name).write_bytes(data)
    assert [(each.id, each.input, each.ground_truth) for each in read_scenarios(Path(name))] == CLEAN


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ask,reply\na,b", "no header row with a column named input"),
        ("input,ground_truht\na,b", 'a.csv:2: no key "ground_truht"'),
        ("question,prompt\na,b", "could be the input"),
        ("id,input\n1,a\n1,b", r"a.csv:3: the id .* already used at a.csv:2"),
        ("input,expected\n,b", "a.csv:2: .*needs an"),
    ],
)
def test_an_ambiguous_table_is_an_error_with_its_place(text, words):
    with pytest.raises(InputError, match=words):
        read_scenarios(write("a.csv", text))


def test_a_conversation_and_an_object_both_reach_the_model(endpoint):
    endpoint.script(text="Y")
    talk = [{"role": "system", "content": "Be terse."}, {"role": "user", "content": "Is it?"}]
    write(
        "s.jsonl", json.dumps({"input": talk, "ideal": ["Y"]}) + "\n" + json.dumps({"input": {"prompt": "p", "now": 1}})
    )
    assert evaluate(suite("start: a\nnodes: {a: {use: respond, next: end}}", "s.jsonl"), concurrency=1).scores == {
        "contains": 1
    }
    assert "Be terse." in endpoint.requests[0]["messages"][0]["content"]
    assert list(map(prompt_of, endpoint.requests)) == ["Is it?", '{"prompt": "p", "now": 1}']


def test_gates_set_the_exit_code_and_every_report_keeps_text_as_text(endpoint):
    hostile = '=cmd|<b>x</b> [z](http://x) \x1b[31m "q"'
    endpoint.script(text=hostile)
    file = suite(rest="evaluators: [contains]\ngate: {contains: {min: 0.5}}")
    made = cli_json(
        "eval", file, *(part for kind in ("json", "md", "csv", "xml") for part in ("-o", f"r.{kind}")), code=1
    )
    assert made["passed"] is False
    assert made["scores"] == {"contains": 0}
    assert made["scenarios"][0]["output"] == hostile
    assert json.loads(Path("r.json").read_text("utf-8")) == made
    assert next(csv.DictReader(Path("r.csv").read_text("utf-8-sig").splitlines()))["output"] == f"'{hostile}"
    assert "<b>" not in Path("r.md").read_text("utf-8")
    assert "[z](" not in Path("r.md").read_text("utf-8")
    assert ElementTree.parse("r.xml").getroot()[0].attrib["failures"] == "2"
    endpoint.script(text="A")
    result = cli("eval", file, "--baseline", "r.json")
    assert result.returncode == 0
    assert "+1.00" in result.stdout
    assert "noise" in result.stdout
    assert cli_json("runs", "list") == {"runs": []}


def test_a_misspelt_key_or_a_dead_server_is_bad_input(endpoint):
    result = cli("eval", suite(rest="evaluators: [contains]\nrepeat: 2"))
    assert result.returncode == 2
    assert "suite.yaml:4" in result.stderr
    assert endpoint.requests == []
    assert cli("eval", suite(), OPENAI_BASE_URL=f"{endpoint.url}/nowhere").returncode == 2


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_resuming_repeats_no_finished_case_rescores_and_reuses_nothing_stale(endpoint, stop):
    reached, release = threading.Event(), threading.Event()

    def reply(request):
        if prompt_of(request) == "q6" and not release.is_set():
            reached.set()
            release.wait(60)
        return prompt_of(request)

    endpoint.script(text=reply)
    rows = [{"id": n, "input": f"q{n}", "ground_truth": f"q{n}"} for n in range(10)]
    file = suite(scenarios=json.dumps(rows))
    with forked.Process(["eval", file, "--concurrency", "1"]) as process:
        reached.wait(60)
        process.send_signal(stop)
    release.set()
    assert process.returncode

    def asked_again():
        endpoint.requests.clear()
        return evaluate(file, resume="last").scores, sorted(map(prompt_of, endpoint.requests))

    assert asked_again() == ({"contains": 1}, ["q6", "q7", "q8", "q9"])
    rows[0]["input"], rows[1]["ground_truth"] = "new", "other"
    suite(scenarios=json.dumps(rows), rest="evaluators: [contains, f1]")
    assert asked_again() == ({"contains": 0.8, "f1": 0.8}, ["new"])
    suite(PLAIN.replace("}}", "}}!", 1), json.dumps(rows))
    assert len(asked_again()[1]) == 10


def test_a_recording_replays_with_no_model_no_tool_and_its_own_clock(endpoint, monkeypatch):
    endpoint.script(text=prompt_of, Judgement={"reason": "", "score": 0.75})
    file = suite(GRAPH, rest="evaluators: [contains, judge]")
    recorded = evaluate(file, record=True)
    recording = Path("suite.recording.json")
    recording.write_text(
        recording.read_text().replace(json.loads(recording.read_text())["cases"].popitem()[1]["started"][:4], "1998", 1)
    )
    assert 'Was: "- It is' in evaluate(file, replay="all").scenarios[0].error
    assert evaluate(file, record=True).scores == recorded.scores == {"contains": 1, "judge": 0.75}
    endpoint.requests.clear()
    replayed = cli_json("eval", file, "--replay", "all", OPENAI_BASE_URL="", COGLOOM_MODEL="", TZ="Asia/Tokyo")
    assert (replayed["scores"], replayed["usage"]["tokens"], endpoint.requests) == (recorded.scores, 15, [])

    suite(GRAPH.replace("Say ", "Repeat "), rest="evaluators: [contains]")
    missed = evaluate(file, replay="all")
    assert missed.passed is False
    assert 'Was: "Say A". Now: "Repeat A".' in missed.scenarios[0].error
    assert evaluate(file, replay="tools").scenarios[0].output == "Repeat A"
    suite(GRAPH.replace('text: "{{ input }}"', 'text: "other"'))
    assert "so it was not run" in evaluate(file, replay="tools").scenarios[0].error
    assert Path("calls.log").read_text() == "a\na\n"


def test_a_past_run_becomes_a_scenario(endpoint):
    endpoint.script(text=prompt_of)
    file = suite(GRAPH.replace('"tools.py:shout"', '{use: "tools.py:shout", approval: required}'), "past.jsonl")
    waiting = cli_json("run", "graph.yaml", "hello", code=3)
    cli_json("resume", "last", "--approve", waiting["pending"][0]["id"])
    assert cli("runs", "scenario", "last", "-o", "past.jsonl").returncode == 0
    assert evaluate(file).scores == {"contains": 1, "path": 1, "tool_calls": 1}


def test_research_recovers_from_a_failed_search_in_the_recording_of_the_embedded_model():
    made = evaluate(ROOT / "evals/research.yaml", replay="all")
    assert made.passed, made


def test_a_recording_with_older_built_in_prompts_misses_and_says_that_the_upgrade_is_the_cause():
    declared = (ROOT / "evals/research.yaml").read_text().replace("../", f"{ROOT}/")
    write("research.csv", (ROOT / "evals/research.csv").read_text())
    write("research.recording.json", (ROOT / "tests/released/research.recording.json").read_text())

    result = cli("eval", write("research.yaml", declared), "--replay", "all")

    assert result.returncode == 1
    assert "Cogloom has been upgraded" in " ".join(result.stdout.split())
    assert "--record --replay tools" in " ".join(result.stdout.split())


def test_the_last_baseline_is_that_suites_own_and_one_that_pairs_nothing_is_named(endpoint):
    endpoint.script(text="A")
    evaluate(suite())
    other = evaluate(
        write("other.yaml", "graph: graph.yaml\nscenarios: [{input: b, answer: B}]\nevaluators: [contains]")
    )

    assert evaluate("suite.yaml", baseline="last").baseline["contains"]["pairs"] == 1
    assert "nothing was compared" in " ".join(evaluate("suite.yaml", baseline=other.eval_id).warnings)


def test_a_suites_variables_reach_its_subgraphs():
    write("tools.py", TOOLS)
    write("inner.yaml", GRAPH.replace("tools.py", "${FILE:-absent.py}"))
    outer = "start: a\nnodes: {a: {use: inner.yaml, next: end}}"
    made = suite(outer, rest="version: '1'\nevaluators: [contains]\nvariables: {FILE: tools.py}")

    (case,) = evaluate(made, model=ScriptedModel(text=prompt_of)).scenarios

    assert case.output == "Say A"


def test_an_eval_is_pruned_with_the_last_of_its_runs(endpoint):
    endpoint.script(text="A")
    old, new = evaluate(suite()), evaluate(suite())

    cli_json("runs", "prune", "--keep", "1")

    assert evaluate("suite.yaml", baseline=new.eval_id).baseline
    with pytest.raises(InputError, match=old.eval_id):
        evaluate("suite.yaml", baseline=old.eval_id)


def many(count=240):
    write("cases.jsonl", "\n".join(json.dumps({"id": n, "input": f"q{n}", "target": f"q{n}"}) for n in range(count)))
    return suite(scenarios="cases.jsonl")


def test_a_large_eval_keeps_its_order_and_records_every_case(endpoint):
    endpoint.script(text=prompt_of)

    made = json.loads(cli("eval", many(), "--json").stdout)

    assert [(case["id"], case["output"]) for case in made["scenarios"]] == [(str(n), f"q{n}") for n in range(240)]
    assert {load_run(case["run_ids"][0]).status for case in made["scenarios"]} == {"completed"}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_large_eval_that_is_stopped_goes_on(endpoint, stop):
    is_held, may_go_on = threading.Event(), threading.Event()

    def reply(request):
        if int(prompt_of(request)[1:]) >= 200:
            is_held.set()
            may_go_on.wait(60)
        return prompt_of(request)

    endpoint.script(text=reply)
    with forked.Process(["eval", many()]) as process:
        assert is_held.wait(60)
        with closing(sqlite3.connect(f"{os.environ['COGLOOM_HOME']}/cogloom.db")) as database:
            saved = (database.execute("SELECT count(*) FROM eval_cases").fetchone()[0] for _ in range(3000))
            assert any(count == 200 or time.sleep(0.02) for count in saved)
        process.send_signal(stop)
    may_go_on.set()

    made = cli_json("eval", "suite.yaml", "--resume", "last")

    assert (made["scores"], made["unscored"]) == ({"contains": 1}, 0)
    assert len(endpoint.requests) <= 240 + 8


def test_a_large_eval_on_a_wrong_key_stops_at_once(endpoint):
    endpoint.script(text=error(401, "Wrong key"))

    result = cli("eval", many())

    assert result.returncode == 2
    assert "Wrong key" in result.stderr
    assert len(endpoint.requests) <= 16
