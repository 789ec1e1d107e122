"""What a change of code does to a run that waits, and that `check --waiting` and `resume` say the same of it."""

import shutil
from pathlib import Path

import pytest

import cogloom
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from support.endpoint import tool_calls
from support.shell import cli, cli_json, write

GRAPH = """
name: shop
state: {euros: {type: integer}}
tools:
  refund: {use: shop.py:pay_back, approval: required}
  notify: shop.py:send_mail
start: price
nodes:
  price: {use: shop.py:find_price, next: settle}
  settle: {use: shop.py:settle, next: sign}
  sign: {use: shop.py:signing, next: end}
"""
SHOP = """
from cogloom import Graph, node

def pay_back(amount: int) -> str:
    return f"paid {amount}"

def send_mail() -> str:
    return "sent"

@node(writes=["euros"])
def find_price(state):
    return {"euros": 5}

@node(reads=["euros"], writes=["answer"])
async def settle(state, ctx):
    # first
    return {"answer": await ctx.call("refund", amount=state["euros"])}

@node()
def stamp(state):
    return {}

signing = Graph(start="first", nodes={"first": {"use": stamp, "next": "end"}})
"""
BUILT = """
import shop
from cogloom import Graph

nodes = {"price": {"use": shop.find_price, "next": "settle"}, "settle": {"use": shop.settle, "next": "end"}}
tools = {"refund": {"use": shop.pay_back, "approval": "required"}}
built = Graph(name="built", state={"euros": {"type": "integer"}}, tools=tools, start="price", nodes=nodes)
"""
APP = """
from typing import TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

class Order(TypedDict):
    input: str

class State(Order):
    euros: int
    answer: str

def confirm(state):
    interrupt("Sure?")
    return {}

inner = StateGraph(State).add_node("asks", confirm).add_edge(START, "asks").compile()
builder = StateGraph(State, input_schema=Order)
builder.add_node("price", lambda state: {"euros": 5}).add_node("stock", lambda state: {}).add_node("desk", inner)
builder.add_node("pay", lambda state: {"answer": f"paid {state['euros']}"})
builder.add_edge(START, "price").add_edge("price", "stock").add_edge("price", "desk").add_edge(["stock", "desk"], "pay")
app = builder.compile()
"""
AGENT = """
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI

def refund(euros: int) -> str:
    "Pays money back."
    return "paid"

approvals = HumanInTheLoopMiddleware({"refund": True})
agent = create_agent(ChatOpenAI(model="own", api_key="none"), [refund], middleware=[approvals])
"""
FILES = {"graph.yaml": GRAPH, "shop.py": SHOP, "built.py": BUILT, "app.py": APP, "agent.py": AGENT}


@pytest.fixture(autouse=True)
def _project():
    for name, text in FILES.items():
        write(f"v1/{name}", text)


def edit(changes):
    for path in map(Path("v1").joinpath, FILES):
        text = path.read_text()
        for old, new in changes.items():
            text = text.replace(old, new)
        path.write_text(text)


def start_waiting(graph):
    run = cogloom.load(f"v1/{graph}").run("Refund me.")
    assert run.status == "waiting", run.reason
    return run


def approve(run, code):
    return cli_json("resume", run.run_id, "--approve", run.pending[0].id, code=code)


NO_MAIL = {"  notify: shop.py:send_mail\n": "", "def send_mail": "def unused"}
NEW_NODE = {"next: sign}": "next: log}\n  log: {use: shop.py:stamp, next: sign}"}


@pytest.mark.parametrize(
    ("graph", "changes"),
    [
        pytest.param("graph.yaml", {"pay_back": "reimburse"}, id="a tool's function"),
        pytest.param("graph.yaml", {"find_price": "look_up"} | NEW_NODE, id="a node's function, and a new node"),
        pytest.param("graph.yaml", NO_MAIL, id="a tool that it does not wait for"),
        pytest.param("graph.yaml", {"sign:": "seal:", "next: sign": "next: seal"}, id="a node's name"),
        pytest.param("graph.yaml", {'"first"': '"only"'}, id="a subgraph that it has not reached"),
        pytest.param("graph.yaml", {"amount: int": "amount: int, note: str = ''"}, id="an optional parameter"),
        pytest.param("app.py:app", {'"price"': '"quote"'}, id="an app's node that it has left"),
    ],
)
def test_a_run_goes_on_after_a_change_that_leaves_it_all_that_it_needs(graph, changes):
    run = start_waiting(graph)
    edit(changes)

    checked = cli_json("check", f"v1/{graph}", "--waiting")

    assert checked["unended"] == 1
    assert checked["stranded"] == []
    assert approve(run, code=0)["answer"] == "paid 5"


