"""A subgraph's own limits, and probes and forks that reach inside one."""

import pytest

import cogloom
from cogloom import InputError, ScriptedModel
from support.agents import one_node, prompt_of
from support.shell import write

COUNTDOWN = """
limits: {visits: 4}
state: {item: {type: integer}}
inputs: [item]
start: less
nodes:
  less: {use: set, with: {values: {item: "{{ item - 1 }}", answer: done}}, next: zero}
  zero: {use: switch, with: {cases: {stop: "{{ item < 1 }}"}, else: more}, routes: {stop: end, more: less}}
"""


def counting(keys):
    write("inner.yaml", COUNTDOWN)
    text = f"""
    state: {{items: {{default: [1, 9, 2]}}}}
    output: result
    start: count
    nodes:
      count: {{use: inner.yaml, next: end, {keys}}}
      sorry: {{use: set, with: {{values: {{result: "{{{{ error.message }}}}"}}}}, next: end}}
    """
    return cogloom.load(write("graph.yaml", text)).run()


def test_a_subgraphs_limit_ends_the_run_unless_the_file_makes_it_a_failure():
    keys = "with: {item: 9}, into: result, on_error: sorry"

    caught = counting(f"{keys}, on_limit: fail")

    assert counting(keys).status == "limit"
    assert caught.status == "completed"
    assert "The limit on visits (4) was reached" in caught.output


def test_under_each_a_limit_costs_only_its_item():
    run = counting("each: {in: items, into: result}, on_limit: fail, on_error: sorry")

    assert (run.output[0], run.output[1]["item"], run.output[2]) == ("done", 9, "done")
    assert run.unresolved[0].startswith("1 of 3 items")


@pytest.fixture
def nested():
    write(
        "inner.yaml",
        """
        state: {draft: {type: string}}
        start: draft
        nodes:
          draft: {use: prompt, with: {prompt: "draft {{ input }}", into: draft}, next: polish}
          polish: {use: prompt, with: {prompt: "polished {{ draft }}"}, next: end}
        """,
    )
    return cogloom.load(write("graph.yaml", "start: write\nnodes: {write: {use: inner.yaml, next: end}}"))


def test_a_fork_begins_inside_a_subgraph(nested):
    model = ScriptedModel(text=prompt_of)
    run = nested.run("it", model=model)

    by_name = nested.fork(run.run_id, "write/polish", values={"draft": "another"}, model=model)

    assert (by_name.answer, len(model.requests)) == ("polished another", 3)
    assert nested.fork(run.run_id, "1/2", model=model).answer == "polished draft it"
    with pytest.raises(InputError, match="polish"):
        nested.fork(run.run_id, "write/polsh", model=model)


def test_probes_and_ablations_reach_inside_a_subgraph(nested):
    probe = {"name": "drafted", "after": "write/draft", "use": "observe", "with": {"that": "{{ draft == 'draft it' }}"}}
    scenarios = [{"input": "it", "ground_truth": "polished"}]

    made = cogloom.evaluate(
        nested, scenarios, ["contains"], probes=[probe], without=["write/polish"], model=ScriptedModel(text=prompt_of)
    )

    assert made.scores == {"contains": 1, "drafted": 1}
    assert made.ablations[0]["scores"]["contains"]["change"] == -1


def test_raising_the_runs_limit_leaves_a_subgraphs_firm_one():
    write("inner.yaml", COUNTDOWN)
    nodes = {
        "first": {"use": "set", "with": {"values": {"answer": ""}}, "next": "count"},
        "count": {"use": "inner.yaml", "with": {"item": 9}, "on_limit": "fail", "next": "end"},
    }
    graph = cogloom.Graph(start="first", nodes=nodes, limits={"visits": 1})

    assert "visits (4)" in graph.resume(graph.run().run_id, limits={"visits": 50}).reason


def test_what_a_failed_subgraph_had_asked_is_no_longer_pending():
    branches = {
        "pay": {"use": "call", "with": {"tool": "pay"}, "next": "end"},
        "fail": {"use": "set", "with": {"values": {"answer": "{{ 1 / input | length }}"}}, "next": "end"},
    }
    inner = cogloom.Graph(
        start=list(branches), nodes=branches, tools={"pay": {"use": lambda: 1, "approval": "required"}}
    )
    nodes = {
        "inner": {"use": inner, "next": "end", "on_error": "ask"},
        "ask": {"use": "escalate", "routes": {"answered": "end", "give_up": "end"}},
    }

    assert [each.kind for each in cogloom.Graph(start="inner", nodes=nodes).run().pending] == ["question"]


def test_a_fork_cannot_replace_what_a_subgraph_only_adds_to():
    state = {"log": {"type": "array", "merge": "append"}}
    inner = one_node("set", {"values": {"log": "x"}}, state=state)
    graph = one_node(inner, state=state, output="log")

    with pytest.raises(InputError, match="--at 1"):
        graph.fork(graph.run().run_id, "1/1", values={"log": []})


def test_a_runs_path_is_drawn_into_a_subgraph():
    inner = one_node("set", {"values": {"answer": "Done."}})
    nodes = {"a": {"use": "set", "with": {"values": {"result": 1}}, "next": "b"}, "b": {"use": inner, "next": "end"}}
    graph = cogloom.Graph(start="a", nodes=nodes)

    assert "\u00d71" in cogloom.draw(graph, run=graph.run())._repr_svg_()
