"""One-call cases against an endpoint that takes 50 ms, 32 at once: python evals/throughput.py [--inspect PYTHON]

Times are of whole processes, and each saves every result. PYTHON is an interpreter that has inspect-ai and openai.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from slow_endpoint import serve

GRAPH = 'start: answer\nnodes: {answer: {use: prompt, with: {prompt: "{{ input }}"}, next: end}}'
INSPECT = """
from inspect_ai import Task, eval
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes

task = Task(dataset=json_dataset("cases.jsonl"), scorer=includes())
(log,) = eval(task, model="openai-api/bench/m", max_connections=32, display="none")
assert log.status == "success" and log.results.completed_samples == len(task.dataset)
"""


def timed(command, cases, url):
    """Seconds, and peak megabytes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = (json.dumps({"id": n + 1, "input": f"What is {n} + {42 - n}?", "target": "42"}) for n in range(cases))
        (folder / "cases.jsonl").write_text("\n".join(rows))
        (folder / "graph.yaml").write_text(GRAPH)
        gate = "gate: {contains: {min: 1, min_scored: 1}}"
        (folder / "suite.yaml").write_text(f"graph: graph.yaml\nscenarios: cases.jsonl\nevaluators: [contains]\n{gate}")
        variables = {"OPENAI_BASE_URL": url, "BENCH_BASE_URL": url, "BENCH_API_KEY": "none", "COGLOOM_HOME": name}
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, f"{command[:4]} failed"
        return time.perf_counter() - started, usage.ru_maxrss // 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", metavar="PYTHON")
    parser.add_argument("--cases", type=int, nargs="+", default=[1000, 10_000])
    arguments, url = parser.parse_args(), serve(0.05)
    ours = [sys.executable, "-m", "cogloom", "eval", "suite.yaml", "--model", "openai:m", "--concurrency", "32"]
    runs = [("Cogloom", ours, cases) for cases in arguments.cases]
    runs += [("Inspect AI", [arguments.inspect, "-c", INSPECT], arguments.cases[0])] if arguments.inspect else []
    for name, command, cases in runs:
        print("{}, {:,} cases: {:.1f} s, {} MB".format(name, cases, *timed(command, cases, url)), flush=True)


if __name__ == "__main__":
    main()
