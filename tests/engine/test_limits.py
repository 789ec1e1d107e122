"""Limits hold, whatever runs side by side, and no run exceeds the worst case that `check` prints."""

import asyncio
import contextlib
import random
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cogloom import Graph, GraphError, ScriptedModel, node
from cogloom.core.messages import Reply, Tokens
from support.agents import agent, echo, one_node, plan, prompt_of, verdict
from support.endpoint import completion, schema_name

ASK = {"use": "prompt", "with": {"prompt": "Hi"}}
WINDOW = 3000


@pytest.mark.parametrize(("limit", "found"), [({"visits": 4}, 2), ({"model_calls": 4}, 2)])
def test_a_limit_ends_the_run_with_its_reason_and_the_findings_so_far(limit, found):
    model = ScriptedModel(Plan=plan("a", ("b", "1"), ("c", "2")), text=echo, EvaluationResult=verdict("CONTINUE"))

    run = agent(limits=limit).run("Go.", model=model)

    assert (run.status, run.answer, len(run.findings)) == ("limit", None, found)
    assert f"limits.{next(iter(limit))}" in run.reason


def test_parallel_steps_cannot_overspend_and_those_that_ended_are_kept():
    model = ScriptedModel(Plan=plan(*"abcdefgh"), text=echo)

    run = agent(limits={"model_calls": 4}, execute={"parallel": 8}).run("Go.", model=model)

    assert (run.status, len(model.requests), len(run.findings)) == ("limit", 4, 3)


def test_parallel_calls_wait_for_tokens_that_others_hold_and_do_not_use(endpoint):
    endpoint.script(Plan=plan(*"abcdefgh"), text="Done.", EvaluationResult=verdict("TERMINATE", 0.3))

    run = agent(limits={"tokens": 9000}, execute={"parallel": 8}).run("Go.")

    assert (run.status, {request["max_tokens"] for request in endpoint.requests}) == ("completed", {4096})


def test_a_reply_cut_short_by_the_budget_is_a_limit_and_not_an_answer(endpoint):
    endpoint.script(text=lambda request: completion("Once upon", "length", (10, request["max_tokens"])))

    run = one_node("prompt", {"prompt": "Hi"}, limits={"tokens": 300}).run()

    assert (run.status, run.answer) == ("limit", None)
    assert run.usage.tokens <= 300


def test_a_hung_tool_cannot_outlast_the_seconds():
    release = threading.Event()
    graph = one_node("call", {"tool": "hang"}, tools={"hang": lambda: release.wait()}, limits={"seconds": 0.2})

    run = graph.run()
    release.set()

    assert run.status == "limit"
    assert "limits.seconds" in run.reason


@pytest.mark.parametrize("in_task_group", [False, True])
def test_neither_except_nor_on_error_swallows_a_limit(in_task_group):
    @node
    async def greedy(state, ctx):
        while True:
            with contextlib.suppress(Exception):
                if in_task_group:
                    async with asyncio.TaskGroup() as group:
                        group.create_task(ctx.model("Hi"))
                else:
                    await ctx.model("Hi")

    graph = Graph(start="a", nodes={"a": {"use": greedy, "next": "end", "on_error": "end"}}, limits={"model_calls": 3})

    run = graph.run(model=ScriptedModel(text="Hello."))

    assert (run.status, run.usage.model_calls) == ("limit", 3)


def test_a_node_is_held_to_the_calls_that_it_declares():
    twice = node(model_calls=1)(lambda state, ctx: ctx.model("Hi") and ctx.model("Hi"))

    run = one_node(twice).run(model=ScriptedModel(text="Hello."))

    assert run.status == "failed"
    assert run.usage.model_calls == 1
    assert "model_calls" in run.reason


