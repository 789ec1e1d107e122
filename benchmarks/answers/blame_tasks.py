"""`blame` on the embedded model's real failures at the tasks of `cogloom bench tasks`. A second call carries on."""

import argparse
import sys
from copy import deepcopy
from functools import wraps
from pathlib import Path
from types import SimpleNamespace

from recorded import RecordedModel

import cogloom
from cogloom.bench import TasksConfig
from cogloom.bench.benchmark import read_bench_file
from cogloom.bench.tasks import score, tools
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.models.spec import EMBEDDED
from cogloom.spec.validation import copy_containers


def on_the_fixture(tool):
    """So that each fork has a world of its own, as it stood at that visit."""

    @wraps(tool)
    async def use(ctx, **arguments):
        return await tool(SimpleNamespace(tool_context=ctx.fixture), **arguments)

    return use


def world(scenario):
    return deepcopy(scenario.tool_context)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", default=[], help='Only this one, such as "bank 2". May be repeated.')
    parser.add_argument("--tries", type=int, default=10)
    parser.add_argument("--resume", metavar="EVAL")
    parser.add_argument("--recording", type=Path, default=Path(".cogloom/tasks.jsonl"))
    arguments = parser.parse_args()
    declared = {name: tool for each in WORLDS.values() for name, tool in tools.declared(each).items()}
    offered = {name: tool | {"use": on_the_fixture(tool["use"])} for name, tool in declared.items()}
    graph = cogloom.Graph(**copy_containers(read_bench_file("tasks/loop.yaml")), tools=offered)
    model = RecordedModel(EMBEDDED, arguments.recording)
    tasks = TasksConfig(tasks=40, seed=0)._scenarios()
    made = cogloom.evaluate(
        graph,
        [task for task in tasks if task["id"] in arguments.case or not arguments.case],
        [score.right_state, score.right_reply],
        model={"use": model, "context_window": model.context_window},
        fixture=world,
        timeout=3600,
        concurrency=1,
        resume=arguments.resume,
    )
    print(made, flush=True)
    print(
        cogloom.blame(made, tries=arguments.tries, concurrency=1, progress=lambda *each: print(each, file=sys.stderr))
    )


if __name__ == "__main__":
    main()
