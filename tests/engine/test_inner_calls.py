"""Actions inside other things: a tool, a pool, a compiled graph, and a LangGraph node that is tried again."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from langchain_core.tools import ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy

from cogloom import CogloomError, Graph, node
from cogloom.util.words import yes_or_no
from support.agents import one_node

AT_ONCE = RetryPolicy(initial_interval=0.001, jitter=False)
HELLO = {"messages": [("user", "Go.")]}
MAIL = {"mail": {"use": lambda: "mailed", "approval": "required"}}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool
    def pay(order: str) -> str:
        """Pays."""
        paid.append(order)
        return "paid"

    return pay


@tool
def ship(order: str) -> str:
    """Ships."""
    raise ToolException("No courier.")


def app_of(work, **how):
    return StateGraph(MessagesState).add_node("work", work, **how).add_edge(START, "work").compile()


def paying(pay, then="end"):
    nodes = {"pay": {"use": "call", "with": {"tool": "pay", "arguments": {"order": "A"}}, "next": then}}
    if then == "mail":
        nodes["mail"] = {"use": "call", "with": {"tool": "mail"}, "next": "end"}
    return Graph(start="pay", nodes=nodes, tools={"pay": {"use": pay}, **MAIL}, output="result")


def approved(graph, run):
    return graph.resume(run.run_id, approve=[pending.id for pending in run.pending])


def test_a_host_that_tries_again_goes_on_with_the_same_run(pay, paid):
    host = app_of(paying(pay, then="mail").compile(), retry_policy=AT_ONCE)

    with pytest.raises(CogloomError, match="waiting"):
        host.invoke(HELLO)

    assert paid == ["A"]


def test_a_compiled_graph_inside_a_fork_makes_no_action(pay, paid):
    graph = one_node(app_of(paying(pay).compile()))

    fork = graph.fork(graph.run("Go.").run_id, 1)

    assert paid == ["A"]
    assert "only tries something out" in fork.reason


def test_an_apps_own_retry_policy_repeats_no_action(pay, paid):
    errors = [ConnectionError()]

    def work(state):
        pay.invoke({"order": "A"})
        if errors:
            raise errors.pop()
        return {"messages": [("assistant", "Paid.")]}

    run = one_node(app_of(work, retry_policy=AT_ONCE)).run("Go.")

    assert run.answer == "Paid."
    assert paid == ["A"]


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_tool_that_fails_after_an_action_inside_it_is_not_tried_again(pay, paid, is_declared):
    @tool
    def checkout(order: str) -> str:
        """Pays and ships."""
        pay.invoke({"order": order})
        return ship.invoke({"order": order})

    @node(writes=["answer"])
    def work(state, ctx):
        return {"answer": ctx.call("checkout", order="A") if is_declared else checkout.invoke({"order": "A"})}

    tools = {"checkout": {"use": checkout}} if is_declared else {}
    run = Graph(start="work", nodes={"work": {"use": work, "retry": 1, "next": "end"}}, tools=tools).run("Go.")

    assert [pending.kind for pending in run.pending] == ["unknown_outcome"]
    assert paid == ["A"]


def test_a_tool_cannot_get_round_the_approval_of_another(pay, paid):
    tools = {"checkout": lambda: pay.invoke({"order": "A"}), "pay": {"use": pay, "approval": "required"}}

    run = one_node("call", {"tool": "checkout"}, tools=tools).run("Go.")

    assert paid == []
    assert "needs approval" in run.reason


def test_calls_in_a_pool_of_threads_are_not_made_again_after_an_approval(pay, paid):
    @node(writes=["answer"])
    def work(state, ctx):
        with ThreadPoolExecutor() as pool:
            list(pool.map(pay.invoke, ["A", "B"]))
        return {"answer": ctx.call("mail")}

    graph = one_node(work, tools=MAIL)

    assert approved(graph, graph.run("Go.")).answer == "mailed"
    assert sorted(paid) == ["A", "B"]


def test_an_error_that_cannot_be_stored_whole_is_got_again_from_a_harmless_tool():
    @tool
    def look(order: str) -> None:
        """Looks."""
        httpx.Response(404, request=httpx.Request("GET", "http://shop.invalid/")).raise_for_status()

    @node(writes=["answer"])
    def work(state, ctx):
        try:
            look.invoke({"order": "A"})
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
        return {"answer": f"{status} {ctx.call('mail')}"}

    graph = Graph(start="work", nodes={"work": {"use": work, "read_only": "look", "next": "end"}}, tools=MAIL)

    assert approved(graph, graph.run("Go.")).answer == "404 mailed"


def test_an_approver_sees_an_argument_that_is_called_runtime():
    @tool
    def rent(runtime: int) -> str:
        """Rents a machine."""
        return "rented"

    work = node(writes=["answer"])(lambda state, ctx: {"answer": rent.invoke({"runtime": 9000})})

    run = one_node(work, tools={"rent": {"use": rent, "approval": "required"}}).run("Go.")

    assert run.pending[0].arguments == {"runtime": 9000}


@pytest.mark.parametrize(
    ("words", "meaning"),
    [
        *((each, True) for each in ("Yes, do it", "That's right.", "go ahead please", "I approve")),
        *((each, False) for each in ("No thanks", "Don't do it")),
        *((each, None) for each in ("is it approved", "Is that correct", "Do I approve", "you approve", "yes, but")),
    ],
)
def test_a_question_is_no_yes(words, meaning):
    assert yes_or_no(words) is meaning
