"""Branches that run side by side, and join."""

import asyncio

import pytest

import cogloom
from cogloom import Graph, ScriptedModel, node
from support.agents import events_of, prompt_of
from support.shell import cli_json, problems_in, write

LOG = {"log": {"type": "array", "default": [], "merge": "append"}, "rounds": {"type": "integer", "default": 0}}


def logs(name, then, **keys):
    return {"use": "set", "with": {"values": {"log": [name]}}, "next": then, **keys}


def twice(again, done):
    """Goes back once."""
    return {
        "count": {"use": "set", "with": {"values": {"rounds": "{{ rounds + 1 }}"}}, "next": "enough"},
        "enough": {
            "use": "switch",
            "with": {"cases": {"done": "{{ rounds > 1 }}"}, "else": "again"},
            "routes": {"done": done, "again": again},
        },
    }


def graph_of(start, nodes, **keys):
    return Graph(start=start, nodes=nodes, state=LOG, output="log", **keys)


def test_branches_run_at_once_and_their_writes_keep_the_order_of_the_list():
    second_done = asyncio.Event()

    @node(writes=["log"])
    async def first(state):
        await asyncio.wait_for(second_done.wait(), 20)
        return {"log": ["first"]}

    @node(writes=["log"])
    async def second(state):
        second_done.set()
        return {"log": ["second"]}

    nodes = {"a": {"use": first, "next": "end"}, "b": {"use": second, "next": "end"}}

    assert graph_of(["a", "b"], nodes).run().output == ["first", "second"]


@pytest.mark.parametrize(
    ("edges", "loop", "expected"),
    [
        ({"s": ["a", "b"], "a": "c", "c": "d", "d": "j", "b": "j", "j": "end"}, None, "sacdbj"),
        ({"s": ["a", "j"], "a": "j", "j": "end"}, None, "saj"),
        ({"s": ["a", "b"], "a": ["c", "d"], "c": "e", "d": "e", "e": "j", "b": "j", "j": "end"}, None, "sacdebj"),
        ({"s": ["a", "b"], "a": "j", "b": "j", "j": "count"}, ("s", "end"), "sabjsabj"),
        ({"s": ["a", "b"], "a": "j", "b": "j", "j": "count"}, (["a", "b"], "end"), "sabjabj"),
        ({"s": ["a", "b"], "a": "j", "b": "j", "j": "count"}, ("a", "end"), "sabjaj"),
        ({"s": ["a", "b"], "a": "count", "b": "j", "j": "end"}, ("a", "j"), "saabj"),
    ],
    ids=["uneven", "bypass", "nested", "loop around", "loop to both", "loop to one", "loop within one"],
)
def test_a_join_waits_for_every_live_branch_and_runs_once(edges, loop, expected):
    nodes = {name: logs(name, then) for name, then in edges.items()} | (twice(*loop) if loop else {})

    assert "".join(graph_of("s", nodes).run().output) == expected


def test_a_branch_sees_only_its_own_writes_until_the_join():
    def sees(key, then):
        return {"use": "set", "with": {"values": {"seen": {key: "{{ log }}"}, "total": 2}}, "next": then}

    state = LOG | {"seen": {"type": "object", "merge": "update"}, "total": {"default": 1, "merge": "sum"}}
    nodes = {"a": logs("a", "c"), "b": logs("b", "d"), "c": sees("c", "j"), "d": sees("d", "j")}
    nodes["j"] = {"use": "set", "with": {"values": {"result": ["{{ seen }}", "{{ total }}"]}}, "next": "end"}

    run = Graph(start=["a", "b"], nodes=nodes, state=state, output="result").run()

    assert run.output == [{"c": ["a"], "d": ["b"]}, 5]