def test_the_worst_case_follows_the_shape():
    typed = {"use": "prompt", "with": {"prompt": "Hi", "schema": {"type": "object"}}}
    each = {"in": "sources", "into": "result", "max": 5}
    fork = {
        "a": {"use": "classify", "routes": {"x": "b", "y": "c"}},
        "b": ASK | {"next": "end"},
        "c": typed | {"next": "end"},
    }

    def worst(nodes, **keys):
        found = Graph(start="a", nodes=nodes, **keys).worst_case()
        return found.model_calls, found.tokens

    assert worst({"a": {"use": node(lambda state: None), "next": "end"}}) == (0, 0)
    assert worst({"a": ASK | {"next": "end"}}) == (1, 8192)
    assert worst({"a": ASK | {"next": "end"}}, models={"default": "openai:m"}) == (1, 5_000_000)
    assert worst(fork)[0] == 6
    assert worst({"a": {"use": Graph(start="a", nodes=fork), "each": each, "next": "end"}})[0] == 30
    assert worst({"a": ASK | {"next": "a", "on_error": "end"}}, limits={"visits": 7})[0] == 7
    assert (
        worst({"a": ASK | {"next": "a", "on_error": "end"}}, limits={"visits": 10**9, "model_calls": 10**8})[0] == 10**8
    )


@node
async def spender(state, ctx):
    await asyncio.gather(*(ctx.model("Hi") for _ in range(5)))


@st.composite
def graphs(draw, depth=0):
    names = [f"n{n}" for n in range(draw(st.integers(1, 4)))]
    anywhere = st.sampled_from([*names, "end"])
    nodes = {}
    for name, following in zip(names, [*names[1:], "end"], strict=True):
        kind = draw(st.sampled_from(["ask", "typed", "classify", "own", "agent", *["subgraph"] * (depth < 1)]))
        if kind == "classify":
            nodes[name] = {"use": "classify", "routes": {"on": following, "other": draw(anywhere)}}
            continue
        nodes[name] = {"next": following, "on_error": draw(st.none() | anywhere)} | {
            "ask": lambda: ASK,
            "typed": lambda: {"use": "prompt", "with": {"prompt": "Hi", "schema": {"title": "Any", "type": "object"}}},
            "own": lambda: {"use": spender},
            "agent": lambda: {
                "use": agent({"roll": random.random}, {"visits": 6}, execute={"rounds": 1, "parallel": 2})
            },
            "subgraph": lambda: {"use": draw(graphs(depth + 1))},
        }[kind]()
        if draw(st.booleans()):
            nodes[name]["each"] = {"in": "items", "into": "result", "max": draw(st.integers(2, 3))}
    limits = {"visits": st.integers(1, 8), "model_calls": st.integers(0, 90), "tokens": st.integers(0, 300_000)}
    state = {"items": {"default": [1, 2]}}
    return Graph(start="n0", nodes=nodes, state=state, limits=draw(st.fixed_dictionaries({}, optional=limits)))


@given(graphs(), st.randoms(use_true_random=True))
@settings(max_examples=60)
def test_no_run_exceeds_the_worst_case(graph, chance):
    """The model is as dear as a real one could be: a token a byte, every reply full, and often needing repair."""

    def costly(request):
        kind = schema_name(request)
        valid = {
            "Plan": lambda: plan(*(str(chance.random()) for _ in range(3))),
            "EvaluationResult": lambda: verdict(chance.choice(["CONTINUE", "REPLAN", "TERMINATE"]), 0.1),
            "Route": lambda: {"route": chance.choice(["on", "other", "other"])},
        }.get(kind, dict)()
        is_last_try = "cannot be used" in prompt_of(request) and chance.random() < 0.6
        reply = Reply(text=str(valid).replace("'", '"').replace("True", "true") if is_last_try else "junk")
        if "tools" in request and request.get("tool_choice") != "none":
            reply = ScriptedModel.call("roll")
        size = sum(len(message["content"].encode()) for message in request["messages"])
        read = min(size, WINDOW - request["max_tokens"])
        spent.append(read + request["max_tokens"])
        return reply.model_copy(update={"tokens": Tokens(input=read, output=request["max_tokens"])})

    spent = []
    scripted = ScriptedModel(**dict.fromkeys(["text", "Plan", "EvaluationResult", "Route", "Any"], costly))
    model = {"use": scripted, "context_window": WINDOW}

    run, worst = graph.run("Go.", model=model), graph.worst_case(model)

    assert len(spent) == run.usage.model_calls <= worst.model_calls
    assert sum(spent) == run.usage.tokens <= worst.tokens


def test_every_limit_is_finite():
    with pytest.raises(GraphError, match="finite"):
        one_node("respond", limits={"seconds": float("inf")})
