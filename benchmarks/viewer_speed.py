"""How long a 5,000-visit run takes to open in Chromium, a list of 100,000 runs, and a 100-node graph to draw.

The listed runs are those of stats_speed.py, each given an input, a tool call and an answer of 100 words of its own.
"""

import json
import os
import random
import shutil
import statistics
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from sqlalchemy import bindparam, select, update

import cogloom
from cogloom.stores.blobs import pack
from cogloom.stores.connect import open_database
from cogloom.stores.tables import events, runs
from stats_speed import fill_store

COMMAND = [sys.executable, "-m", "cogloom"]
VISITS, NODES, RUNS, REPEATS = 5000, 100, 100_000, 5
UNTIL_SHOWN = """async (selector) => {
  do await new Promise(requestAnimationFrame); while (!document.querySelector(selector)?.offsetHeight);
}"""
LISTS = [
    "",
    "page=2000",
    "order=rising",
    "sort=status&order=rising",
    "sort=cost",
    "sort=cost&page=2000",
    "sort=tokens",
    "sort=seconds",
    "sort=score:helpful&order=rising",
    "sort=score:feedback&order=rising&page=2000",
    "q=order+77777",
    "q=zx77777",
    "q=overloaded",
    "q=shipped&sort=cost&page=2000",
    "status=completed&user=user7",
    "failing=true",
    "tag=plan%3Dpro&since=7d",
    "graph=desk&version=version3",
]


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


def many_runs():
    fill_store(RUNS)
    chance = random.Random(0)
    vocabulary = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 9))) for _ in range(5000)]
    change_run = update(runs).where(runs.c.run_id == bindparam("id"))
    change_event = update(events).where(events.c.run_id == bindparam("id"), events.c.seq == bindparam("number"))
    with open_database().writing() as connection:
        run_ids = connection.scalars(select(runs.c.run_id).filter_by(graph="desk").order_by(runs.c.started)).all()
        numbers = {run_id: number for number, run_id in enumerate(run_ids)}
        connection.execute(change_run, [{"id": id, "input": f"Where is order {numbers[id]}? " * 5} for id in run_ids])
        changes = []
        varied = select(events).where(events.c.type.in_(["tool_started", "run_finished"]))
        for event in connection.execute(varied).all():
            data = json.loads(event.data)
            if event.run_id not in numbers:
                continue
            if event.type == "tool_started":
                data["arguments"] = {"order": f"ZX{numbers[event.run_id]}"}
            elif data["answer"]:
                answer = " ".join([data["answer"], *chance.choices(vocabulary, k=100)])
                data["answer"] = json.loads(pack(connection, event.owner, answer))
            changes.append({"id": event.run_id, "number": event.seq, "data": json.dumps(data, separators=(",", ":"))})
        connection.execute(change_event, changes)


def processor_seconds(process):
    """Returns the CPU time that a process has used, which other work changes little. It needs Linux."""
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def main():
    file = wide_graph()
    for kind in ("svg", "html", "png"):
        command = [*COMMAND, "draw", file, "-o", f"wide.{kind}"]
        drawing = median_seconds(lambda command=command: subprocess.run(command, check=True, capture_output=True))
        print(f"`cogloom draw` of {NODES} nodes to {kind}, as a whole process: {drawing}")
    many_runs()  # First, since it copies every stored text for each user.
    run = long_run()
    subprocess.run([*COMMAND, "view", run.run_id, "-o", "run.html"], check=True, capture_output=True)
    print(
        f"{len(run.path):,} visits, {len(run.events):,} events, {Path('run.html').stat().st_size / 2**20:.1f} MB saved"
    )
    viewer = subprocess.Popen(
        [*COMMAND, "view", run.run_id], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    try:
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

            def wait_for(selector):  # At each frame, where `wait_for_selector` soon looks only twice a second.
                page.evaluate(UNTIL_SHOWN, selector)

            def opened(url, selector=".row[aria-selected=true]"):
                page.goto("about:blank")
                page.goto(url)
                wait_for(selector)

            served = viewer.stdout.readline().strip()
            for label, url in (("served", served), ("saved", Path("run.html").absolute().as_uri())):
                print(f"Opening it, {label}, until its last visit shows: {median_seconds(lambda url=url: opened(url))}")
            opened(f"{served}#/runs", "tbody tr")
            began = time.perf_counter()
            opened(f"{served}#/runs?q=shipped", "tbody tr")
            first_rows = time.perf_counter() - began
            page.wait_for_selector(".notice", state="detached", timeout=600_000)
            whole = time.perf_counter() - began
            print(f"The first search of {RUNS:,} runs: rows after {first_rows:.2f} s, and whole after {whole:.0f} s")
            for query in LISTS:
                used = processor_seconds(viewer)
                seconds = median_seconds(lambda query=query: opened(f"{served}#/runs?{query}", "tbody tr"))
                used = (processor_seconds(viewer) - used) / REPEATS
                print(f"Listing {RUNS:,} runs, with {query or 'no filter'}: {seconds}, the server's CPU {used:.2f} s")
            production = f"{served}#/production?graph=desk"
            page.set_default_timeout(120_000)
            for which in ("first", "second"):  # The first time, the complaints are embedded.
                began = time.perf_counter()
                opened(production, ".tiles")
                figures = time.perf_counter() - began
                wait_for(".failure")
                groups = time.perf_counter() - began
                print(f"The page for production, the {which} time: figures {figures:.1f} s, failures {groups:.1f} s")
    finally:
        viewer.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["COGLOOM_HOME"] = folder
        os.environ.pop("COGLOOM_DATABASE", None)
        main()
