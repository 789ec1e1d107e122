"""A compiled graph as a node of a LangGraph app."""

import subprocess
import sys
from pathlib import Path
from typing import TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

import cogloom
from cogloom import Context, Graph, ScriptedModel, node
from support.agents import one_node, prompt_of, search
from support.apps import chat_model
from support.endpoint import tool_calls
from support.serving import served
from support.shell import cli_json, write

CONFIG = {"configurable": {"thread_id": "t"}}
SHOP = """
import sys
from typing import TypedDict
from langgraph.graph import START, StateGraph
import cogloom

def did(what):
    with open("done.txt", "a") as file:
        print(what, file=file)

def log(): did("log")
def refund(): did("refund")

class Order(TypedDict, total=False):
    input: str
    cogloom_run: dict

def shop(checkpointer, **options):
    host = StateGraph(Order).add_node("refund", cogloom.load("refund.yaml").compile(**options))
    host.add_node("ship", lambda state: did("ship")).add_edge(START, "refund").add_edge("refund", "ship")
    return host.compile(checkpointer)

if __name__ == "__main__":
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import Command

    with SqliteSaver.from_conn_string("host.db") as saver:
        given = Command(resume={"approve": [sys.argv[1]]})
        shop(saver, interrupts=True).invoke(given, {"configurable": {"thread_id": "t"}})
"""
REFUND = """
tools: {log: "shop.py:log", refund: {use: "shop.py:refund", approval: required}}
start: log
nodes:
  log: {use: call, with: {tool: log}, next: refund}
  refund: {use: call, with: {tool: refund}, next: end}
"""


@pytest.fixture
def shop():
    write("shop.py", SHOP)
    write("refund.yaml", REFUND)
    exec(SHOP, names := {"__name__": "shop"})
    return names["shop"]


def done():
    return Path("done.txt").read_text().split()


def asked(result):
    (pause,) = result["__interrupt__"]
    return pause.value


def test_a_pause_stops_the_host_and_another_process_resumes_the_same_run(shop):
    with SqliteSaver.from_conn_string("host.db") as saver:
        pause = asked(shop(saver, interrupts=True).invoke({"input": "Refund."}, CONFIG))
    assert done() == ["log"]

    subprocess.run([sys.executable, "shop.py", pause["pending"][0]["id"]], check=True, timeout=120)

    assert done() == ["log", "refund", "ship"]
    assert cli_json("runs", "show", pause["run_id"])["status"] == "completed"


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("yes", "Command(resume="),
        ({"aprove": []}, '"approve"'),
        ({"approve": True}, "list"),
        ({"limits": 5}, "dict"),
        ({"model": "no"}, "model"),
    ],
)
def test_a_wrong_reply_is_asked_for_again(shop, reply, words):
    app = shop(InMemorySaver(), interrupts=True)
    app.invoke({"input": "Refund."}, CONFIG)

    again = asked(app.invoke(Command(resume=reply), CONFIG))
    assert words in again["error"]
    assert done() == ["log"]
    app.invoke(Command(resume={"approve": [again["pending"][0]["id"]]}), CONFIG)

    assert done() == ["log", "refund", "ship"]


def test_a_run_that_was_decided_outside_the_host_is_not_done_again(shop):
    app = shop(InMemorySaver(), interrupts=True)
    pause = asked(app.invoke({"input": "Refund."}, CONFIG))
    approve = {"approve": [pause["pending"][0]["id"]]}
    cogloom.load("refund.yaml").resume(pause["run_id"], **approve)

    result = app.invoke(Command(resume=approve), CONFIG)

    assert (result["cogloom_run"]["status"], done()) == ("completed", ["log", "refund", "ship"])


def test_by_default_a_pause_interrupts_a_host_that_has_a_checkpointer(shop):
    app = shop(InMemorySaver())
    pause = asked(app.invoke({"input": "Refund."}, CONFIG))
    assert done() == ["log"]

    app.invoke(Command(resume={"approve": [pause["pending"][0]["id"]]}), CONFIG)

    assert done() == ["log", "refund", "ship"]


def test_by_default_a_pause_raises_in_a_host_that_has_none(shop):
    with pytest.raises(cogloom.CogloomError, match=r"did not reach its end \(waiting\).*checkpointer"):
        shop(None).invoke({"input": "Refund."})

    assert done() == ["log"]


def test_a_host_goes_on_from_a_pause_only_if_it_asks_to(shop):
    result = shop(None, interrupts=False).invoke({"input": "Refund."})

    assert result["cogloom_run"]["status"] == "waiting"
    assert done() == ["log", "ship"]


def test_a_host_does_not_go_on_from_a_run_that_was_cancelled_while_it_waited(shop):
    app = shop(InMemorySaver())
    pause = asked(app.invoke({"input": "Refund."}, CONFIG))
    with served("refund.yaml") as client:
        client.post(f"/v1/runs/{pause['run_id']}/cancel").raise_for_status()

    with pytest.raises(cogloom.CogloomError, match="cancelled"):
        app.invoke(Command(resume={"approve": [pause["pending"][0]["id"]]}), CONFIG)

    assert done() == ["log"]


