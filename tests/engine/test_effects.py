"""A call that may have taken effect is not made again unasked, and no doubt is dropped."""

import asyncio
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from langgraph.graph import START, MessagesState, StateGraph

import cogloom
from cogloom import Context, Graph, ScriptedModel, node
from support.agents import agent, allowing_actions, events_of, one_node, plan, verdict
from support.shell import ROOT, cli, cli_json, write

call = ScriptedModel.call
DOUBT = 'pay({"order": "A7"}) may or may not have taken effect.'


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    async def pay(order: str, ctx: Context, currency: str = "EUR") -> str:
        """Its first call takes effect and never answers."""
        paid.append((order, ctx.idempotency_key))
        await asyncio.sleep(60 if len(paid) == 1 else 0)
        return "Paid."

    return {"pay": {"use": pay, "timeout": 0.2}}


def chat(tools):
    return one_node("respond", {"rounds": 5}, tools=tools)


def test_a_call_that_timed_out_is_repeated_only_with_leave_and_then_has_the_same_key(tools, paid):
    model = ScriptedModel(text=[call("pay", order="A7"), call("pay", order="A7", currency="EUR"), "Done."])
    waiting = chat(tools).run("Pay.", model=model)
    assert ([each.kind for each in waiting.pending], len(paid)) == (["unknown_outcome"], 1)

    run = chat(tools).resume(waiting.run_id, approve=[waiting.pending[0].id], model=model)

    assert (run.status, run.unresolved, len(paid), len(set(paid))) == ("completed", [], 2, 1)


def test_a_replan_does_not_repeat_it_either(tools, paid):
    text = [call("pay", order="A7"), "It failed.", call("pay", order="A7"), "It is paid.", "Done."]
    model = ScriptedModel(
        Plan=plan("Pay"), text=text, EvaluationResult=allowing_actions([verdict("REPLAN"), verdict("TERMINATE", 0.3)])
    )
    waiting = agent(tools).run("Pay.", model=model)

    run = agent(tools).resume(waiting.run_id, answer={waiting.pending[0].id: "Paid."}, model=model)

    assert run.answer == "Done."
    assert len(paid) == 1
    assert DOUBT not in run.unresolved


def test_after_a_no_the_model_cannot_slip_it_through(tools, paid):
    model = ScriptedModel(text=call("pay", order="A7"))
    waiting = chat(tools).run("Pay.", model=model)

    run = chat(tools).resume(waiting.run_id, reject=[waiting.pending[0].id], model=model)

    assert (run.status, len(paid)) == ("waiting", 1)


def test_a_run_that_does_not_repeat_it_lists_it_and_the_threads_next_turn_asks(tools, paid):
    first = chat(tools).run("Pay.", thread="t", model=ScriptedModel(text=[call("pay", order="A7"), "It failed."]))
    model = ScriptedModel(text=[call("pay", order="B8"), call("pay", order="A7"), "Done."])

    second = chat(tools).run("Again, and B8.", thread="t", model=model)
    assert (first.status, first.unresolved, second.status, len(paid)) == ("completed", [DOUBT], "waiting", 2)
    chat(tools).resume(second.run_id, approve=[second.pending[0].id], model=model)

    third = chat(tools).run("Once more.", thread="t", model=ScriptedModel(text=[call("pay", order="A7"), "Done."]))
    assert third.status == "completed"
    assert paid[2] == paid[0]
    assert paid[3] != paid[0]


def test_an_idempotent_call_that_timed_out_is_just_made_again(tools, paid):
    model = ScriptedModel(text=[call("pay", order="A7"), call("pay", order="A7"), "Done."])

    run = chat({"pay": tools["pay"] | {"idempotent": True}}).run("Pay.", model=model)

    assert (run.status, run.unresolved, len(paid)) == ("completed", [], 2)


def test_a_call_that_was_cancelled_holds_the_threads_next_turn(tools, paid):
    graph = one_node("respond", {"rounds": 2}, tools={"pay": tools["pay"]["use"]})

    async def cancelled():
        task = asyncio.create_task(graph.arun("Pay.", thread="t", model=ScriptedModel(text=call("pay", order="A7"))))
        while not paid:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancelled())

    assert cogloom.load_run("last").unresolved == [DOUBT]
    assert graph.run("Pay.", thread="t", model=ScriptedModel(text=call("pay", order="A7"))).status == "waiting"


def test_a_run_is_recorded_as_stopped_when_a_shutdown_cancels_every_task():
    @node
    async def shut_down(state):
        for task in asyncio.all_tasks():
            task.cancel()
        await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(one_node(shut_down).arun("Go"))

    assert [event.type for event in cogloom.load_run("last").events][1:] == ["visit_started", "run_finished"]


def test_a_call_during_which_an_mcp_server_died_is_not_made_again():
    server = {"mcp": {"command": ["python", str(ROOT / "tests/support/mcp_server.py")]}}
    model = ScriptedModel(text=[call("s__fail"), call("s__die"), call("s__die")])

    run = chat({"s": server}).run("Go.", model=model)

    assert ([each.tool for each in run.pending], run.usage.tool_calls) == (["s__die"], 2)


