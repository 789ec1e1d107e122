"""Measures the CPU and the disk that `cogloom.wrap` adds to an app, at 20 and at 200 rounds of a tool loop.

    python benchmarks/wrap.py [--repeats N] [sync] [async] [checkpointer]

The app is a `create_agent` whose model answers at once. A round is two steps: the model's and the tool's. CPU is that
of the whole process, with the thread that writes the record, until the run is stored. The apps and the sizes take
turns, and the figures are medians.
"""

import argparse
import asyncio
import gc
import operator
import os
import secrets
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import mean, median

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver

import cogloom
from cogloom.stores.connect import has_database

WAYS = ("sync", "async", "checkpointer")
SIZES = (20, 200)


class InstantModel(BaseChatModel):
    """Calls the tool for some rounds, and then answers. It reports tokens and a name that has a listed price."""

    rounds: int

    @property
    def _llm_type(self):
        return "instant"

    def _get_ls_params(self, **_):
        return {"ls_provider": "openai", "ls_model_name": "gpt-4o-mini"}

    def bind_tools(self, tools, **_):
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages, stop=None, run_manager=None, **_):
        done = (len(messages) - 2) // 2
        usage = {"input_tokens": 50 * len(messages), "output_tokens": 10, "total_tokens": 50 * len(messages) + 10}
        calls = [{"name": "look_up", "args": {"page": done}, "id": secrets.token_hex(8)}] if done < self.rounds else []
        reply = AIMessage("" if calls else "Done.", tool_calls=calls, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def look_up(page: int) -> str:
    """Returns a page of the ledger."""
    return f"Page {page}: {secrets.token_hex(60)}"


def measure_cpu(way, rounds, *, is_wrapped):
    """Returns the CPU seconds of one invocation."""
    saver = InMemorySaver() if way == "checkpointer" else None
    app = create_agent(InstantModel(rounds=rounds), [look_up], system_prompt="Read the ledger.", checkpointer=saver)
    if is_wrapped:
        app = cogloom.wrap(app, name="ledger")
    given = {"messages": [("user", "Go.")]}
    config = {"configurable": {"thread_id": "t", "user": secrets.token_hex(4)}}  # No user shares another's texts.
    gc.collect()
    began = time.process_time()
    if way == "async":
        asyncio.run(app.ainvoke(given, config))
    else:
        app.invoke(given, config)
    has_database()  # It waits until the run is written.
    return time.process_time() - began


def measure_disk():
    with closing(sqlite3.connect(Path(os.environ["COGLOOM_HOME"], "cogloom.db"))) as database:
        return database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


def report(way, repeats):
    measure_cpu(way, 2, is_wrapped=True)  # Imports and the first use of the store are not counted.
    bare = {rounds: [] for rounds in SIZES}
    wrapped = {rounds: [] for rounds in SIZES}
    disk = dict.fromkeys(SIZES, 0)
    for _ in range(repeats):
        for rounds in SIZES:
            count = max(SIZES) // rounds  # Each size does the same work in a turn, and so meets the same load.
            disk_before = measure_disk()
            pairs = [[measure_cpu(way, rounds, is_wrapped=each) for each in (False, True)] for _ in range(count)]
            disk[rounds] += (measure_disk() - disk_before) / count / repeats
            bare[rounds].append(mean(pair[0] for pair in pairs))
            wrapped[rounds].append(mean(pair[1] for pair in pairs))
            usage = cogloom.load_run("last").usage
            assert (usage.model_calls, usage.tool_calls) == (rounds + 1, rounds), "The run was not recorded in full."

    added = {rounds: median(map(operator.sub, wrapped[rounds], bare[rounds])) for rounds in SIZES}
    for rounds in SIZES:
        per_step = 1000 * added[rounds] / (2 * rounds + 1)
        print(
            f"{way}, {rounds} rounds: bare {median(bare[rounds]):.3f} s, wrap adds {added[rounds]:.3f} s "
            f"({per_step:.2f} ms a step) and {disk[rounds] / 1000:.0f} kB"
        )
    few, many = SIZES
    print(
        f"{way}, {many} over {few}: CPU {added[many] / added[few]:.1f} times, disk {disk[many] / disk[few]:.1f} times"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ways", nargs="*", metavar="WAY", help=", ".join(WAYS))
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    if unknown := set(arguments.ways) - set(WAYS):
        parser.error(f"choose from {', '.join(WAYS)}, and not {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["COGLOOM_HOME"] = folder
        os.environ.pop("COGLOOM_DATABASE", None)
        for way in arguments.ways or WAYS:
            report(way, arguments.repeats)
