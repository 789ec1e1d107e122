"""CPU for 100 and 1,000 durable visits, beside LangGraph with its SQLite checkpointer.

Each figure is the median of runs that take turns, after one round to warm up. It counts all threads of the process,
user and system time, from opening a new database to the end of the run. Building the graph is not counted.

LangGraph's `TranscriptChannel` is left out, since neither of its SQLite checkpointers can store one.
"""

import asyncio
import os
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Annotated, TypedDict
from unittest import mock

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

import cogloom

SIZES = (100, 1000)
ROUNDS = 5
NO_FLUSH = "PRAGMA synchronous = NORMAL"  # As Cogloom has it: a commit outlives a kill, and does not wait for the disk.


def message():
    return {"role": "assistant", "content": os.urandom(512).hex()}  # 1 KB that is never repeated.


def ours(talks, is_async, visits):
    @cogloom.node(reads=["count"], writes=["count", "messages"], routes=["again", "done"])
    async def tick(state):
        count = state["count"] + 1
        return {"count": count, "route": "again" if count < visits else "done"} | said(talks)

    nodes = {"tick": {"use": tick, "routes": {"again": "tick", "done": "end"}}}
    state = {"count": {"type": "integer", "default": 0}}
    graph = cogloom.Graph(start="tick", nodes=nodes, state=state, limits={"visits": visits})

    async def run(folder):
        with mock.patch.dict(os.environ, COGLOOM_HOME=folder):
            made = await graph.arun(thread="one") if is_async else graph.run(thread="one")
            assert len(made.path) == visits

    return run


def said(talks):
    return {"messages": [message()]} if talks else {}


class Count(TypedDict):
    count: int


def extended(messages, writes):
    return [*messages, *(each for write in writes for each in write)]


class Deltas(Count):
    messages: Annotated[list, DeltaChannel(extended, snapshot_frequency=2 * max(SIZES))]  # Its cheapest: no snapshots.


def theirs(state_type, is_async, visits):
    def tick(state):
        return {"count": state["count"] + 1} | said(state_type is not Count)

    def again_or_end(state: Count):
        return "tick" if state["count"] < visits else END

    async def atick(state):
        return tick(state)

    async def aagain_or_end(state: Count):
        return again_or_end(state)

    builder = StateGraph(state_type).add_node("tick", atick if is_async else tick).add_edge(START, "tick")
    graph = builder.add_conditional_edges("tick", aagain_or_end if is_async else again_or_end).compile()
    arguments = {"count": 0}, {"configurable": {"thread_id": "one"}, "recursion_limit": visits + 1}

    async def run(folder):
        if is_async:
            async with AsyncSqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as graph.checkpointer:
                await graph.checkpointer.conn.execute(NO_FLUSH)
                assert (await graph.ainvoke(*arguments, durability="sync"))["count"] == visits
        else:
            with SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as graph.checkpointer:
                graph.checkpointer.conn.execute(NO_FLUSH)
                assert graph.invoke(*arguments, durability="sync")["count"] == visits

    return run


def both_ways(name, side, kind, visits):
    return {f"{name}, {'async' if is_async else 'sync'}": side(kind, is_async, visits) for is_async in (False, True)}


async def cost(run):
    """Seconds of CPU, and megabytes on disk."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.process_time()
        await run(folder)
        return time.process_time() - started, sum(file.stat().st_size for file in Path(folder).glob("*.db*")) / 1e6


async def compare(title, runs):
    rounds = [[await cost(run) for run in runs.values()] for _ in range(ROUNDS + 1)][1:]
    costs = [[median(values) for values in zip(*each, strict=True)] for each in zip(*rounds, strict=True)]
    print(f"\n| {title} | CPU seconds | MB on disk |\n|---|---|---|")
    for name, (seconds, size) in zip(runs, costs, strict=True):
        print(f"| {name} | {seconds:.3f} | {size:.1f} |", flush=True)


async def main():
    most = max(SIZES)
    runs = both_ways("Cogloom", ours, False, most) | both_ways("LangGraph", theirs, Count, most)
    await compare(f"{most:,} visits that only count", runs)
    for visits in SIZES:
        runs = both_ways("Cogloom", ours, True, visits) | both_ways("LangGraph, `DeltaChannel`", theirs, Deltas, visits)
        await compare(f"{visits:,} visits that each add 1 KB", runs)


if __name__ == "__main__":
    asyncio.run(main())
