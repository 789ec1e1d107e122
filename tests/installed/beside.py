"""The wheel in one environment with langgraph-cli, langchain-mcp-adapters and deepagents. `make beside` runs this."""

import asyncio
import sys
from pathlib import Path

from deepagents import create_deep_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI

import cogloom
from support.agents import events_of, one_node
from support.endpoint import tool_calls
from support.shell import problems_in, write

SHOP = """
from mcp.server.fastmcp import FastMCP

server = FastMCP("shop")


@server.tool()
def stock(item: str) -> str:
    "Says how many are left."
    if item != "lamp":
        raise ValueError("no such item")
    return "4 left"


server.run()
"""


def adapted_tools():
    shop = {"transport": "stdio", "command": sys.executable, "args": [str(write("shop.py", SHOP).resolve())]}
    tools = asyncio.run(MultiServerMCPClient({"shop": shop}).get_tools())
    return {tool.name: {"use": tool, "read_only": True} for tool in tools}


def test_it_is_the_wheel_that_is_tested():
    assert Path(cogloom.__file__).is_relative_to(sys.prefix)


def test_a_model_calls_a_tool_of_the_adapters_and_is_told_of_its_failure(endpoint):
    calls = tool_calls(("a", "stock", {"item": "lamp"}), ("b", "stock", {"item": "sofa"}))
    endpoint.script(text=[calls, "Four lamps."])

    run = one_node("respond", {"rounds": 2}, tools=adapted_tools()).run("What is left?")

    (found,) = [end.result for end in events_of(run, "tool_finished") if not end.error]
    (error,) = [end.error for end in events_of(run, "tool_finished") if end.error]
    assert run.answer == "Four lamps."
    assert found[0]["text"] == "4 left"
    assert "no such item" in error


def test_a_deep_agent_runs_as_a_node(endpoint):
    endpoint.script(text="Hello.")
    agent = create_deep_agent(model=ChatOpenAI(model="scripted", api_key="any"))

    assert one_node(agent).run("Hi.").answer == "Hello."


def test_an_mcp_entry_is_refused_with_both_ways_out():
    (problem,) = problems_in("tools: {s: {mcp: {command: x}}}\nstart: a\nnodes: {a: {use: respond, next: end}}")

    assert "`mcp` extra" in problem.message
    assert "langchain-mcp-adapters" in problem.message