def test_the_other_branches_go_on_while_one_waits_for_a_person():
    paid = []
    tools = {"pay": {"use": lambda: paid.append(1), "approval": "required"}}
    nodes = {"pay": {"use": "call", "with": {"tool": "pay"}, "next": "j"}, "b": logs("b", "c"), "c": logs("c", "j")}
    graph = graph_of(["pay", "b"], nodes | {"j": logs("j", "end")}, tools=tools)

    waiting = graph.run()
    run = graph.resume(waiting.run_id, approve=[waiting.pending[0].id])

    assert (waiting.status, waiting.path) == ("waiting", ["pay", "b", "c"])
    assert (run.output, run.path, paid) == (["b", "c", "j"], ["pay", "b", "c", "j"], [1])


def test_a_failure_in_one_branch_loses_no_work_of_the_other():
    model = ScriptedModel(text=[cogloom.ModelError("down"), "up"])
    nodes = {"a": {"use": "prompt", "with": {"prompt": "Hi"}, "next": "j"}, "b": logs("b", "c"), "c": logs("c", "j")}
    graph = graph_of(["a", "b"], nodes | {"j": logs("j", "end")}, models={"default": model})

    failed = graph.run()
    run = graph.resume(failed.run_id)

    assert (failed.status, failed.path) == ("failed", ["a", "b", "c"])
    assert (run.status, run.output, run.answer) == ("completed", ["b", "c", "j"], "up")


def test_branches_share_the_limits_and_the_worst_case_counts_them_all():
    model = ScriptedModel(text=prompt_of)
    nodes = {name: {"use": "prompt", "with": {"prompt": name, "into": name}, "next": "end"} for name in "abc"}
    keys = {"start": list("abc"), "nodes": nodes, "state": {name: {"type": "string"} for name in "abc"}}
    limited = Graph(**keys, output="c", limits={"model_calls": 2}, models={"default": model})

    stopped = limited.run()

    assert (stopped.status, len(model.requests)) == ("limit", 2)
    assert (limited.resume(stopped.run_id, limits={"model_calls": 3}).output, len(model.requests)) == ("c", 3)
    assert Graph(**keys, output="c").worst_case(model=model).model_calls == 3


def test_the_conversation_has_the_branches_words_in_the_order_of_the_list():
    @node(writes=["messages"])
    async def say(state, ctx, text: str, wait: float = 0):
        await asyncio.sleep(wait)
        return {"messages": [{"role": "assistant", "content": text}]}

    nodes = {
        "a": {"use": say, "with": {"text": "slow", "wait": 0.02}, "next": "j"},
        "b": {"use": say, "with": {"text": "quick"}, "next": "j"},
        "j": {"use": "set", "with": {"values": {"result": "{{ messages | map(attribute='content') | list }}"}}},
    }
    graph = Graph(start=["a", "b"], nodes=nodes | {"j": nodes["j"] | {"next": "end"}}, output="result")
    graph.run("one", thread="t")

    assert graph.run("two", thread="t").output[:3] == ["one", "slow", "quick"]


def test_a_fork_in_one_branch_keeps_the_other_branchs_work():
    model = ScriptedModel(text=["first", "second"])
    nodes = {
        "b": logs("b", "j"),
        "a": {"use": "prompt", "with": {"prompt": "Hi"}, "next": "j"},
        "j": {"use": "set", "with": {"values": {"log": ["{{ answer }}"]}}, "next": "end"},
    }
    graph = graph_of(["b", "a"], nodes, models={"default": model})

    assert graph.fork(graph.run().run_id, "a").output == ["b", "second"]


def test_branches_are_probed_covered_and_replayed(endpoint):
    endpoint.script(text=prompt_of)
    write(
        "graph.yaml",
        f"""
        models: {{default: {{model: "openai:m", base_url: "{endpoint.url}"}}}}
        state: {{left: {{type: string}}, right: {{type: string}}}}
        start: [a, b]
        nodes:
          a: {{use: prompt, with: {{prompt: L, into: left}}, next: j}}
          b: {{use: prompt, with: {{prompt: R, into: right}}, next: j}}
          j: {{use: prompt, with: {{prompt: "{{{{ left }}}}{{{{ right }}}}"}}, next: end}}
        """,
    )
    write(
        "suite.yaml",
        """
        graph: graph.yaml
        scenarios: [{input: Go, ground_truth: LR}]
        evaluators: [exact]
        probes:
          - {name: alone, after: a, use: observe, with: {that: "{{ right is not defined }}"}}
          - {name: joined, before: j, use: observe, with: {that: "{{ left and right }}"}}
        """,
    )

    live = cli_json("eval", "suite.yaml", "--record")
    replayed = cli_json("eval", "suite.yaml", "--replay", "all")

    assert live["scores"] == replayed["scores"] == {"exact": 1, "alone": 1, "joined": 1}
    assert (live["coverage"]["covered"], live["coverage"]["total"], len(endpoint.requests)) == (3, 3, 3)


