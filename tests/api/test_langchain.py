"""LangChain's chat models inside our graphs, and our graphs inside LangGraph's."""

import asyncio
import json
from typing import TypedDict

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph

import cogloom
from cogloom import ScriptedModel
from support.agents import agent, echo, one_node, plan, prompt_of, search, verdict
from support.endpoint import error, tool_calls
from support.shell import cli_json, write


def test_a_real_langchain_model_plans_calls_tools_streams_and_counts(endpoint):
    endpoint.script(
        Plan=[error(503, "busy", retry_after=0), plan("capital of Freedonia")],
        text=[tool_calls(("a", "search", '{"query": "capital"}')), "Marxburg"],
        EvaluationResult=verdict("TERMINATE", 0.3),
    )
    chat = ChatOpenAI(model="m", base_url=endpoint.url, api_key="none", max_retries=0, stream_usage=True)

    async def gather():
        model = {"use": chat, "request": {"temperature": 0.2}}
        return [event async for event in agent({"search": search}).astream("Capital?", model=model)]

    events = asyncio.run(gather())

    assert (events[-1].status, events[-1].sources) == ("completed", ["capital.txt"])
    assert [event.text for event in events if event.type == "text"] == ["Marx", "burg"]
    assert [event.reply.tokens.input for event in events if event.type == "model_called"] == [10] * 5
    assert endpoint.requests[-1]["temperature"] == 0.2


def test_a_langchain_model_with_neither_tools_nor_schemas_still_works():
    replies = [plan("capital"), {"tool": "search", "arguments": {"query": "capital"}}, {"answer": "Marxburg"}]
    chat = GenericFakeChatModel(messages=iter([*map(json.dumps, [*replies, verdict("TERMINATE", 0.3)]), "Marxburg"]))

    run = agent({"search": search}).run("Capital?", model=chat)

    assert run.status == "completed"
    assert run.answer == "Marxburg"
    assert run.sources == ["capital.txt"]
    assert run.usage.estimated is True


def test_a_graph_file_can_name_a_function_that_makes_the_model():
    write(
        "mine.py",
        "from langchain_core.language_models import ParrotFakeChatModel\ndef make(): return ParrotFakeChatModel()\n",
    )
    graph = (
        "models: {default: {use: 'mine.py:make'}}\nstart: a\nnodes: {a: {use: prompt, with: {prompt: Hi}, next: end}}"
    )

    assert cogloom.load(write("graph.yaml", graph)).run().answer == "Hi"


def test_a_compiled_graph_is_langgraphs_own_with_the_declared_edges_and_is_recorded():
    compiled = agent(asks=True).compile(
        model=ScriptedModel(Plan=plan("a"), text=echo, EvaluationResult=verdict("TERMINATE", 0.3))
    )

    result = compiled.invoke({"input": "Go."})

    edges = {(edge.source, edge.target) for edge in compiled.get_graph().edges}
    assert isinstance(compiled, CompiledStateGraph)
    assert {target for source, target in edges if source == "evaluate"} == {"execute", "plan", "escalate", "respond"}
    assert len(edges) == 10
    assert (result["answer"], result["confidence"]) == ("Done.", 0.8)
    assert cli_json("runs", "show", result["cogloom_run"]["run_id"])["path"] == [
        "plan",
        "execute",
        "evaluate",
        "respond",
    ]


def test_a_compiled_graph_is_a_node_of_ones_own_and_starts_afresh_each_time():
    class Outer(TypedDict, total=False):
        input: str
        answer: str

    outer = StateGraph(Outer)
    outer.add_node("inner", one_node("prompt", {"prompt": "{{ input }}"}).compile(model=ScriptedModel(text=prompt_of)))
    outer.add_node("shout", lambda state: {"answer": state["answer"].upper()})
    outer.add_edge(START, "inner").add_edge("inner", "shout")
    app, config = outer.compile(checkpointer=InMemorySaver()), {"configurable": {"thread_id": "t"}}

    assert app.invoke({"input": "one"}, config)["answer"] == "ONE"
    assert asyncio.run(app.ainvoke({"input": "two"}, config))["answer"] == "TWO"


def test_a_compiled_graph_keeps_its_limits_and_raises_its_failures():
    model = ScriptedModel(Plan=plan("a"), text=echo, EvaluationResult=cogloom.ModelError("down"))

    with pytest.raises(cogloom.CogloomError, match="limit on visits"):
        agent(limits={"visits": 2}).compile(model=model).invoke({"input": "Go."})
    with pytest.raises(cogloom.CogloomError, match="down"):
        agent().compile(model=model).invoke({"input": "Go."})
