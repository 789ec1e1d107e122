"""One-call eval cases against an endpoint that takes 50 ms, 32 at once, beside Inspect AI and pydantic-evals.

Times are of whole processes, and are medians of runs that take turns, after one small run each to warm up.
Cogloom and Inspect AI save every result, and pydantic-evals saves none.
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

from slow_endpoint import serve

GRAPH = 'start: answer\nnodes: {answer: {use: prompt, with: {prompt: "{{ input }}"}, next: end}}'
SUITE = "graph: graph.yaml\nscenarios: cases.jsonl\nevaluators: [contains]\ngate: {contains: {min: 1, min_scored: 1}}"
INSPECT = """
from inspect_ai import Task, eval
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes

task = Task(dataset=json_dataset("cases.jsonl"), scorer=includes())
(log,) = eval(task, model="openai-api/bench/m", max_connections=32, display="none")
assert log.results.completed_samples == len(task.dataset) and log.results.scores[0].metrics["accuracy"].value == 1
"""
PYDANTIC = """
import json
from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains

client = AsyncOpenAI(api_key="none")

async def answer(question):
    reply = await client.chat.completions.create(model="m", messages=[{"role": "user", "content": question}])
    return reply.choices[0].message.content

rows = [json.loads(line) for line in open("cases.jsonl")]
cases = [Case(inputs=row["input"], evaluators=[Contains(row["target"])]) for row in rows]
report = Dataset(name="sums", cases=cases).evaluate_sync(answer, max_concurrency=32, progress=False)
assert len(report.cases) == len(rows) and report.averages().assertions == 1
"""
COMMANDS = {
    "Cogloom": ["-m", "cogloom", "eval", "suite.yaml", "--model", "openai:m", "--concurrency", "32"],
    "Inspect AI": ["-c", INSPECT],
    "pydantic-evals": ["-c", PYDANTIC],
}


def cost(arguments, cases, url):
    """Seconds, and peak megabytes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = (json.dumps({"id": n + 1, "input": f"What is {n} + {42 - n}?", "target": "42"}) for n in range(cases))
        (folder / "cases.jsonl").write_text("\n".join(rows))
        (folder / "graph.yaml").write_text(GRAPH)
        (folder / "suite.yaml").write_text(SUITE)
        variables = {"OPENAI_BASE_URL": url, "BENCH_BASE_URL": url, "BENCH_API_KEY": "none", "COGLOOM_HOME": name}
        with (folder / "output").open("w") as output:
            started = time.perf_counter()
            command = [sys.executable, *arguments]
            process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=output, stderr=output)
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, (folder / "output").read_text()[-2000:]
        return time.perf_counter() - started, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scaling", action="store_true", help="Time Cogloom alone, and on ten times the cases.")
    arguments, url = parser.parse_args(), serve(0.05)
    if arguments.scaling:
        counts = (arguments.cases, 10 * arguments.cases)
        rounds = [[cost(COMMANDS["Cogloom"], count, url)[0] for count in counts] for _ in range(arguments.rounds)]
        few, many = map(median, zip(*rounds, strict=True))
        print(
            f"{counts[0]:,} cases take {few:.1f} s and {counts[1]:,} take {many:.1f} s: {many / few:.1f} times as long"
        )
        return
    sizes = [10, *[arguments.cases] * arguments.rounds]
    rounds = [[cost(command, size, url) for command in COMMANDS.values()] for size in sizes][1:]
    costs = [[median(values) for values in zip(*each, strict=True)] for each in zip(*rounds, strict=True)]
    print(f"| {arguments.cases:,} cases | Seconds | Peak MB | Times Cogloom's |\n|---|---|---|---|")
    for name, (seconds, size) in zip(COMMANDS, costs, strict=True):
        print(f"| {name} | {seconds:.1f} | {size:.0f} | {seconds / costs[0][0]:.2f} |")


if __name__ == "__main__":
    main()