def test_each_visit_says_which_visits_led_to_it():
    run = graph_of(
        ["a", "b"], {"a": logs("a", "c"), "c": logs("c", "j"), "b": logs("b", "j"), "j": logs("j", "end")}
    ).run()

    assert [(event.node, event.after) for event in events_of(run, "visit_started")][-1] == ("j", [2, 3])


@pytest.mark.parametrize(
    ("nodes", "code", "line", "words"),
    [
        (["{use: set, with: {values: {n: 1}}, next: end}"] * 2, "clashing-writes", 5, "`merge: append`"),
        (["{use: prompt, with: {prompt: Hi}, next: end}"] * 2, "clashing-writes", 5, "with `into`"),
        (["{use: compact, next: end}", "{use: respond, next: end}"], "clashing-writes", 4, "before or after"),
        (["{use: respond, next: [b, end]}", "{use: compact, next: end}"], "bad-value", 4, "end"),
        (["{use: respond, next: [b, b]}", "{use: compact, next: end}"], "bad-value", 4, "twice"),
        (
            [
                f'{{use: switch, with: {{cases: {{x: "{{{{ n }}}}"}}, else: y}}, routes: {{x: {other}, y: end}}}}'
                for other in "ba"
            ],
            "bad-join",
            4,
            "Lead the loop back",
        ),
    ],
)
def test_check_refuses_branches_that_cannot_work(nodes, code, line, words):
    text = f"state: {{n: {{default: 0}}}}\nstart: [a, b]\nnodes:\n  a: {nodes[0]}\n  b: {nodes[1]}\n"

    problem = problems_in(text)[0]

    assert problem.code == code, problem
    assert problem.line == line, problem
    assert words in problem.message, problem


@pytest.mark.parametrize("order", [["count", "draw"], ["draw", "count"]])
def test_a_later_round_wins_over_one_that_is_still_waiting_at_the_join(order):
    draw = {"use": "set", "with": {"values": {"log": "{{ rounds }}", "result": "{{ rounds }}"}}, "next": "j"}
    nodes = {"s": {"use": "set", "with": {"values": {"answer": "Draft"}}, "next": order}, "draw": draw}
    nodes["j"] = {"use": "set", "with": {"values": {"log": "of {{ result }}"}}, "next": "end"}

    assert graph_of("s", nodes | twice("s", "j")).run().output == [0, 1, "of 1"]


def test_a_merged_value_has_to_fit_its_key():
    nodes = {name: {"use": "set", "with": {"values": {"euros": -60}}, "next": "end"} for name in "ab"}
    state = {"euros": {"type": "integer", "default": 100, "minimum": 0, "merge": "sum"}}

    run = Graph(start=["a", "b"], nodes=nodes, state=state, output="euros").run()

    assert run.status == "failed"
    assert '"euros" does not fit when it is merged' in run.reason


def test_a_probe_does_not_change_where_branches_meet():
    choice = {"cases": {"again": "{{ log | length < 3 }}"}, "else": "done"}
    nodes = {"b": {"use": "switch", "with": choice, "routes": {"again": ["a", "c"], "done": "c"}}}
    graph = graph_of("a", nodes | {"a": logs("a", ["b", "c"]), "c": logs("c", "end")})

    assert graph.with_probes([{"after": "b", "use": "observe", "with": {"value": "1"}}]).run().path == graph.run().path
