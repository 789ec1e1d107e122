"""The tasks of `cogloom bench tasks`, done by the built-in loop, a plain tool loop and LangChain's `create_agent`.

Each reply of the model is recorded as it comes, so a second call replays what the first got through and carries on.
"""

import argparse
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path
from statistics import mean

import langchain_tasks
from figures import interval
from recorded import RecordedModel

import cogloom
from cogloom.bench import TasksConfig
from cogloom.bench.benchmark import material
from cogloom.bench.tasks import score, tools
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.models.spec import EMBEDDED
from cogloom.spec.validation import copied

ROUNDS = 8
PLAIN = {"start": "respond", "nodes": {"respond": {"use": "respond", "with": {"rounds": ROUNDS}, "next": "end"}}}


def ours(keys, request, scene, model):
    graph = cogloom.Graph(**copied(keys), tools=tools.declared(WORLDS[scene["world"]]))
    run = graph.run(request, model={"use": model, "context_window": model.context_window}, tool_context=scene)
    return run.answer or "", run.status != "completed" or bool(run.unresolved)


AGENTS = {
    "loop": partial(ours, material("tasks/loop.yaml")),
    "plain": partial(ours, PLAIN),
    "create_agent": partial(langchain_tasks.answer, ROUNDS),
}


def measure(name, task, model):
    model.calls, scene, truth = [], deepcopy(task["tool_context"]), task["ground_truth"]
    reply, is_marked = AGENTS[name](task["input"], scene, model)
    is_right = scene["data"] == truth["after"] and score.holds(reply, truth["says"])
    print(f"{name}, {task['id']}: {'right' if is_right else 'wrong'}{', marked' * is_marked}", file=sys.stderr)
    return {
        "right": is_right,
        "unmarked": not is_right and not is_marked,
        "doubted": is_right and is_marked,
        "calls": len(model.calls),
        "tokens": sum(call["input"] + call["output"] for call in model.calls),
        "seconds": sum(call["seconds"] for call in model.calls),
    }


def report(results):
    print("| Agent | Right | Wrong, unmarked | Right, marked | Calls | Tokens | Seconds |\n" + "|---" * 7 + "|")
    for name, rows in results.items():
        column = {key: [row[key] for row in rows] for key in rows[0]}
        cells = [name, interval(column["right"]), sum(column["unmarked"]), sum(column["doubted"])]
        cells += [f"{mean(column['calls']):.1f}", *(f"{mean(column[key]):,.0f}" for key in ("tokens", "seconds"))]
        print("|", " | ".join(map(str, cells)), "|")
    for name in [name for name in results if name != "loop" and "loop" in results]:
        gains = [one["right"] - other["right"] for one, other in zip(results["loop"], results[name], strict=True)]
        print(f"\nPaired gain of the loop over {name}: {interval(gains)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=48)
    parser.add_argument("--seed", type=int, default=0, help="Tune on seed 1, and leave the library out.")
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--faults", type=float, default=0)
    parser.add_argument("--agent", action="append", choices=AGENTS, help="Only this one. May be repeated.")
    parser.add_argument("--model", default=EMBEDDED, help="local:REPO or local:FILE.gguf")
    parser.add_argument("--recording", type=Path, default=Path(".cogloom/tasks.jsonl"))
    arguments = vars(parser.parse_args())
    model, names = RecordedModel(arguments.pop("model"), arguments.pop("recording")), arguments.pop("agent") or AGENTS
    tasks = list(TasksConfig(**arguments)._scenarios())
    report({name: [measure(name, task, model) for task in tasks] for name in names})


if __name__ == "__main__":
    main()
