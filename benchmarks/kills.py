"""Kills runs at seeded random instants, resumes them, and audits what happened outside the process.

    python benchmarks/kills.py --kills 200

The run's tools and its scripted model each log what they do to a file. Exits with 1 if finished work was
lost or done again, or if a side effect was repeated without a person having been asked. Charges are made by our own
nodes, by a LangGraph app's ToolNode and by a node that calls LangChain tools itself. In each run one times out after it
has taken effect, three raise an error of their own after that, and each is asked for again. All runs are turns of one
thread, whose cart they add to, and other turns are taken while a killed run lies stopped. No addition may be lost.

With --long, each run is a job of 40 commands with 4 KB results, half of which only read, and then a sub-agent's four.
"""

import argparse
import asyncio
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

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

import cogloom
from cogloom import Context, ScriptedModel

STEPS, ITEMS, SLOW, FAULTY = 6, 4, "s4", "s1"
OF_THE_APP, OF_THE_NODE = ["a0", "a1", "a2"], ["n0", "n1", "n2"]  # The second of each is faulty.
COMMANDS = [f"c{number}" for number in range(40)]
OF_THE_HELPER = [f"h{number}" for number in range(4)]
CART = {"cart": {"type": "array", "default": [], "scope": "thread"}}


def log(line: str) -> None:
    time.sleep(0.002)
    with Path(os.environ["KILLS_LOG"]).open("a") as file:
        print(line, file=file)
    time.sleep(0.004)  # The window in which an effect has happened and its record has not.


def charge(name: str, ctx: Context) -> str:
    log(f"{ctx.run_id} charge {name}")
    return f"charged {name}"


async def slow_charge(name: str, ctx: Context) -> str:
    charge(name, ctx)
    await asyncio.sleep(60)


def faulty_charge(name: str, ctx: Context) -> str:
    charge(name, ctx)
    raise ConnectionResetError("the bank hung up")


