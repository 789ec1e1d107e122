"""Measures what must grow no faster than the work, at one size and at ten times that size.

    python benchmarks/growth.py [PART...]

The parts are thread, chat, rounds, actions, app, text and secrets, whose model answers at once, and state, users,
documents and loop. Each runs in a process and a data folder of its own. `users` and `documents` use the default
embedder.
"""

import argparse
import asyncio
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import cogloom
from cogloom import ScriptedModel
from growth_of_runs import COMPARISONS

PARAPHRASES = {
    "Visitors must wear a badge at all times.": "do guests need an identity tag",
    "The canteen stops serving hot meals at two.": "how late can I get a cooked lunch",
    "Bicycles may be left in the basement.": "where do cyclists park",
    "Wages are transferred on the last Friday.": "when is payday",
    "Report a lost laptop to security at once.": "my computer was stolen, who do I tell",
}


def stored_bytes():
    with sqlite3.connect(Path(os.environ["COGLOOM_HOME"], "cogloom.db")) as database:
        columns = {"events": "data", "texts": "text", "thread_values": "data"}
        return sum(database.execute(f"SELECT total(length({c})) FROM {t}").fetchone()[0] for t, c in columns.items())


def state(size):
    @cogloom.node(writes=["notes", "log"], routes=["again", "done"])
    async def grow(state):
        at = len(state["log"])
        note = f"A short note of about fifty characters, number {at}."
        route = "again" if at + 1 < state["until"] else "done"
        return {"notes": state["notes"] | {f"k{at}": note}, "log": [*state["log"], note], "route": route}

    keys = {"notes": {"default": {}, "scope": "thread"}, "log": {"default": [], "scope": "thread"}, "until": {}}
    nodes = {"grow": {"use": grow, "routes": {"again": "grow", "done": "end"}}}
    graph = cogloom.Graph(start="grow", nodes=nodes, state=keys, inputs=["until"], limits={"visits": 5000})
    run_id = graph.run({"until": 100 * size}).run_id
    visits = stored_bytes()
    for _ in range(100 * size):
        graph.run({"until": 0}, thread="t", user="ana")
    command = [sys.executable, "-m", "cogloom", "runs", "show", run_id, "--json"]
    shown, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while shown.poll() is None:
        peak = max(peak, shown.memory_info().rss)
        time.sleep(0.02)
    turns = stored_bytes() - visits
    return (
        f"{100 * size:,} visits: {visits / 1e6:.3f} MB; turns: {turns / 1e6:.3f} MB; `runs show`: {peak / 1e6:.0f} MB"
    )


def users(size):
    memory, process, count = cogloom.Memory.open(), psutil.Process(), 1000 * size
    for user in range(count):
        if user == count - 500:
            started = time.process_time()
        memory.add([f"User {user} keeps item {item} in box {user * item}." for item in range(10)], user=f"u{user}")
        assert memory.search("Where is item 3?", user=f"u{user}")[0].text.startswith(f"User {user} keeps item 3")
    each = (time.process_time() - started) / 500 * 1000
    return (
        f"{count:,} users: {process.memory_info().rss / 1e6:.0f} MB, {process.num_fds()} handles, {each:.0f} ms a user"
    )


def documents(size):
    folder, count = Path(os.environ["COGLOOM_HOME"], "documents"), 2000 * size
    folder.mkdir()
    for at, text in enumerate(PARAPHRASES):
        (folder / f"{at}.txt").write_text(text)
    (folder / "parts.md").write_text("".join(f"# Part {at}\nGasket {at}, in stock.\n" for at in range(count - 5)))
    call = {"use": "call", "with": {"tool": "search", "arguments": {"query": "{{ input }}"}}, "next": "end"}
    tools = {"search": {"use": "search_documents", "with": {"path": str(folder)}}}
    graph, found, seconds = cogloom.Graph(start="a", nodes={"a": call}, tools=tools, output="result"), 0, []
    for text, question in PARAPHRASES.items():
        started = time.process_time()
        found += any(passage["text"] == text for passage in graph.run(question).output)
        seconds.append(time.process_time() - started)
    return f"{count:,} passages: {found} of 5 found; CPU {seconds[0]:.0f} s at first, then {seconds[-1]:.2f} s"


def loop(size):
    """The longest that `arun` holds its caller's loop, when a tool of the built-in loop gives a large result."""
    rows = [{"id": at, "note": f"Order {at} was shipped to the depot."} for at in range(9000 * size)]
    verdict = {"progress_assessment": "", "consistency_check": True, "confidence_delta": 0.3}
    steps, routes = (
        [{"id": "1", "goal": "Look."}],
        dict.fromkeys(["continue", "replan", "escalate", "terminate"], "end"),
    )
    nodes = {"plan": {"use": "plan", "next": "execute"}, "execute": {"use": "execute", "next": "evaluate"}}
    nodes["evaluate"] = {"use": "evaluate", "routes": routes}
    graph = cogloom.Graph(start="plan", nodes=nodes, tools={"dump": lambda: rows})

    async def longest_hold():
        text = [ScriptedModel.call("dump"), "Shipped."]
        model = ScriptedModel(
            Plan={"steps": steps}, text=text, EvaluationResult=verdict | {"recommendation": "TERMINATE"}
        )
        run, longest = asyncio.create_task(graph.arun("Look.", model=model)), 0
        while not run.done():
            started = time.perf_counter()
            await asyncio.sleep(0.001)
            longest = max(longest, time.perf_counter() - started)
        assert run.result().status == "completed"
        return longest

    return f"A result of {size / 2:g} MB: the loop is held for at most {asyncio.run(longest_hold()):.2f} s"


PARTS = {part.__name__: part for part in (state, users, documents, loop)}


def run_here(name, size):
    lines = COMPARISONS[name]() if name in COMPARISONS else [PARTS[name](size)]
    for line in lines:
        print(line, flush=True)


def run_apart(name):
    for size in [1] if name in COMPARISONS else [1, 10]:
        with tempfile.TemporaryDirectory() as home:
            command = [sys.executable, __file__, name, "--size", str(size)]
            subprocess.run(command, env=os.environ | {"COGLOOM_HOME": home}, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=[*COMPARISONS, *PARTS])
    parser.add_argument("--size", type=int, help="Only this multiple, in this process and COGLOOM_HOME.")
    arguments = parser.parse_args()
    for name in arguments.parts:
        if arguments.size:
            run_here(name, arguments.size)
        else:
            run_apart(name)