class Opaque:
    pass


def looped():
    data = {"id": 7}
    data["self"] = data
    return data


@pytest.mark.parametrize(
    ("result", "data"),
    [
        ({"id": 7, "pdf": b"\xff\xfe"}, {"id": 7, "pdf": "data:application/octet-stream;base64,//4="}),
        ([7, Opaque()], [7, "[Opaque: left out, since it has no form as data]"]),
        (looped(), {"id": 7, "self": "[dict: left out, since it has no form as data]"}),
        ([10**5000], ["[int: left out, since it has no form as data]"]),
    ],
    ids=["bytes", "an object", "a circle", "a huge number"],
)
def test_a_tool_that_returned_has_succeeded(result, data):
    run = one_node("call", {"tool": "save"}, tools={"save": lambda: result}, output="result").run()

    assert (run.status, run.output) == ("completed", data)
    assert bool(events_of(run, "noted")) == ("left out" in str(data))


def test_a_later_subgraph_and_an_items_keep_their_doubts():
    @node(writes=["answer", "unresolved"])
    def doubting(state):
        return {"answer": str(1 / state.get("item", 1)), "unresolved": ["It may be stale."]}

    inner = one_node(doubting, state={"item": {}}, output="answer")
    nodes = {
        "many": {"use": inner, "each": {"in": "numbers", "into": "rows"}, "next": "one"},
        "one": {"use": inner, "next": "end"},
    }

    run = Graph(start="many", nodes=nodes, state={"numbers": {"default": [0, 2]}, "rows": {}}).run()

    assert "1 of 2 items" in run.unresolved[0]
    assert run.unresolved[1:] == ["Item 2: It may be stale.", "It may be stale."]


PAYING = """
import os, pathlib, signal
def pay(order: str) -> str:
    with open("paid", "a") as file:
        print(order, file=file)
    return "paid"
def ship(order: str) -> str:
    if order == "b" and not os.path.exists("killed"):
        pathlib.Path("killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "shipped"
"""


@pytest.mark.parametrize("is_idempotent", [True, False])
def test_an_eval_that_was_killed_goes_on_from_its_record(is_idempotent):
    write("shop.py", PAYING)
    calls = [f"{name}: {{use: call, with: {{tool: {name}, arguments: {{order: '{{{{ input }}}}'}}}}, next: {then}}}"
             for name, then in (("pay", "ship"), ("ship", "end"))]  # fmt: skip
    tools = f"tools: {{pay: 'shop.py:pay', ship: {{use: 'shop.py:ship', idempotent: {is_idempotent}}}}}"
    write("graph.yaml", f"{tools}\noutput: result\nstart: pay\nnodes: {{{', '.join(calls)}}}")
    scenarios = "scenarios: [{input: a, answer: shipped}, {input: b, answer: shipped}]"
    suite = write("suite.yaml", f"graph: graph.yaml\n{scenarios}\nevaluators: [exact]")
    subprocess.run([sys.executable, "-m", "cogloom", "eval", suite, "--record", "--concurrency", "1"], check=False)

    made = cogloom.evaluate(suite, resume="last", record=True)
    if not is_idempotent:
        again = cogloom.evaluate(suite, resume="last", record=True)
        assert all("A person has to decide" in each.scenarios[1].error for each in (made, again))
    else:
        assert made.scores == cogloom.evaluate(suite, replay="all").scores == {"exact": 1}
        assert list(Path("home/evals").iterdir()) == []
    assert Path("paid").read_text().split() == ["a", "b"]


def test_prune_keeps_evals_that_are_newer_than_what_it_keeps_and_reports_those_that_go():
    foreign = StateGraph(MessagesState).add_node("a", lambda state: {}).add_edge(START, "a").compile()
    made = cogloom.evaluate(foreign, [{"input": "Hi", "answer": "Hi"}], ["contains"])

    assert cli_json("runs", "prune", "--keep", "10000")["removed_evals"] == []
    assert "1 eval" in cli("runs", "prune", "--older-than", "0", "--dry-run").stdout
    assert cli_json("runs", "prune", "--older-than", "0")["removed_evals"] == [made.eval_id]


def test_a_plain_function_never_finds_what_another_call_left_on_its_thread():
    local = threading.local()

    @node(writes=["answer"])
    def greet(state, ctx):
        return {"answer": vars(local).setdefault("user", ctx.user)}

    graph, users = Graph(start="greet", nodes={"greet": {"use": greet, "next": "end"}}), ["ana", "bo", "cy"]

    assert [graph.run("Hi", user=user).answer for user in users] == users
    assert [asyncio.run(graph.arun("Hi", user=user)).answer for user in users] == users


def test_what_a_node_has_begun_is_in_the_record_even_while_it_blocks():
    @node(writes=["answer"])
    async def work(state, ctx):
        ctx.note("Working.")
        return {"answer": " ".join(event.type for event in cogloom.load_run(ctx.run_id).events)}

    run = Graph(start="work", nodes={"work": {"use": work, "next": "end"}}).run("Go")

    assert run.answer == "run_started visit_started noted"