def test_branches_run_in_the_host_and_a_limit_interrupts_it():
    nodes = {name: {"use": "set", "with": {"values": {"log": [name]}}, "next": "j"} for name in "ab"}
    nodes["j"] = nodes["a"] | {"with": {"values": {"log": ["j"]}}, "next": "end"}
    state = {"log": {"type": "array", "default": [], "merge": "append"}}
    graph = Graph(start=["a", "b"], nodes=nodes, state=state, output="log", limits={"visits": 2})
    app = graph.compile(interrupts=True, checkpointer=InMemorySaver())

    assert asked(app.invoke({"input": "Go."}, CONFIG))["status"] == "limit"
    assert app.invoke(Command(resume={"limits": {"visits": 3}}), CONFIG)["log"] == ["a", "b", "j"]


def chat_host(graph, **options):
    host = StateGraph(MessagesState).add_node("agent", graph.compile(**options)).add_edge(START, "agent")
    return host.compile(InMemorySaver())


def test_it_takes_and_returns_messages():
    model = ScriptedModel(text=["Hello, Ana.", "You are Ana."])
    app = chat_host(one_node("respond"), model=model)

    app.invoke({"messages": [("user", "I am Ana.")]}, CONFIG)
    result = app.invoke({"messages": [("user", "Who am I?")]}, CONFIG)

    said = ["I am Ana.", "Hello, Ana.", "Who am I?", "You are Ana."]
    assert [message.text for message in result["messages"]] == said
    assert [each["content"] for each in model.requests[-1]["messages"] if each["role"] != "system"] == said[:3]


def test_thread_user_and_tool_context_come_from_configurable():
    class Asked(TypedDict, total=False):
        input: str
        result: str
        cogloom_run: dict

    def whose(ctx: Context):
        return ctx.tool_context["account"]

    graph = one_node("call", {"tool": "whose"}, tools={"whose": whose}, output="result")
    host = StateGraph(Asked).add_node("inner", graph.compile()).add_edge(START, "inner").compile()
    asking = {"thread_id": "t7", "user_id": "ana", "tool_context": {"account": "A-1"}}

    result = host.invoke({"input": "Go."}, {"configurable": asking})

    run = cli_json("runs", "show", result["cogloom_run"]["run_id"])
    assert (result["result"], run["thread"], run["user"]) == ("A-1", "t7", "ana")


class Tracer(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_llm_end(self, response, **_):
        self.seen.append(response.generations[0][0].message.usage_metadata["input_tokens"])

    def on_tool_start(self, serialized, input_str, **_):
        self.seen.append(serialized["name"])


@pytest.mark.parametrize("is_langchains", [False, True])
def test_every_kind_of_model_fires_callbacks_once_and_streams_its_answer(endpoint, is_langchains):
    own = {"model": "openai:m", "base_url": endpoint.url}
    model = chat_model(endpoint, stream_usage=True) if is_langchains else own
    graph, given, tracer = (
        one_node("respond", {"rounds": 2}, tools={"search": search}),
        {"messages": [("user", "Hi")]},
        Tracer(),
    )

    endpoint.script(text=[tool_calls(("a", "search", '{"query": "capital"}')), "It is Marxburg."])
    chat_host(graph, model=model).invoke(given, CONFIG | {"callbacks": [tracer]})
    pieces = chat_host(one_node("respond"), model=model).stream(given, CONFIG, stream_mode="messages", subgraphs=True)

    assert tracer.seen == [10, "search", 10]
    assert [piece.text for _, (piece, _) in pieces if piece.text] == ["It i", "s Ma", "rxbu", "rg."]


def test_only_the_answer_is_streamed():
    nodes = {
        "think": {"use": "prompt", "with": {"prompt": "Private", "into": "result"}, "next": "say"},
        "say": {"use": "prompt", "with": {"prompt": "Public"}, "next": "end"},
    }
    app = chat_host(Graph(start="think", nodes=nodes), model=ScriptedModel(text=prompt_of))

    pieces = app.stream({"messages": [("user", "Hi")]}, CONFIG, stream_mode="messages")

    assert "".join(piece.text for piece, _ in pieces) == "Public"


def test_a_node_that_calls_interrupt_is_told_what_to_call():
    @node()
    def asks(state):
        interrupt("Sure?")

    assert "ctx.ask" in one_node(asks).run().reason


def test_tasks_from_a_send_do_not_see_each_other():
    model = ScriptedModel(text="Read.")
    host = StateGraph(TypedDict("Empty", {"unused": str})).add_node("read", one_node("respond").compile(model=model))
    host.add_conditional_edges(START, lambda _: [Send("read", {"input": name}) for name in "abc"])

    host.compile(InMemorySaver()).invoke({}, CONFIG)

    assert [len(request["messages"]) for request in model.requests] == [2, 2, 2]


def test_one_graph_follows_another_in_a_conversation():
    agent = one_node("respond").compile(model=ScriptedModel(text=["A draft.", "A better one."]))
    host = StateGraph(MessagesState).add_sequence([("write", agent), ("edit", agent)]).add_edge(START, "write")

    result = host.compile().invoke({"messages": [("user", "Write.")]})

    assert [message.text for message in result["messages"]] == ["Write.", "A draft.", "A better one."]
