"""What is wrong with a graph is found before it runs: all of it, with its place and its fix."""

import json
import subprocess
import sys

import jsonschema
import pytest
from ruamel.yaml import YAML

import cogloom
from support.shell import ROOT, cli, cli_json, problems_in, write

ASK = "use: prompt, with: {prompt: Hi}"
SHIPPED = [
    *ROOT.glob("graphs/*.yaml"),
    ROOT / "benchmarks/answers/one_search.yaml",
    *ROOT.glob("src/cogloom/cli/starter/graphs/*.yaml"),
]


def test_every_problem_is_reported_at_once_with_its_line():
    write(
        "graph.yaml",
        """
        start: plan
        limts: {visits: 5}
        tools:
          search: {use: serch_documents}
        nodes:
          plan: {use: plan, model: cheep, next: execute}
          execute: {use: execute, tools: [serach], next: evaluate}
          evaluate:
            use: evaluate
            with: {min_confidnce: 0.5}
            routes: {continue: execute, replan: plan, terminate: respnd}
          respond: {use: respond, with: {prompt: "{{ inptu }}"}, next: end}
          orphan: {use: respond, next: end}
          orphan: {use: respond, next: end}
        models: {cheap: "openai:small"}
        """,
    )

    problems = cli_json("check", "graph.yaml", code=2)["problems"]

    assert sorted((problem["line"], problem["code"]) for problem in problems) == [
        (2, "unknown-key"),
        (4, "unknown-tool"),
        (6, "unknown-model"),
        (7, "unknown-tool"),
        (10, "unknown-key"),
        (11, "missing-route"),
        (11, "unknown-node"),
        (12, "undefined-variable"),
        (13, "unreachable"),
        (14, "duplicate-key"),
    ]
    assert 'graph.yaml:11: unknown-node: no node "respnd". Did you mean "respond"?' in cli("check", "graph.yaml").stdout


@pytest.mark.parametrize(
    ("node", "rest", "code", "words"),
    [
        (f"{ASK}, nxt: end", "", "unknown-key", 'Did you mean "next"'),
        (ASK, "", "no-exit", "Give it `next`"),
        (f"{ASK}, next: a", "", "no-end", "route out"),
        (f"{ASK}, next: END", "", "unknown-node", 'Did you mean "end"'),
        (f"{ASK}, next: end, on_error: b", "", "unknown-node", '"b"'),
        (f"{ASK}, routes: {{x: end}}", "", "unknown-route", "offers no routes"),
        ("use: classify, next: end, routes: {x: end}", "", "next-and-routes", "Keep one"),
        ("use: evaluate, next: end", "", "missing-route", "terminate"),
        ("use: escalate, routes: {answered: end, giveup: end}", "", "unknown-route", '"give_up"'),
        ("use: promt, next: end", "", "unknown-use", 'Did you mean "prompt"'),
        ("next: end", "", "missing-key", '"use"'),
        ("use: prompt, next: end", "", "missing-key", '"prompt"'),
        ("use: 'gone.py:x', next: end", "", "no-file", "gone.py"),
        ("use: gone.yaml, next: end", "", "no-file", "gone.yaml"),
        ("use: graph.yaml, next: end", "", "bad-subgraph", "itself"),
        ("use: 'json:dumps', next: end", "", "unknown-use", "@node"),
        ("use: review, routes: {approved: end, revise: end, rejected: end}", "", "read-before-write", '"plan"'),
        ("use: prompt, with: {prompt: '{{ x }}'}, next: end", "state: {x: {}}", "read-before-write", "`inputs`"),
        ("use: prompt, with: {prompt: '{{ x'}, next: end", "", "bad-template", "raw"),
        ("use: prompt, with: {prompt: Hi, into: x}, next: end", "", "unknown-state-key", "`state`"),
        ("use: call, with: {tool: t}, next: end", "", "unknown-tool", '"t"'),
        ("use: call, with: {tool: t}, next: end", "tools: {t: 'textwrap:dedent'}", "missing-key", '"text"'),
        ("use: respond, with: {lookup: t}, next: end", "tools: {t: 'textwrap:indent'}", "bad-value", "one argument"),
        ("use: plan, with: {strategy: guess}, next: end", "", "bad-value", "'hypotheses'"),
        (f"{ASK}, each: {{in: sources}}, next: end", "", "missing-key", '"into"'),
        (f"{ASK}, each: {{in: input, into: result}}, next: end", "", "bad-each", "not a list"),
        (f"{ASK}, each: {{in: sources, into: findings}}, next: end", "", "bad-each", "of your own"),
        (f"{ASK}, next: end", "limits: {visits: 0}", "bad-value", "greater than or equal to 1"),
        (f"{ASK}, next: end", "limits: {seconds: .inf}", "bad-value", "finite"),
        (f"{ASK}, next: end", "limits: {tokens: null}", "bad-value", "integer"),
        (f"{ASK}, next: end", "models: {default: gpt-5}", "unknown-model", '"openai:gpt-5"'),
        (f"{ASK}, next: end", "models: {default: 'local:gone.gguf'}", "unknown-model", "gone.gguf"),
        (
            f"{ASK}, next: end",
            "models: {default: {model: 'openai:m', base_url: 'localhost:1'}}",
            "bad-value",
            "http://",
        ),
        (f"{ASK}, next: end", "state: {n: {type: int}}", "bad-schema", '"integer"'),
        (f"{ASK}, next: end", "state: {n: {type: integer, defualt: 0}}", "unknown-key", '"default"'),
        (f"{ASK}, next: end", "state: {n: {type: integer, default: x}}", "bad-value", "default"),
        (f"{ASK}, next: end", "state: {n: {$ref: 'http://127.0.0.1:1/s'}}", "bad-schema", "leads nowhere"),
        (f"{ASK}, next: end", "state: {answer: {}}", "bad-name", "built in"),
        (f"{ASK}, next: end", "state: {x: {}}\noutput: x", "read-before-write", "output"),
        (f"{ASK}, next: end", "inputs: [x]", "unknown-state-key", '"x"'),
        (f"{ASK}, next: end", "tools: {s: {use: search_documents, with: {path: gone}}}", "no-file", "gone"),
        (f"{ASK}, next: end", "tools: {s: {use: search_documents}}", "missing-key", '"path"'),
        (f"{ASK}, next: end", "tools: {s: {use: 'os:getcwd', with: {x: 1}}}", "unknown-key", '"x"'),
        (f"{ASK}, next: end", "tools: {a b: 'os:getcwd'}", "bad-name", "A-Z"),
        (f"{ASK}, next: end", "tools: {s: {use: 'os:getenv', with: {key: '${NOT_SET}'}}}", "unset-variable", "NOT_SET"),
        (f"{ASK}, next: end", "version: 2", "bad-version", "Upgrade"),
    ],
)
def test_one_mistake_is_one_problem_that_says_the_fix(node, rest, code, words):
    problems = problems_in(f"start: a\nnodes:\n  a: {{{node}}}\n{rest}\n")

    assert [problem.code for problem in problems] == [code]
    assert words in problems[0].message


