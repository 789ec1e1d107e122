"""Every way in which a tool can be called, each as a graph whose node "work" calls `pay` and then `ship`."""

import asyncio
import itertools

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.graph import START, MessagesState, StateGraph

from cogloom import Graph, ScriptedModel, node

ORDER = {"order": "A7"}
_ids = itertools.count()


def next_call(results):
    """The first of the two tools that has not yet said that it is done."""
    return next((name for name in ("pay", "ship") if f"{name} done" not in results), None)


class Clerk(BaseChatModel):
    """A scripted LangChain model. Like a real one, it gives each call a new id."""

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        name = next_call([message.content for message in messages if message.type == "tool"])
        calls = [{"name": name, "args": ORDER, "id": f"c{next(_ids)}"}] if name else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if name else "Done.", tool_calls=calls))])


def clerk(request):
    name = next_call([message["content"] for message in request["messages"] if message["role"] == "tool"])
    return ScriptedModel.call(name, **ORDER) if name else "Done."


def call_nodes(tools, declared):
    nodes = {
        "pay": {"use": "call", "with": {"tool": "pay", "arguments": ORDER}, "next": "ship"},
        "ship": {"use": "call", "with": {"tool": "ship", "arguments": ORDER}, "next": "say"},
        "say": {"use": "set", "with": {"values": {"answer": "Done."}}, "next": "end"},
    }
    return {"use": Graph(start="pay", nodes=nodes, tools=declared)}


def a_model(tools, declared):
    return {"use": "respond", "with": {"rounds": 6}}


def ctx_call(tools, declared):
    @node(writes=["answer"])
    async def work(state, ctx):
        await ctx.call("pay", **ORDER)
        await ctx.call("ship", **ORDER)
        return {"answer": "Done."}

    return {"use": work}


def blocking_ctx_call(tools, declared):
    @node(writes=["answer"])
    def work(state, ctx):
        ctx.call("pay", **ORDER)
        ctx.call("ship", **ORDER)
        return {"answer": "Done."}

    return {"use": work}


def invoke(tools, declared):
    @node(writes=["answer"])
    def work(state):
        assert [tool.invoke(ORDER) for tool in tools] == ["pay done", "ship done"]
        return {"answer": "Done."}

    return {"use": work}


def ainvoke(tools, declared):
    @node(writes=["answer"])
    async def work(state):
        assert [await tool.ainvoke(ORDER) for tool in tools] == ["pay done", "ship done"]
        return {"answer": "Done."}

    return {"use": work}


def invoke_on_the_loop(tools, declared):
    @node(writes=["answer"])
    async def work(state):
        assert [tool.invoke(ORDER) for tool in tools] == ["pay done", "ship done"]
        await asyncio.sleep(0)
        return {"answer": "Done."}

    return {"use": work}


def tool_node(tools, declared):
    return {"use": create_agent(Clerk(), tools)}


def tool_node_in_a_node(tools, declared):
    app = create_agent(Clerk(), tools)

    @node(writes=["answer"])
    async def work(state):
        return {"answer": (await app.ainvoke({"messages": [("user", "Go")]}))["messages"][-1].text}

    return {"use": work}


def invoke_in_an_app(tools, declared):
    def work(state):
        assert [tool.invoke(ORDER) for tool in tools] == ["pay done", "ship done"]
        return {"messages": [("assistant", "Done.")]}

    return {"use": StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile()}


OURS = [call_nodes, a_model, ctx_call, blocking_ctx_call]
LANGCHAINS = [invoke, ainvoke, invoke_on_the_loop, tool_node, tool_node_in_a_node, invoke_in_an_app]


def graph_for(route, pay, ship, *, ship_needs_approval=False, **keys):
    """The keys are those of the node "work"."""
    tools = [StructuredTool.from_function(each, description="Acts.") for each in (pay, ship)]
    declared = {"pay": {"use": pay}, "ship": {"use": ship}} if route in OURS else {}
    if ship_needs_approval:
        declared["ship"] = {"use": ship if route in OURS else tools[1], "approval": "required"}
    work = route(tools, declared) | {"next": "end", **keys}
    return Graph(start="work", nodes={"work": work}, tools=declared, models={"default": ScriptedModel(text=clerk)})
