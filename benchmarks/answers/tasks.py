"""The tasks of `cogloom bench tasks`, done by the standard agent, by that without `evaluate`, and by plain tool loops.

Each reply of the model is recorded as it comes, so a second call replays what the first got through and carries on.
With --judge, another model is the standard agent's evaluator, and its replies are recorded too.
"""

import argparse
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path
from statistics import mean

import langchain_tasks
from figures import interval
from recorded import RecordedHostedModel, RecordedModel

import cogloom
from cogloom.bench import TasksConfig
from cogloom.bench.benchmark import read_bench_file
from cogloom.bench.tasks import score, tools
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.models.spec import EMBEDDED
from cogloom.spec.validation import copy_containers

ROUNDS = 6  # What `execute` allows a small model.
STANDARD = read_bench_file("tasks/loop.yaml")
ALWAYS = deepcopy(STANDARD)
ALWAYS["nodes"]["evaluate"]["with"] = {"always": True}
UNJUDGED = {
    "start": "execute",
    "nodes": {"execute": {"use": "execute", "next": "respond"}, "respond": {"use": "respond", "next": "end"}},
}
PLAIN = {"start": "respond", "nodes": {"respond": {"use": "respond", "with": {"rounds": ROUNDS}, "next": "end"}}}


def ours(keys, task, scene, model, judge):
    given = task["input"] if isinstance(task["input"], dict) else {"input": task["input"]}
    keys = copy_containers(keys)
    models = {"default": {"use": model, "context_window": model.context_window}}
    if judge and "evaluate" in keys["nodes"]:
        models["judge"] = {"use": judge}
        keys["nodes"]["evaluate"]["model"] = "judge"
    tools_of_world = tools.declared(WORLDS[scene["world"]])
    graph = cogloom.Graph(**keys, models=models, tools=tools_of_world, instructions=given.get("bench_policy"))
    run = graph.run(given["input"], tool_context=scene)
    if run.status == "failed":
        print(run.reason, file=sys.stderr)
    started = {event.call: event for event in run.events if event.type == "tool_started"}
    ended = [started[event.call] for event in run.events if event.type == "tool_finished" and not event.error]
    made = [(event.tool, event.arguments) for event in ended]
    return run.answer or "", run.status != "completed" or bool(run.unresolved), made


def theirs(task, scene, model, judge):
    return *langchain_tasks.answer(ROUNDS, task["input"], scene, model), None


AGENTS = {
    "loop": partial(ours, STANDARD),
    "always": partial(ours, ALWAYS),
    "without evaluate": partial(ours, UNJUDGED),
    "plain": partial(ours, PLAIN),
    "create_agent": theirs,
}


def measure(name, task, model, judge):
    scene, truth = deepcopy(task["tool_context"]), task["ground_truth"]
    calls = model.calls = []
    if judge:
        judge.calls = calls
    reply, is_marked, made = AGENTS[name](task, scene, model, judge)
    is_right = scene["data"] == truth["after"] and score.holds(reply, truth["says"])
    print(f"{name}, {task['id']}: {'right' if is_right else 'wrong'}{', marked' * is_marked}", file=sys.stderr)
    return {
        "right": is_right,
        "unmarked": not is_right and not is_marked,
        "doubted": is_right and is_marked,
        "writes": None if made is None else score.wrong_writes(scene["world"], made, task["metadata"]["changes"]),
        "calls": len(calls),
        "tokens": sum(call["input"] + call["output"] for call in calls),
    }


def report(results):
    print("| Agent | Right | Wrong, unmarked | Right, marked | Wrong writes | Calls | Tokens |\n" + "|---" * 7 + "|")
    for name, rows in results.items():
        column = {key: [row[key] for row in rows] for key in rows[0]}
        cells = [name, interval(column["right"]), sum(column["unmarked"]), sum(column["doubted"])]
        cells.append("" if None in column["writes"] else sum(column["writes"]))
        cells += [f"{mean(column['calls']):.1f}", f"{mean(column['tokens']):,.0f}"]
        print("|", " | ".join(map(str, cells)), "|")
    first, *others = results
    for name in others:
        gains = [one["right"] - other["right"] for one, other in zip(results[first], results[name], strict=True)]
        print(f"\nPaired gain of {first} over {name}: {interval(gains)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=48)
    parser.add_argument("--seed", type=int, default=0, help="Tune on seed 1, and leave the library out.")
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--faults", type=float, default=0)
    parser.add_argument("--policy", action="store_true")
    parser.add_argument("--judge", help="The evaluator's model, such as openai:NAME.")
    parser.add_argument("--agent", action="append", choices=AGENTS, help="Only this one. May be repeated.")
    parser.add_argument("--model", default=EMBEDDED, help="local:REPO or local:FILE.gguf")
    parser.add_argument("--recording", type=Path, default=Path(".cogloom/tasks.jsonl"))
    arguments = vars(parser.parse_args())
    recording = arguments.pop("recording")
    model = RecordedModel(arguments.pop("model"), recording)
    judge = arguments.pop("judge")
    judge = judge and RecordedHostedModel(judge, recording.with_suffix(".judge.jsonl"))
    names = arguments.pop("agent") or ["loop", "without evaluate", "plain"]
    results = {name: [] for name in names}
    for task in TasksConfig(**arguments)._scenarios():
        for name in names:
            results[name].append(measure(name, task, model, judge))
    report(results)


if __name__ == "__main__":
    main()
