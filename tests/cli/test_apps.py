"""The commands, on a LangGraph app that is named as file.py:name."""

import json
from pathlib import Path

import pytest

import cogloom
from support.apps import refunder
from support.endpoint import tool_calls
from support.serving import events_in, served
from support.shell import cli, cli_json, write

APPS = """
import operator
from typing import Annotated

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_model
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

model = ChatOpenAI(model="own", api_key="none", max_retries=0)

def refund(euros: int) -> str:
    "Pays money back."
    with open("refunds", "a") as file:
        file.write(str(euros))
    return f"refunded {euros}"

@after_model
def redact(state, runtime):
    return {"messages": [state["messages"][-1].model_copy(update={"content": "[redacted]"})]}

agent = create_agent(model, [refund])
keeper = create_agent(model, [refund], checkpointer=InMemorySaver())
approvals = HumanInTheLoopMiddleware({"refund": True})
careful = create_agent(model, [refund], middleware=[approvals], checkpointer=InMemorySaver())
discreet = create_agent(model, middleware=[redact])

class Basket(MessagesState):
    items: Annotated[list, operator.add]

def add(state):
    item = state["messages"][-1].text
    if item == "knife":
        interrupt("Sure?")
    return {"items": [item], "messages": [("ai", "+".join([*state["items"], item]))]}

unbuilt = StateGraph(Basket).add_node(add).add_edge(START, "add")
basket = unbuilt.compile(InMemorySaver())

@entrypoint(checkpointer=InMemorySaver())
def tally(text, *, previous=None):
    return entrypoint.final(value=f"{previous} then {text}", save=text)

def multiply(width, height):
    return width * height
"""


@pytest.fixture(autouse=True)
def _apps(endpoint):
    write("app.py", APPS)
    endpoint.script(text=lambda request: "/".join(message["content"] for message in request["messages"]))


def answers_in_one_thread(app, *texts):
    graph = cogloom.load(app)
    return [graph.run(text, thread="t").answer for text in texts]


@pytest.mark.parametrize("app", ["app.py:agent", "app.py:keeper", "app:keeper"])
def test_a_thread_keeps_the_conversation_with_or_without_a_checkpointer(app):
    assert answers_in_one_thread(app, "a", "b", "c")[-1] == "a/a/b/a/a/b/c"


def test_a_thread_keeps_an_entrypoints_previous_value():
    assert answers_in_one_thread("app.py:tally", "a", "b", "c") == ["None then a", "a then b", "b then c"]


def test_a_thread_keeps_the_files_of_a_deep_agent(endpoint):
    def reply(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        if last["content"] == "write":
            return tool_calls(("c1", "write_file", '{"file_path": "/a.txt", "content": "Lima"}'))
        return tool_calls(("c2", "read_file", '{"file_path": "/a.txt"}'))

    endpoint.script(text=reply)
    write(
        "deep.py",
        """
        from deepagents import create_deep_agent
        from app import InMemorySaver, model

        deep = create_deep_agent(model, checkpointer=InMemorySaver())
        """,
    )

    assert "Lima" in answers_in_one_thread("deep.py:deep", "write", "read")[-1]
    assert [message["role"] for message in endpoint.requests[-1]["messages"]].count("user") == 2


def test_an_apps_state_lasts_across_processes_and_a_pause():
    cli_json("run", "app.py:basket", "tea", "--thread", "t")
    waiting = cli_json("run", "app.py:basket", "knife", "--thread", "t", code=3)

    resumed = cli_json("resume", waiting["run_id"], "--approve", waiting["pending"][0]["id"])

    assert resumed["answer"] == "tea+knife"
    assert answers_in_one_thread("app.py:basket", "jam") == ["tea+knife+jam"]
    assert cogloom.load("app.py:basket").run("jam", thread="other").answer == "jam"


def test_a_run_that_waited_does_not_silently_overwrite_what_a_later_turn_kept():
    graph = cogloom.load("app.py:basket")
    waiting = graph.run("knife", thread="t")
    graph.run("tea", thread="t")

    run = graph.resume(waiting.run_id, approve=[waiting.pending[0].id])

    assert run.status == "failed"
    assert "changed by another run" in run.reason


def test_what_a_thread_keeps_of_an_app_cannot_be_given_as_input():
    graph = cogloom.load("app.py:basket")
    graph.run("tea", thread="t")
    values = graph.run("jam", thread="t").events[0].values
    kept = {key: value for key, value in values.items() if key.startswith("cogloom_")}

    with pytest.raises(cogloom.InputError, match="cannot be set"):
        graph.run({"input": "jam", **kept})


def test_arguments_are_given_with_set():
    assert cli_json("run", "app.py:multiply", "--set", "width=6", "--set", "height=7")["output"] == 42


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["app.py:agnet", "Hi"], 'has no "agnet"'),
        (["app.py:unbuilt", "Hi"], ".compile()"),
        (["app.py:multiply", "Hi"], "--set KEY=JSON"),
        (["app.py:agent"], "needs an input"),
        (["app.py", "Hi"], "app.py:NAME"),
    ],
)
def test_a_mistake_says_its_fix(arguments, complaint):
    result = cli("run", *arguments)

    assert result.returncode == 2
    assert complaint in result.stderr


def test_check_draw_and_chat_take_an_app():
    assert cli_json("check", "app.py:agent")["problems"] == []
    assert "tally" in cli_json("draw", "app.py:tally")["text"]
    assert cli("chat", "app.py:basket", input="tea\njam\n").stdout.split() == ["tea", "tea+jam"]


def test_only_a_model_that_is_named_for_the_run_replaces_an_apps_own_and_it_does_so_after_a_pause(endpoint):
    endpoint.script(text=refunder)

    for options, expected in [([], "own"), (["--model", "openai:other"], "other")]:
        endpoint.requests.clear()
        waiting = cli_json("run", "app.py:careful", "Refund me.", *options, code=3)  # COGLOOM_MODEL is set.
        cli_json("resume", waiting["run_id"], "--approve", waiting["pending"][0]["id"])

        assert [request["model"] for request in endpoint.requests] == [expected, expected]


def stream_chat(client, model, *texts):
    roles = ["user", "assistant"]
    messages = [{"role": roles[index % 2], "content": text} for index, text in enumerate(texts)]
    body = {"model": model, "messages": messages, "stream": True}
    with client.stream("POST", "/v1/chat/completions", json=body) as response:
        chunks = [json.loads(event["data"]) for event in events_in(response) if event["data"] != "[DONE]"]
    return [piece for chunk in chunks if (piece := chunk["choices"][0]["delta"].get("content"))]


def test_the_chat_api_streams_an_answer_unless_a_later_node_may_change_it():
    with served("app.py:keeper", "app.py:discreet") as client:
        pieces = stream_chat(client, "keeper", "one two", "three four", "five six")
        redacted = stream_chat(client, "discreet", "my secret")

    assert "".join(pieces) == "one two/three four/five six"
    assert len(pieces) > 1
    assert redacted == ["[redacted]"]


def test_a_served_apps_approval_is_decided_by_another_process(endpoint):
    endpoint.script(text=refunder)
    with served("app.py:careful") as client:
        waiting = client.post("/v1/runs?wait=60", json={"graph": "careful", "input": "Refund me."}).json()
    assert not Path("refunds").exists()

    run = cli_json("resume", waiting["run_id"], "--approve", waiting["pending"][0]["id"])

    assert run["answer"] == "Done: refunded 200"
    assert Path("refunds").read_text() == "200"