def test_a_key_written_only_later_in_a_loop_is_unwritten_the_first_time():
    text = """
        start: write
        state: {review: {type: string}}
        nodes:
          write: {use: prompt, with: {prompt: "{{ review }}"}, next: judge}
          judge: {use: classify, with: {into: review}, routes: {again: write, good: end}}
        """

    assert [problem.code for problem in problems_in(text)] == ["read-before-write"]
    assert cogloom.load(write("guarded.yaml", text.replace("review }}", "review | default('') }}"))).name == "guarded"


def test_a_fault_in_a_users_file_is_given_with_its_own_line():
    write("mine.py", "import os\nos.nothing\n")

    (problem,) = problems_in("start: a\nnodes:\n  a: {use: 'mine.py:a', next: end}\n")

    assert problem.line == 3
    assert "mine.py failed at line 2: AttributeError" in problem.message


def test_a_subgraphs_problems_name_its_own_file():
    write("parts/child.yaml", f"start: a\nnodes:\n  a: {{{ASK}, next: b}}\n")

    (problem,) = problems_in("start: a\nnodes:\n  a: {use: parts/child.yaml, next: end}\n")

    assert (problem.file, problem.line, problem.code) == ("parts/child.yaml", 3, "unknown-node")


def test_the_python_twin_is_checked_in_the_same_way():
    with pytest.raises(cogloom.GraphError, match=r'nodes\.a\.next: no node "b"'):
        cogloom.Graph(start="a", nodes={"a": {"use": "respond", "next": "b"}})


def test_a_models_unset_variable_matters_only_if_that_model_is_used():
    models = "models: {default: {model: 'openai:m', api_key: '${NOT_SET}'}}"
    graph = cogloom.load(write("graph.yaml", f"{models}\nstart: a\nnodes:\n  a: {{{ASK}, next: end}}\n"))

    assert cli_json("check", "graph.yaml", code=2)["problems"][0]["code"] == "unset-variable"
    assert graph.run(model=cogloom.ScriptedModel(text="Hello.")).answer == "Hello."
    with pytest.raises(cogloom.InputError, match="NOT_SET"):
        graph.run()


def test_checking_imports_none_of_the_slow_libraries():
    arguments = [sys.executable, "-X", "importtime", "-m", "cogloom", "check", ROOT / "graphs/diagnose.yaml"]

    result = subprocess.run(arguments, capture_output=True, text=True, check=True)

    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pydantic" in imported
    assert not imported & {
        "langgraph",
        "langchain_core",
        "openai",
        "httpx",
        "httpx2",
        "http.client",
        "sqlalchemy",
        "numpy",
        "rich",
    }


def test_the_schema_accepts_the_shipped_graphs_and_rejects_mistakes():
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema").stdout))
    validator.check_schema(validator.schema)

    for path in SHIPPED:
        validator.validate(YAML(typ="safe", pure=True).load(path))
        assert cogloom.load(path).worst_case().model_calls > 0
    for node in (
        {"use": "plan"},
        {"use": "plan", "next": "end", "nxt": 1},
        {"use": "plan", "with": {"x": 1}, "next": "end"},
    ):
        assert not validator.is_valid({"start": "a", "nodes": {"a": node}})


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("probe: {name: a}", "listed in a suite"),
        ("with: {history: true}", "not true or false"),
        ("with: {prompt: {file: blank.txt}}", "blank.txt is empty"),
    ],
)
def test_a_key_that_looks_right_and_means_nothing_is_refused(keys, words):
    write("blank.txt", " \n")
    (problem,) = problems_in(f"start: a\nnodes:\n  a: {{use: respond, {keys}, next: end}}")
    assert problem.line == 3
    assert words in problem.message
