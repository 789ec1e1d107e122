"""How long a 5,000-visit run takes to open in Chromium, a list of 100,000 runs, and a 100-node graph to draw."""

import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import cogloom

COMMAND = [sys.executable, "-m", "cogloom"]
VISITS, NODES, RUNS, REPEATS = 5000, 100, 100_000, 5


def median_seconds(work):
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times):.2f} s (at most {max(times):.2f})"


def long_run():
    """Every visit has a model call with a prompt of its own, and every other one a verdict."""
    graph = cogloom.Graph(
        start="work",
        state={"n": {"type": "integer", "default": 0}},
        limits={"visits": VISITS, "model_calls": 10**5, "tokens": 10**9},
        nodes={
            "work": {"use": work, "next": "evaluate"},
            "evaluate": {
                "use": "evaluate",
                "routes": {"continue": "work", "replan": "work", "escalate": "end", "terminate": "end"},
            },
        },
    )
    verdict = {"progress_assessment": "Going well.", "consistency_check": True, "confidence_delta": 0}
    model = cogloom.ScriptedModel(text="Done.", EvaluationResult=verdict | {"recommendation": "CONTINUE"})
    return graph.run("Count.", model=model)


@cogloom.node(reads=["n"], writes=["n", "result"])
async def work(state, ctx):
    reply = await ctx.model(f"Item {state['n']}. " * 30)
    return {"n": state["n"] + 1, "result": f"{reply} {state['n']}"}


def wide_graph():
    """Every fourth node has four routes, of which three lead anywhere."""
    rng, names = random.Random(1), [f"node_{number}" for number in range(NODES)]
    nodes = {}
    for number, (name, after) in enumerate(zip(names, [*names[1:], "end"], strict=True)):
        routes = {"continue": after} | {route: rng.choice(names) for route in ("replan", "escalate", "terminate")}
        nodes[name] = {"use": "evaluate", "routes": routes} if number % 4 == 3 else {"use": "execute", "next": after}
    Path("wide.json").write_text(json.dumps({"start": names[0], "nodes": nodes}))
    return "wide.json"


def many_runs(like):
    """Their rows alone, which are what the list reads."""
    row = "SELECT ?, ?, thread, room, world, eval_id, graph, ?, status, ?, updated, '{}' FROM runs WHERE run_id = ?"
    rows = [(f"r{n}", f"user {n % 999}", f"Where is order {n}? " * 5, 1.7e9 + n, like) for n in range(RUNS)]
    with sqlite3.connect("cogloom.db") as database:
        columns = "run_id, owner, thread, room, world, eval_id, graph, input, status, started, updated, tool_context"
        database.executemany(f"INSERT INTO runs ({columns}) {row}", rows)


def main():
    file = wide_graph()
    for kind in ("svg", "html", "png"):
        command = [*COMMAND, "draw", file, "-o", f"wide.{kind}"]
        drawing = median_seconds(lambda command=command: subprocess.run(command, check=True, capture_output=True))
        print(f"`cogloom draw` of {NODES} nodes to {kind}, as a whole process: {drawing}")
    run = long_run()
    subprocess.run([*COMMAND, "view", run.run_id, "-o", "run.html"], check=True, capture_output=True)
    print(
        f"{len(run.path):,} visits, {len(run.events):,} events, {Path('run.html').stat().st_size / 2**20:.1f} MB saved"
    )
    many_runs(run.run_id)
    viewer = subprocess.Popen(
        [*COMMAND, "view", run.run_id], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

            def opened(url, selector=".row[aria-selected=true]"):
                page.goto("about:blank")
                page.goto(url)
                page.wait_for_selector(selector)

            served = viewer.stdout.readline().strip()
            for query in ("", "page=2000", "q=order+77777", f"status={run.status}&user=user+7"):
                seconds = median_seconds(lambda query=query: opened(f"{served}#/runs?{query}", "tbody tr"))
                print(f"Listing {RUNS:,} runs, with {query or 'no filter'}: {seconds}")
            for label, url in (("served", served), ("saved", Path("run.html").absolute().as_uri())):
                print(f"Opening it, {label}, until its last visit shows: {median_seconds(lambda url=url: opened(url))}")
    finally:
        viewer.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["COGLOOM_HOME"] = folder
        main()
