"""Graph files as people really save and type them."""

import contextlib
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

import cogloom
from cogloom import ScriptedModel
from support.agents import one_node, prompt_of
from support.shell import cli_json, problems_in, write

PARROT = ScriptedModel(text=prompt_of)
CLEAN = """\
start: café
nodes:
  café:
    use: prompt
    with:
      prompt: |
        Déjà vu
        {{ input }}
    next: end
"""


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("  ", "\u00a0\u00a0").encode(),
        CLEAN.replace(": ", ":\u00a0").encode(),
        f"```yaml\n{CLEAN}```\n".encode(),
        f"# A comment\n---\n{CLEAN}tools:\n...\n---\n".encode(),
        json.dumps(YAML(typ="safe", pure=True).load(CLEAN), indent="\t").encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    Path("graph.yaml").write_bytes(saved)

    run = cogloom.load("graph.yaml").run("again", model=PARROT)

    assert (run.path, run.answer) == (["café"], "Déjà vu\nagain")


def test_utf8_loads_under_another_locale(endpoint):
    endpoint.script(text=prompt_of)
    write("graph.yaml", CLEAN.replace("café", "开始"))

    run = cli_json("run", "graph.yaml", "x", LC_ALL="C", PYTHONCOERCECLOCALE="0", PYTHONUTF8="0")

    assert (run["path"], run["answer"]) == (["开始"], "Déjà vu\nx")


def test_names_that_yaml_could_take_for_other_things_are_text():
    graph = write(
        "graph.yaml",
        """
        start: on
        nodes:
          on: {use: classify, routes: {yes: no, no: end, true: end}}
          no: {use: respond, next: 007}
          007: {use: respond, next: 2026-01-01}
          2026-01-01: {use: respond, next: true}
          true: {use: respond, next: 1.10}
          1.10: {use: respond, next: end}
        """,
    )

    run = cogloom.load(graph).run("Hi", model=ScriptedModel(Route={"route": "yes"}, text="Hello."))

    assert run.path == ["on", "no", "007", "2026-01-01", "true", "1.10"]


def test_anchors_merges_and_verdicts_in_capitals_work():
    graph = write(
        "graph.yaml",
        """
        start: a
        nodes:
          a: &ask {use: prompt, with: {prompt: Hi}, next: b}
          b: {<<: *ask, next: c}
          c: {use: evaluate, routes: {CONTINUE: end, REPLAN: end, ESCALATE: end, TERMINATE: end}}
        """,
    )

    run = cogloom.load(graph).run("Hi", model=ScriptedModel(text="Hello.", EvaluationResult="?"))

    assert (run.path, run.status) == (["a", "b", "c"], "escalated")


def test_json_and_variables_in_a_prompt_arrive_unchanged(monkeypatch):
    monkeypatch.setenv("X", "leaked")
    text = 'Reply like {"a": {"b": [1]}} and keep ${X}'
    write("prompts/ask.txt", text)

    for prompt in (text, {"file": "prompts/ask.txt"}):
        assert one_node("prompt", {"prompt": prompt}).run(model=PARROT).answer == text


@given(st.lists(st.text() | st.sampled_from(["{{ 7*7 }}", "{% raw %}", "${HOME}", "{0}", "%s", "\x01"])).map("".join))
@settings(max_examples=40)
def test_a_users_text_is_never_a_template(text):
    assert one_node("prompt", {"prompt": "[{{ input }}]"}).run(f"x{text}", model=PARROT).answer == f"[x{text}]"


def test_a_template_cannot_leave_the_sandbox():
    run = one_node("prompt", {"prompt": "{{ input.__class__.__mro__ }}"}).run("Hi", model=PARROT)

    assert run.status == "failed"
    assert run.usage.model_calls == 0
    assert "unsafe" in run.reason


@pytest.mark.parametrize(
    ("text", "line", "code", "words"),
    [
        ("", 1, "not-a-graph", "empty"),
        ("- a\n- b\n", 1, "not-a-graph", "`start`"),
        ("start: a\nnodes:\n\ta: {}\n", 3, "syntax", "tabs"),
        ("start: a\nnodes:\n  a: {use: plan, next: end\n\n\n", 3, "syntax", "brackets"),
        ("start: a\nx:\n  prompt: {{ input }}\n", 3, "syntax", "quotes"),
        ("start: a\nmodels: {a: {api_key: ${KEY}}}\n", 2, "syntax", "quotes"),
        ('start: a\nx: "C:\\docs"\n', 2, "syntax", "backslash"),
        ("start: a\n---\nstart: b\n", 3, "syntax", "one graph"),
        ("a: " + "[" * 5000, 1, "too-large", "nested"),
        ("a: &a [*a]\n", 1, "too-large", "nested"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            1,
            "too-large",
            "values",
        ),
        ("#" * 2**21, None, "too-large", "1 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_where_and_why(text, line, code, words):
    (problem,) = problems_in(text)

    assert (problem.line, problem.code) == (line, code)
    assert words in problem.message


def test_a_tag_cannot_run_code():
    problems = problems_in("start: !!python/name:os.getcwd x\nnodes: !!python/object/apply:os.mkdir [made]\n")

    assert problems[0].code == "syntax"
    assert not Path("made").exists()


WORDS = "start nodes use with next routes on_error each in into tools models state inputs output limits model a b end"
WORDS += " prompt evaluate call classify tool arguments schema type default scope request search_documents path"
NAMES = st.sampled_from(WORDS.split())
JUNK = st.recursive(
    NAMES | st.none() | st.booleans() | st.integers(-1, 3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["", "nodes", "nodes.a", "nodes.a.with", "tools.t", "state.s", "models.default"]),
            NAMES,
            JUNK,
        ),
        max_size=3,
    )
)
@settings(max_examples=400)
def test_any_damage_to_a_graph_is_a_problem_with_a_line_and_never_a_crash(edits):
    graph = {
        "start": "a",
        "nodes": {"a": {"use": "prompt", "with": {"prompt": "Hi"}, "next": "end"}},
        "tools": {"t": {"use": "os:getcwd"}},
        "state": {"s": {}},
        "models": {"default": {"model": "openai:m"}},
    }
    for place, key, value in edits:
        with contextlib.suppress(LookupError, TypeError):
            target = graph
            for part in filter(None, place.split(".")):
                target = target[part]
            target[key] = value
    try:
        cogloom.load(write("graph.yaml", json.dumps(graph, indent=1))).worst_case()
    except cogloom.GraphError as error:
        problems = error.problems
    else:
        problems = []
    assert all(problem.line and problem.message for problem in problems)
