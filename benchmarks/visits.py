"""CPU for 1,000 durable visits, beside LangGraph with its SQLite checkpointer.

Each figure is the median of runs that take turns, after one round to warm up. It counts all threads of the process,
user and system time, from opening a new database to the end of the run. Building the graph is not counted.
"""

import asyncio
import operator
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Annotated, TypedDict
from unittest import mock

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph

import cogloom

VISITS, ROUNDS = 1000, 5


def message():
    return {"role": "assistant", "content": os.urandom(512).hex()}  # 1 KB that is never repeated.


def ours(talks):
    @cogloom.node(reads=["count"], writes=["count", "messages"], routes=["again", "done"])
    async def tick(state):
        count = state["count"] + 1
        return {"count": count, "route": "again" if count < VISITS else "done"} | said(talks)

    nodes = {"tick": {"use": tick, "routes": {"again": "tick", "done": "end"}}}
    state = {"count": {"type": "integer", "default": 0}}
    graph = cogloom.Graph(start="tick", nodes=nodes, state=state, limits={"visits": VISITS})

    async def run(folder):
        with mock.patch.dict(os.environ, COGLOOM_HOME=folder):
            assert len((await graph.arun(thread="one")).path) == VISITS

    return run


def said(talks):
    return {"messages": [message()]} if talks else {}


class Count(TypedDict):
    count: int


class Messages(MessagesState):
    count: int


class PlainList(Count):
    messages: Annotated[list, operator.add]


def theirs(state_type):
    async def tick(state):
        return {"count": state["count"] + 1} | said(state_type is not Count)

    builder = StateGraph(state_type).add_node(tick).add_edge(START, "tick")
    builder.add_conditional_edges("tick", again_or_end)
    graph = builder.compile()

    async def run(folder):
        async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as graph.checkpointer:
            config = {"configurable": {"thread_id": "one"}, "recursion_limit": VISITS + 1}
            assert (await graph.ainvoke({"count": 0}, config, durability="sync"))["count"] == VISITS

    return run


async def again_or_end(state: Count):
    return "tick" if state["count"] < VISITS else END


async def cost(run):
    """Seconds of CPU, and megabytes on disk."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        await run(folder)
        return time.process_time() - started, sum(file.stat().st_size for file in Path(folder).glob("*.db*")) / 1e6


async def compare(title, runs):
    rounds = [[await cost(run) for run in runs.values()] for _ in range(ROUNDS + 1)][1:]
    costs = [[median(values) for values in zip(*each, strict=True)] for each in zip(*rounds, strict=True)]
    print(f"\n| {title} | CPU seconds | MB on disk | Cogloom's share |\n|---|---|---|---|")
    for name, (seconds, size) in zip(runs, costs, strict=True):
        print(f"| {name} | {seconds:.2f} | {size:.1f} | {costs[0][0] / seconds:.2f} |", flush=True)


async def main():
    await compare("A trivial loop", {"Cogloom": ours(talks=False), "LangGraph": theirs(Count)})
    peers = {"LangGraph, `MessagesState`": theirs(Messages), "LangGraph, a plain list": theirs(PlainList)}
    await compare("Each visit adds 1 KB", {"Cogloom": ours(talks=True), **peers})


if __name__ == "__main__":
    asyncio.run(main())
