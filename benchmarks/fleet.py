"""The server and the workers, at their default settings: python benchmarks/fleet.py [load] [faults] [scaling] [latency]

It starts a Postgres, a Chroma server and a Temporal of its own. The model is a scripted endpoint.
"""

import asyncio
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil

from cogloom.server.stack import Stack
from slow_endpoint import serve

COMMAND = [sys.executable, "-m", "cogloom"]
GRAPH = """
tools:
  ship: {use: "tools.py:ship"}
start: think
nodes:
  think:  {use: prompt, with: {prompt: "Think about {{ input }}"}, next: act}
  act:    {use: call, with: {tool: ship, arguments: {item: "{{ input }}"}}, next: answer}
  answer: {use: prompt, with: {prompt: "Answer {{ input }}"}, next: end}
"""
TOOLS = """
def ship(item: str) -> str:
    "A side effect that is not idempotent."
    with open("effects.txt", "a") as file:
        file.write(item + "\\n")
    return "shipped"
"""


def environment(wait, settings=None):
    return os.environ | {"OPENAI_BASE_URL": serve(wait), "COGLOOM_MODEL": "openai:m", **(settings or {})}


@contextmanager
def started(variables, *arguments):
    with subprocess.Popen(
        [*COMMAND, *arguments, "graph.yaml", "--json"], env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            process.said = json.loads(process.stdout.readline())
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()


def effects():
    return Path("effects.txt").read_text().split()


def suite(cases):
    Path("effects.txt").write_text("")
    rows = [{"id": n, "input": f"item{n}", "ground_truth": "42" if n % 5 else "43"} for n in range(cases)]
    Path("suite.json").write_text(json.dumps({"graph": "graph.yaml", "scenarios": rows, "evaluators": ["contains"]}))
    return [*COMMAND, "eval", "suite.json", "--json"]


def load(stack):
    """200 runs at once on one server with the embedded stores, each followed by a stream."""

    async def one(client, number):
        run_id = (await client.post("/v1/runs", json={"input": f"item{number}"})).raise_for_status().json()["run_id"]
        return json.loads((await client.get(f"/v1/runs/{run_id}/events")).text.strip().rpartition("data: ")[2])[
            "status"
        ]

    async def all_of_them(url):
        async with httpx.AsyncClient(base_url=url, timeout=300, limits=httpx.Limits(max_connections=None)) as client:
            runs, most = asyncio.gather(*(one(client, number) for number in range(200))), 0
            while not runs.done():
                most = max(most, (await client.get("/health")).json()["runs"])
                await asyncio.sleep(0.5)
            return Counter(runs.result()), most

    Path("effects.txt").write_text("")
    with started(environment(5), "serve", "--port", "0") as server:
        begun = time.perf_counter()
        statuses, most = asyncio.run(all_of_them(server.said["url"]))
        peak = int(Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024
    seconds = time.perf_counter() - begun
    print(f"load: {dict(statuses)}, {most} at once, {len(effects())} effects, {seconds:.1f} s, {peak} MB at most")


def faults(stack):
    """500 cases on three workers. One is killed, one is frozen for 15 s, and Postgres is restarted."""
    local = json.loads(
        subprocess.run([*suite(500), "--concurrency", "96"], env=environment(1), capture_output=True).stdout
    )
    variables = environment(1, stack.settings)

    def after(count):
        while len(effects()) < count:
            time.sleep(0.01)

    with ExitStack() as processes:
        workers = [processes.enter_context(started(variables, "worker")) for _ in range(3)]
        running = subprocess.Popen(suite(500), env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        after(100)
        workers[0].kill()
        after(200)
        workers[1].send_signal(signal.SIGSTOP)
        frozen = time.monotonic()
        after(300)
        stack.stop("postgres")
        stack.start("postgres")
        time.sleep(max(frozen + 15 - time.monotonic(), 0))
        workers[1].send_signal(signal.SIGCONT)
        spread = json.loads(running.communicate()[0])
    cases, counts = spread["scenarios"], Counter(effects())
    scores = [[case["results"][0]["score"] for case in each["scenarios"]] for each in (local, spread)]
    print(
        f"faults: {spread['scores']} against {local['scores']} locally; {len({case['id'] for case in cases})} distinct "
        f"of {len(cases)} cases, {sum(a == b for a, b in zip(*scores, strict=True))} with the same score; "
        f"{len(counts)} effects, {sum(n > 1 for n in counts.values())} repeated; "
        f"errors: {[case['error'] for case in cases if case['error']]}"
    )


def cpu_by_kind():
    """Seconds so far, with those of children that have ended."""
    spent = Counter()
    for process in psutil.Process().children(recursive=True):
        words = " ".join(process.cmdline())
        kind = next((each for each in ("postgres", "start-dev", "cogloom worker") if each in words), "other")
        spent[kind] += sum(process.cpu_times()[:4])
    return spent


def scaling(stack):
    """Each case has two model calls of 2 s. The rate leaves out the first round, which has the start-up."""
    variables = environment(2, stack.settings)
    for count in (1, 2, 3):
        with ExitStack() as processes:
            for _ in range(count):
                processes.enter_context(started(variables, "worker"))
            cases, before, marks = 192 * count, cpu_by_kind(), []
            running = subprocess.Popen(
                suite(cases), env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            for reached in (32 * count, cases):
                while len(effects()) < reached:
                    time.sleep(0.01)
                marks.append(time.perf_counter())
            assert running.wait() == 0
            spent = cpu_by_kind() - before
        each = ", ".join(
            f"{kind} {spent[kind] / cases * 1000:.0f}" for kind in ("cogloom worker", "postgres", "start-dev")
        )
        rate = (cases - 32 * count) / (marks[1] - marks[0])
        print(f"scaling: {count} workers, {rate:.1f} cases a second; ms of CPU a case: {each}")


def latency(stack):
    """One run at a time, from the request to its answer, against an endpoint that answers at once."""
    shared = {name: value for name, value in stack.settings.items() if name != "COGLOOM_TEMPORAL"}
    for label, settings in (("embedded", {}), ("Postgres", shared), ("Postgres and Temporal", stack.settings)):
        with ExitStack() as processes:
            variables = environment(0, settings)
            url = processes.enter_context(started(variables, "serve", "--port", "0")).said["url"]
            if "COGLOOM_TEMPORAL" in settings:
                processes.enter_context(started(variables, "worker"))
            client, times = processes.enter_context(httpx.Client(base_url=url, timeout=60)), []
            for number in range(55):
                begun = time.perf_counter()
                assert client.post("/v1/runs?wait=60", json={"input": f"i{number}"}).json()["status"] == "completed"
                times.append((time.perf_counter() - begun) * 1000)
        median, p95 = statistics.median(times[5:]), statistics.quantiles(times[5:], n=20)[-1]
        print(f"latency: {label}, median {median:.0f} ms, 95th percentile {p95:.0f} ms")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (load, faults, scaling, latency)}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as data, Stack(Path(data)) as servers:
        os.chdir(folder)
        Path("graph.yaml").write_text(GRAPH)
        Path("tools.py").write_text(TOOLS)
        for name in sys.argv[1:] or parts:
            parts[name](servers)
            sys.stdout.flush()
