"""Kills runs at seeded random instants, resumes them, and audits what happened outside the process.

    python evals/kills.py --kills 200

The run's tools and its scripted model each log what they do to a file. Exits with 1 if finished work was
lost or done again, or if a side effect was repeated without a person having been asked.
"""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import cogloom
from cogloom import Context, ScriptedModel

STEPS, ITEMS = 6, 4


def log(line: str) -> None:
    time.sleep(0.002)
    with Path(os.environ["KILLS_LOG"]).open("a") as file:
        print(line, file=file)
    time.sleep(0.004)  # The window in which an effect has happened and its record has not.


def charge(name: str, ctx: Context) -> str:
    log(f"{ctx.run_id} charge {name}")
    return f"charged {name}"


def look(name: str, ctx: Context) -> str:
    log(f"{ctx.run_id} look {name}")
    return f"looked {name}"


def agent(run_id: str) -> cogloom.Graph:
    def act(request: dict) -> object:
        last = request["messages"][-1]
        step = request["messages"][1]["content"].partition("Your step: ")[2]
        log(f"{run_id} model {step}/{len(request['messages'])}")
        if last["role"] == "tool" or not step:
            return last["content"]
        return ScriptedModel.call("charge" if int(step[-1]) % 3 else "look", name=step)

    steps = [{"id": str(n), "goal": f"s{n}", "needs": [str(n - 2)] if n > 1 else []} for n in range(STEPS)]
    verdict = {"progress_assessment": "", "consistency_check": True, "confidence_delta": 0.1}
    model = ScriptedModel(Plan={"steps": steps}, text=act, EvaluationResult=verdict | {"recommendation": "CONTINUE"})
    tools = {"charge": charge, "look": {"use": look, "idempotent": True}}

    def call(tool: str, then: str) -> dict:
        return {"use": "call", "with": {"tool": tool, "arguments": {"name": "{{ item }}"}}, "next": then}

    nodes = {"a": call("look", "b"), "b": call("charge", "end")}
    item = cogloom.Graph(start="a", nodes=nodes, tools=tools, state={"item": {}}, inputs=["item"], output="result")
    routes = {"continue": "execute", "replan": "plan", "escalate": "end", "terminate": "items"}
    return cogloom.Graph(
        start="plan",
        models={"default": model},
        tools=tools,
        state={"names": {"default": [f"i{n}" for n in range(ITEMS)]}, "rows": {}},
        output="rows",
        nodes={
            "plan": {"use": "plan", "next": "execute"},
            "execute": {"use": "execute", "next": "evaluate"},
            "evaluate": {"use": "evaluate", "routes": routes},
            "items": {"use": item, "each": {"in": "names", "into": "rows", "parallel": 2}, "next": "end"},
        },
    )


def advance(run_id: str, began: object) -> None:
    """One process's life. It plays a careful operator, who looks in the log before running a call again."""
    graph, run = agent(run_id), stored(run_id)
    began.set()
    run = graph.run("Go.", run_id=run_id) if run is None else run if run.status == "completed" else graph.resume(run_id)
    while run.status == "waiting":
        logged = Path(os.environ["KILLS_LOG"]).read_text().splitlines()
        names = {pending.id: pending.arguments["name"] for pending in run.pending}
        done = {id: f"charged {name}" for id, name in names.items() if f"{run_id} charge {name}" in logged}
        run = graph.resume(run_id, answer=done, approve=[id for id in names if id not in done])


def stored(run_id: str) -> cogloom.Run | None:
    try:
        return cogloom.load_run(run_id)
    except cogloom.InputError:
        return None


@dataclass
class Audit:
    kills: int = 0
    runs: int = 0
    unknown_outcomes: int = 0
    faults: list[str] = field(default_factory=list)


def finished_work(run: cogloom.Run | None) -> set[str]:
    """The log lines of the calls that the record says have ended."""
    events = run.events if run else []
    lines = {f"{e.tool} {e.result.split()[-1]}" for e in events if e.type == "tool_finished"}
    for event in events:
        if event.type == "model_called" and event.reply and "response_format" not in event.request:
            messages = event.request["messages"]
            lines.add(f"model {messages[1]['content'].partition('Your step: ')[2]}/{len(messages)}")
    return lines


def soak(kills: int, seed: int) -> Audit:
    # Children are forked from a server that has done the slow imports, so that kills land in runs.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        ["cogloom.graphs.graph", "cogloom.graphs.resuming", "jsonschema", "snowballstemmer"]
    )
    chance, audit, span = random.Random(seed), Audit(), None

    def logged(run_id: str) -> Counter:
        lines = Path(os.environ["KILLS_LOG"]).read_text().splitlines()
        return Counter(line.partition(" ")[2] for line in lines if line.startswith(f"{run_id} "))

    while audit.kills < kills:
        run_id, run = f"run{audit.runs}x", None
        while run is None or run.status != "completed":
            before, ended, earlier = logged(run_id), finished_work(run), run.events if run else []
            began = processes.Event()
            child = processes.Process(target=advance, args=(run_id, began))
            child.start()
            began.wait(120)
            started = time.monotonic()
            child.join(None if span is None or audit.kills >= kills else chance.uniform(0, span))
            span = span or time.monotonic() - started  # The first run is left alone, to see how long one takes.
            if child.is_alive():
                os.kill(child.pid, signal.SIGKILL)
                child.join()
            audit.kills += child.exitcode == -signal.SIGKILL
            run, after = stored(run_id), logged(run_id)
            if child.exitcode > 0 or (child.exitcode == 0 and run.status != "completed"):
                raise RuntimeError(f"{run_id} could not be resumed: {run and run.reason}")
            audit.faults += [f"{run_id}: did {line} again" for line in ended if after[line] > before[line]]
            if (run.events if run else [])[: len(earlier)] != earlier:
                audit.faults.append(f"{run_id}: lost events")
        charges = {line: count for line, count in logged(run_id).items() if line.startswith("charge")}
        expected = [*(f"s{n}" for n in range(STEPS) if n % 3), *(f"i{n}" for n in range(ITEMS))]
        if charges != {f"charge {name}": 1 for name in expected}:
            audit.faults.append(f"{run_id}: charged {charges}")
        if len(run.findings) != STEPS or run.output != [f"charged i{n}" for n in range(ITEMS)]:
            audit.faults.append(f"{run_id}: ended with {len(run.findings)} findings and {run.output}")
        audit.unknown_outcomes += sum(event.type == "asked" for event in run.events)
        audit.runs += 1
    return audit


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(COGLOOM_HOME=folder, KILLS_LOG=f"{folder}/log")
        os.environ.pop("COGLOOM_MODEL", None)
        Path(os.environ["KILLS_LOG"]).touch()
        result = soak(arguments.kills, arguments.seed)
    print(json.dumps(vars(result)))
    sys.exit(bool(result.faults))
