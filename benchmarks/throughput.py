"""Eval cases with a tool and an evaluator of the user's own, beside pydantic-evals with pydantic-ai, and Inspect AI.

A case is two model calls to an endpoint that takes 50 ms, with a tool call between them, and 32 cases run at once.
Times are of whole processes, one for each side, and are medians of runs that take turns, after one small run each.
Cogloom and Inspect AI save every case, and pydantic-evals saves none.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tool_endpoint import serving

KEY = "sk-as-long-as-a-real-one"  # So that Cogloom looks for it in all that it records.
SHOP = '''
INSTRUCTIONS = "You help the customers of a shop. Look an order up before you say anything about it."


async def look_up(order: str) -> dict:
    """Returns an order's status and price.

    Args:
        order: The order's number.
    """
    return {"order": order, "status": "delivered", "day": "Monday", "price": 42}


def names_price(output, ground_truth):
    return ground_truth in output.replace(".", " ").split()
'''
GRAPH = """
instructions: You help the customers of a shop. Look an order up before you say anything about it.
tools: {look_up: {use: "shop.py:look_up", read_only: true}}
start: execute
nodes:
  execute: {use: execute, next: evaluate}
  evaluate: {use: evaluate, routes: {continue: execute, replan: plan, escalate: ask, terminate: respond}}
  plan: {use: plan, next: execute}
  ask: {use: escalate, routes: {answered: execute, give_up: respond}}
  respond: {use: respond, next: end}
"""
SUITE = """
graph: graph.yaml
scenarios: cases.jsonl
evaluators: ["shop.py:names_price"]
gate: {names_price: {min: 1, min_scored: 1}}
"""
INSPECT = """
import shop
from inspect_ai import Task, eval
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolDef

@scorer(metrics=[accuracy()])
def names_price():
    async def score(state, target):
        return Score(value=shop.names_price(state.output.completion, target.text))
    return score

solver = [system_message(shop.INSTRUCTIONS), use_tools(ToolDef(shop.look_up)), generate()]
task = Task(dataset=json_dataset("cases.jsonl"), solver=solver, scorer=names_price())
(log,) = eval(task, model="openai-api/bench/m", max_connections=32, display="none", log_realtime=False)
assert log.results.completed_samples == len(task.dataset) and log.results.scores[0].metrics["accuracy"].value == 1
"""
PYDANTIC = """
import json
import shop
from pydantic_ai import Agent
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

agent = Agent("openai-chat:m", instructions=shop.INSTRUCTIONS, tools=[shop.look_up])

class NamesPrice(Evaluator):
    async def evaluate(self, ctx):
        return shop.names_price(ctx.output, ctx.expected_output)

async def answer(question):
    return (await agent.run(question)).output

rows = [json.loads(line) for line in open("cases.jsonl")]
cases = [Case(inputs=row["input"], expected_output=row["target"]) for row in rows]
dataset = Dataset(name="orders", cases=cases, evaluators=[NamesPrice()])
report = dataset.evaluate_sync(answer, max_concurrency=32, progress=False)
assert len(report.cases) == len(rows) and report.averages().assertions == 1
"""
COMMANDS = {
    "Cogloom": ["-m", "cogloom", "eval", "suite.yaml", "--model", "openai:m", "--concurrency", "32"],
    "pydantic-evals": ["-c", PYDANTIC],
    "Inspect AI": ["-c", INSPECT],
}


def write_suite(folder, cases):
    rows = (json.dumps({"id": n + 1, "input": f"What did order A{n} cost?", "target": "42"}) for n in range(cases))
    (folder / "cases.jsonl").write_text("\n".join(rows))
    (folder / "shop.py").write_text(SHOP)
    (folder / "graph.yaml").write_text(GRAPH)
    (folder / "suite.yaml").write_text(SUITE)


def cost(arguments, cases, url):
    """Returns the seconds by the clock, the seconds of CPU and the peak megabytes of one eval."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_suite(folder, cases)
        variables = {"OPENAI_BASE_URL": url, "BENCH_BASE_URL": url, "COGLOOM_HOME": name}
        variables |= {"OPENAI_API_KEY": KEY, "BENCH_API_KEY": KEY}
        with (folder / "output").open("w") as output:
            started = time.perf_counter()
            command = [sys.executable, *arguments]
            process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, (folder / "output").read_text()[-2000:]
        return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(sides, cases, rounds, url):
    timed = [[cost(COMMANDS[side], cases, url) for side in sides] for _ in range(rounds)]
    costs = [[median(values) for values in zip(*side, strict=True)] for side in zip(*timed, strict=True)]
    for side, (seconds, cpu, size) in zip(sides, costs, strict=True):
        print(
            f"| {cases:,} | {side} | {seconds:.1f} | {costs[0][0] / seconds:.2f} | {cpu:.1f} | {size:.0f} |", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=list(COMMANDS)[1:], default=list(COMMANDS)[1:])
    arguments = parser.parse_args()
    sides = ["Cogloom", *arguments.peers]
    with serving(0.05, rounds=1) as url:
        for side in sides:
            cost(COMMANDS[side], 10, url)
        print("| Cases | In | Seconds | Ours over it | CPU seconds | Peak MB |\n|---|---|---|---|---|---|")
        for cases in arguments.cases:
            compare(sides, cases, arguments.rounds, url)


if __name__ == "__main__":
    main()