@pytest.mark.parametrize(
    ("graph", "changes", "words"),
    [
        ("graph.yaml", {"pay_back": "reimburse", "refund": "repay"}, 'the tool "refund", which is gone'),
        ("graph.yaml", {"amount": "cents"}, "arguments that no longer fit"),
        ("graph.yaml", {"price": "quote"}, 'has no "find_price"'),
        ("graph.yaml", {"euros": "cents"}, '"cents"'),
        ("built.py:built", {'"settle"': '"close"'}, 'the node "settle", which is gone'),
        ("built.py:built", {"euros": "cents"}, 'the state key "euros"'),
        ("built.py:built", {"refund": "repay"}, 'the tool "refund", which is gone'),
        ("app.py:app", {'"desk"': '"counter"'}, 'node "desk", which is gone'),
        ("app.py:app", {'"asks"': '"checks"'}, 'node "desk/asks", which is gone'),
        ("app.py:app", {'"stock"': '"store"'}, "which is gone"),
        ("app.py:app", {'"pay"': '"send"'}, 'join at the app\'s node "pay"'),
        ("app.py:app", {"euros": "cents"}, 'state key "euros"'),
        ("agent.py:agent", {"refund": "repay"}, 'the tool "refund", which is gone'),
    ],
)
def test_check_and_resume_give_the_same_reason_and_leave_a_stranded_run_as_it_was(endpoint, graph, changes, words):
    endpoint.script(text=tool_calls(("c1", "refund", '{"euros": 5}')))
    run = start_waiting(graph)
    edit(changes)

    (stranded,) = cli_json("check", f"v1/{graph}", "--waiting", code=1)["stranded"]
    refusal = approve(run, code=2)["error"]

    assert stranded["run_id"] == run.run_id
    assert words in stranded["reason"]
    assert refusal["message"].endswith(stranded["reason"])
    assert len(Record(open_database()).events(run.run_id)) == len(run.events)


def test_a_call_that_no_longer_fits_can_still_be_rejected():
    run = start_waiting("graph.yaml")
    edit({"amount: int": "amount: int, note: str"})

    rejected = cli_json("resume", run.run_id, "--reject", run.pending[0].id, code=1)

    assert "a person rejected it" in rejected["reason"]


def test_an_action_that_was_made_is_not_made_again_under_a_new_name():
    edit({"# first": 'await ctx.call("notify")'})
    run = start_waiting("graph.yaml")
    edit({"notify": "tell", "send_mail": "write_mail"})

    assert 'It has called the tool "notify"' in approve(run, code=2)["error"]["message"]


def test_a_run_keeps_its_own_graph_when_the_project_has_moved_and_changed():
    run = start_waiting("graph.yaml")
    edit({"pay_back": "reimburse"} | NEW_NODE)
    shutil.move("v1", "v2")

    checked = cli_json("check", "v2/graph.yaml", "--waiting")
    resumed = cogloom.load("v2/graph.yaml").resume(run.run_id, approve=[run.pending[0].id])

    assert checked["stranded"] == []
    assert resumed.answer == "paid 5"
    assert "log" not in resumed.path


def test_check_warns_when_the_runs_would_go_on_with_the_code_of_another_folder():
    start_waiting("graph.yaml")
    shutil.copytree("v1", "v2")

    assert "v1, and were checked against the code there" in cli("check", "v2/graph.yaml", "--waiting").stderr


@pytest.mark.parametrize(
    ("graph", "changes", "renamed"),
    [("graph.yaml", {"name: shop": "name: store"}, "graph.yaml"), ("app.py:app", {"app =": "shop ="}, "app.py:shop")],
)
def test_the_runs_of_a_graph_are_found_under_its_old_name(graph, changes, renamed):
    start_waiting(graph)
    edit(changes)

    (stranded,) = cli_json("check", f"v1/{renamed}", "--waiting", code=1)["stranded"]

    assert "It belongs to the graph" in stranded["reason"]


def test_check_groups_the_unended_runs_of_its_graph_by_reason():
    waiting = [start_waiting("graph.yaml") for _ in range(7)]
    graph = cogloom.load("v1/graph.yaml")
    graph.resume(waiting[0].run_id, approve=[waiting[0].pending[0].id])
    graph.fork(waiting[1].run_id, 1)
    start_waiting("built.py:built")
    edit({"amount": "cents"})

    shown = cli("check", "v1/graph.yaml", "--waiting").stdout

    assert "6 unended runs, and this code strands 6." in shown
    assert f"{waiting[2].run_id} (waiting) and 1 more" in shown
    assert shown.count("no longer fit") == 1


def test_check_makes_no_store_where_there_is_none():
    result = cli("check", "v1/graph.yaml", "--waiting")

    assert result.returncode == 0
    assert "nothing is recorded" in result.stderr
    assert not Path("home").exists()