class AppModel(BaseChatModel):
    """A scripted model, which asks for all of the app's charges at once."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: object, **_: object) -> "AppModel":
        return self

    def _generate(self, messages: list, stop: object = None, run_manager: object = None, **_: object) -> ChatResult:
        calls = [{"name": "charge", "args": {"name": name}, "id": os.urandom(4).hex()} for name in OF_THE_APP]
        said = AIMessage("Done.") if messages[-1].type == "tool" else AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=said)])


def langchain_nodes(run_id: str) -> dict:
    @tool("charge")
    def langchain_charge(name: str) -> str:
        """Charges."""
        log(f"{run_id} charge {name}")
        if name.endswith("1"):
            raise ConnectionResetError("the bank hung up")
        return f"charged {name}"

    @cogloom.node
    def own(state: cogloom.State) -> None:
        for name in OF_THE_NODE:
            langchain_charge.invoke({"name": name})

    return {
        "app": {"use": create_agent(AppModel(), [langchain_charge]), "retry": 2, "next": "own"},
        "own": {"use": own, "retry": 2, "next": "last"},
    }


@cogloom.node(writes=["cart"])
def add(state: cogloom.State, ctx: Context, place: str) -> dict:
    return {"cart": [*state["cart"], f"{ctx.run_id} {place}"]}


def other_turn(run_id: str) -> cogloom.Run:
    nodes = {"only": {"use": add, "with": {"place": "only"}, "next": "end"}}
    return cogloom.Graph(start="only", nodes=nodes, state=CART, output="cart").run(run_id=run_id, thread="shop")


def look(name: str, ctx: Context) -> str:
    log(f"{ctx.run_id} look {name}")
    return f"looked {name}"


def step_in(messages: list[dict]) -> str:
    asked = [message["content"] for message in messages if message["role"] == "user"]
    return asked[-1].rpartition("Your step: ")[2]


def agent(run_id: str) -> cogloom.Graph:
    def act(request: dict) -> object:
        last = request["messages"][-1]
        step = step_in(request["messages"])
        log(f"{run_id} model {step}/{len(request['messages'])}")
        if step == SLOW and (last["role"] != "tool" or "timed out" in last["content"]):
            return ScriptedModel.call("slow_charge", name=step)
        if step == FAULTY and (last["role"] != "tool" or "hung up" in last["content"]):
            return ScriptedModel.call("faulty_charge", name=step)
        if last["role"] == "tool" or not step:
            return last["content"]
        return ScriptedModel.call("charge" if int(step[-1]) % 3 else "look", name=step)

    steps = [{"id": str(n), "goal": f"s{n}", "needs": [str(n - 2)] if n > 1 else []} for n in range(STEPS)]
    verdict = {"progress_assessment": "", "consistency_check": True, "confidence_delta": 0.1}
    model = ScriptedModel(Plan={"steps": steps}, text=act, EvaluationResult=verdict | {"recommendation": "CONTINUE"})
    tools = {"charge": charge, "faulty_charge": faulty_charge, "look": {"use": look, "read_only": True}}
    tools["slow_charge"] = {"use": slow_charge, "timeout": 0.02}

    def call(tool: str, then: str) -> dict:
        return {"use": "call", "with": {"tool": tool, "arguments": {"name": "{{ item }}"}}, "next": then}

    nodes = {"a": call("look", "b"), "b": call("charge", "end")}
    item = cogloom.Graph(start="a", nodes=nodes, tools=tools, state={"item": {}}, inputs=["item"], output="result")
    routes = {"continue": "execute", "replan": "plan", "escalate": "end", "terminate": "items"}
    return cogloom.Graph(
        start="first",
        models={"default": model},
        tools=tools,
        state={"names": {"default": [f"i{n}" for n in range(ITEMS)]}, "rows": {}, **CART},
        output="rows",
        nodes={
            "first": {"use": add, "with": {"place": "first"}, "next": "plan"},
            "last": {"use": add, "with": {"place": "last"}, "next": "end"},
            "plan": {"use": "plan", "next": "execute"},
            "execute": {"use": "execute", "next": "evaluate"},
            "evaluate": {"use": "evaluate", "routes": routes},
            "items": {"use": item, "each": {"in": "names", "into": "rows", "parallel": 2}, "next": "app"},
            **langchain_nodes(run_id),
        },
    )


def shell(name: str, ctx: Context) -> str:
    return "A line that it printed.\n" * 170 + (look if only_looks(name) else charge)(name, ctx)


def only_looks(name: str) -> bool:
    return int(name[1:]) % 2 == 0


def long_agent(run_id: str, names: list[str] = COMMANDS) -> cogloom.Graph:
    calls = [ScriptedModel.call("shell", name=name) for name in names]
    tools = {"shell": {"use": shell, "read_only": only_looks}}
    if names == COMMANDS:
        calls.append(ScriptedModel.call("helper", task="Do the rest."))
        tools["helper"] = long_agent(run_id, OF_THE_HELPER)

    def act(request: dict) -> object:
        made = sum(message["role"] == "tool" for message in request["messages"])
        return calls[made] if made < len(calls) else "Done."

    def judge(request: dict) -> dict:
        choice = "CONTINUE" if "is about to make" in request["messages"][-1]["content"] else "TERMINATE"
        return {"progress_assessment": "", "consistency_check": True, "confidence_delta": 0.3, "recommendation": choice}

    routes = {"continue": "work", "replan": "work", "escalate": "end", "terminate": "respond"}
    nodes = {
        "work": {"use": "execute", "next": "evaluate"},
        "evaluate": {"use": "evaluate", "routes": routes},
        "respond": {"use": "respond", "next": "end"},
    }
    model = ScriptedModel(text=act, EvaluationResult=judge)
    return cogloom.Graph(start="work", models={"default": model}, tools=tools, nodes=nodes)


def advance(run_id: str, began: object, is_long: bool) -> None:
    """One process's life. It plays a careful operator, who looks in the log before running a call again."""
    graph = long_agent(run_id) if is_long else agent(run_id)
    run = stored(run_id)
    began.set()
    if run is None or run.status != "completed":
        run = graph.resume(run_id) if run else graph.run("Go.", run_id=run_id, thread=None if is_long else "shop")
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
    said = [e.result.split()[-2:] for e in events if e.type == "tool_finished" and isinstance(e.result, str)]
    lines = {f"{'look' if verb == 'looked' else 'charge'} {name}" for verb, name in said}
    for event in events:
        if event.type == "model_called" and event.reply and event.node == "execute":
            messages = event.request["messages"]
            lines.add(f"model {step_in(messages)}/{len(messages)}")
    return lines


