"""One streamed turn that uses a tool, on an instant endpoint in a warm process, beside LangChain's `create_agent`.

Cogloom's side is the standard agent on a thread. LangChain's has `ChatOpenAI` and its SQLite checkpointer, with the
same setting for disk flushes, and its default durability, which writes checkpoints in the background.
Each turn begins a new thread. The figures are medians of turns that alternate. CPU is that of the whole process.
"""

import argparse
import asyncio
import os
import sqlite3
import tempfile
import time
import uuid
from statistics import median

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

import cogloom
from tool_endpoint import WORDS, serving

NO_FLUSH = "PRAGMA synchronous = NORMAL"  # As Cogloom has it: a commit outlives a kill, and does not wait for the disk.
INSTRUCTIONS = "You help the customers of a shop. Look an order up before you say anything about it."
QUESTION = "Where is my order A7?"
KEY = "sk-as-long-as-a-real-one"  # So that Cogloom looks for it in all that it records.
WARM_UP = 5
ROUTES = {"continue": "execute", "replan": "plan", "escalate": "ask", "terminate": "respond"}
STANDARD_AGENT = {
    "execute": {"use": "execute", "next": "evaluate"},
    "evaluate": {"use": "evaluate", "routes": ROUTES},
    "plan": {"use": "plan", "next": "execute"},
    "ask": {"use": "escalate", "routes": {"answered": "execute", "give_up": "respond"}},
    "respond": {"use": "respond", "next": "end"},
}


def look_up(order: str) -> dict:
    """Returns an order's status and price."""
    return {"order": order, "status": "delivered", "day": "Monday", "price": 42}


def make_ours(url):
    graph = cogloom.Graph(
        start="execute",
        nodes=STANDARD_AGENT,
        instructions=INSTRUCTIONS,
        tools={"look_up": {"use": look_up, "read_only": True}},
        models={"default": {"model": "openai:m", "base_url": url, "api_key": KEY}},
    )

    async def stream():
        async for event in graph.astream(QUESTION, thread=uuid.uuid4().hex):
            if event.type == "text":
                yield event.text

    return stream


def make_theirs(url, checkpointer):
    model = ChatOpenAI(model="m", base_url=url, api_key=KEY, stream_usage=True)
    agent = create_agent(model, [look_up], system_prompt=INSTRUCTIONS, checkpointer=checkpointer)

    def arguments():
        return {"messages": [("user", QUESTION)]}, {"configurable": {"thread_id": uuid.uuid4().hex}}

    async def stream():
        for message, _ in agent.stream(*arguments(), stream_mode="messages"):
            if isinstance(message, AIMessageChunk) and message.content:
                yield message.content

    async def astream():
        async for message, _ in agent.astream(*arguments(), stream_mode="messages"):
            if isinstance(message, AIMessageChunk) and message.content:
                yield message.content

    return stream if isinstance(checkpointer, SqliteSaver) else astream


async def time_turn(stream):
    """Returns a turn's seconds of CPU, and the seconds to the first token of its answer."""
    cpu = time.process_time()
    started = time.perf_counter()
    pieces = [(piece, time.perf_counter()) async for piece in stream()]
    assert "".join(piece for piece, _ in pieces) == "".join(WORDS)
    return time.process_time() - cpu, pieces[0][1] - started


async def compare(rounds, turns, folder):
    blocking = SqliteSaver(sqlite3.connect(f"{folder}/blocking.db", check_same_thread=False))
    blocking.conn.execute(NO_FLUSH)
    with serving(0, rounds) as url:
        async with AsyncSqliteSaver.from_conn_string(f"{folder}/async.db") as asynchronous:
            await asynchronous.conn.execute(NO_FLUSH)
            sides = {
                "Cogloom, `astream`": make_ours(url),
                "`create_agent`, `astream`": make_theirs(url, asynchronous),
                "`create_agent`, `stream`": make_theirs(url, blocking),
            }
            timed = [[await time_turn(stream) for stream in sides.values()] for _ in range(WARM_UP + turns)]
    medians = [[median(values) for values in zip(*side, strict=True)] for side in zip(*timed[WARM_UP:], strict=True)]
    our_cpu, our_wait = medians[0]
    for name, (cpu, wait) in zip(sides, medians, strict=True):
        row = f"{cpu * 1000:.1f} | {our_cpu / cpu:.2f} | {wait * 1000:.1f} | {our_wait / wait:.2f}"
        print(f"| {rounds} | {name} | {row} |")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100)
    turns = parser.parse_args().turns
    print("| Tool calls | In | CPU, ms | Ours over it | First token, ms | Ours over it |\n|---|---|---|---|---|---|")
    for rounds in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["COGLOOM_HOME"] = folder
            await compare(rounds, turns, folder)


if __name__ == "__main__":
    asyncio.run(main())