def faults_in(run: cogloom.Run, charges: dict[str, int], is_long: bool) -> list[str]:
    if is_long:
        judged = expected = [name for name in COMMANDS + OF_THE_HELPER if not only_looks(name)]
        is_finished = run.answer == "Done." and not run.unresolved
    else:
        judged = [f"s{n}" for n in range(STEPS) if n % 3]
        expected = [*judged, *(f"i{n}" for n in range(ITEMS)), *OF_THE_APP, *OF_THE_NODE]
        is_finished = len(run.findings) == STEPS and run.output == [f"charged i{n}" for n in range(ITEMS)]
    faults = []
    if charges != {f"charge {name}": 1 for name in expected}:
        faults.append(f"charged {charges}")
    if unjudged := set(judged) - {call.arguments.get("name") for each in run.verdicts for call in each.action}:
        faults.append(f"did not judge {sorted(unjudged)}")
    if not is_finished:
        faults.append(f"ended with {len(run.findings)} findings, {run.output} and {run.unresolved}")
    return [f"{run.run_id}: {fault}" for fault in faults]


def soak(kills: int, seed: int, is_long: bool) -> Audit:
    # Children are forked from a server that has done the slow imports, so that kills land in runs.
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(
        [
            "cogloom.api.graph",
            "cogloom.engine.resume",
            "cogloom.hooks.apps.run",
            "jsonschema",
            "snowballstemmer",
            "langchain.agents",
        ]
    )
    chance, audit, span = random.Random(seed), Audit(), None
    added: list[str] = []

    def logged(run_id: str) -> Counter:
        lines = Path(os.environ["KILLS_LOG"]).read_text().splitlines()
        return Counter(line.partition(" ")[2] for line in lines if line.startswith(f"{run_id} "))

    while audit.kills < kills:
        run_id, run = f"run{audit.runs}x", None
        while run is None or run.status != "completed":
            before, ended, earlier = logged(run_id), finished_work(run), run.events if run else []
            began = processes.Event()
            child = processes.Process(target=advance, args=(run_id, began, is_long))
            child.start()
            began.wait(120)
            started = time.monotonic()
            child.join(None if span is None or audit.kills >= kills else chance.uniform(0, span))
            span = span or time.monotonic() - started  # The first run is left alone, to see how long one takes.
            child.kill()  # It may have ended by itself, at any instant.
            child.join()
            audit.kills += child.exitcode == -signal.SIGKILL
            run, after = stored(run_id), logged(run_id)
            if child.exitcode > 0 or (child.exitcode == 0 and run.status != "completed"):
                raise RuntimeError(f"{run_id} could not be resumed: {run and run.reason}")
            audit.faults += [f"{run_id}: did {line} again" for line in ended if after[line] > before[line]]
            if (run.events if run else [])[: len(earlier)] != earlier:
                audit.faults.append(f"{run_id}: lost events")
            if chance.random() < 0.5:
                added.append(f"{other_turn(f'turn{len(added)}x').run_id} only")
        if not is_long:
            added += [f"{run_id} first", f"{run_id} last"]
        charges = {line: count for line, count in logged(run_id).items() if line.startswith("charge")}
        audit.faults += faults_in(run, charges, is_long)
        audit.unknown_outcomes += sum(event.type == "asked" for event in run.events)
        audit.runs += 1
    if (cart := Counter(other_turn("check").output[:-1])) != Counter(added):
        audit.faults.append(f"the cart lost {[*Counter(added) - cart]} and gained {[*cart - Counter(added)]}")
    return audit


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--long", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(COGLOOM_HOME=folder, KILLS_LOG=f"{folder}/log")
        os.environ.pop("COGLOOM_MODEL", None)
        Path(os.environ["KILLS_LOG"]).touch()
        result = soak(arguments.kills, arguments.seed, arguments.long)
    print(json.dumps(vars(result)))
    sys.exit(bool(result.faults))
