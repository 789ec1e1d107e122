"""Times the whole command `cogloom runs stats` on a store of many runs, for each --by.

    python benchmarks/stats_speed.py [--runs 100000]

Four runs are really recorded, and their rows and events are copied, with new ids, users, days, versions and tags.
Of the copies 3% have an error, 1% a limit and 1% a failed tool. Every run has a judge's score, a fifth have feedback,
and 2% have a complaint, of which nearly all differ. It uses the default embedder.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml
from sqlalchemy import insert, select

import cogloom
from cogloom import ScriptedModel
from cogloom.stores import tables
from cogloom.stores.connect import open_database

SHARES = {"good": 0.93, "error": 0.03, "limit": 0.01, "tool": 0.01, "complaint": 0.02}
OPENINGS = ["", "Hmm.", "Sorry, but", "Honestly,", "Again:", "Ugh,", "Hello,", "FYI", "Well,", "Not good."]
CLOSINGS = ["", "Thanks.", "Fix it.", "Annoying.", "Sigh.", "Come on.", "Disappointed.", "Regards, Sam", "Help."]


def record_samples():
    """Returns the id of a real run of each kind."""

    def look_up(number: int) -> str:
        """Looks an order up."""
        if number:
            raise cogloom.ToolError(f"Order {number} is locked.")
        return "It has shipped."

    def run(replies, **limits):
        nodes = {"execute": {"use": "execute", "next": "respond"}, "respond": {"use": "respond", "next": "end"}}
        tools = {"look_up": {"use": look_up, "read_only": True}}
        graph = cogloom.Graph(name="desk", tools=tools, start="execute", nodes=nodes, limits=limits)
        return graph.run("Where is my order?", model=ScriptedModel(text=replies)).run_id

    works = [ScriptedModel.call("look_up", number=0), "It has shipped."]
    good = run(works)
    return {
        "good": good,
        "complaint": good,
        "error": run([works[0], cogloom.ModelError("The server is overloaded.")]),
        "limit": run(works, model_calls=1),
        "tool": run([ScriptedModel.call("look_up", number=7), "I could not find it."]),
    }


def fill_store(count):
    samples = record_samples()
    wordings = yaml.safe_load((Path(__file__).parent / "failures" / "tuning.yaml").read_text())
    complaints = [text for section in ("comments", "spare") for kind in wordings[section].values() for text in kind]
    chance = random.Random(0)
    with open_database().writing() as connection:
        runs = {row.run_id: row._asdict() for row in connection.execute(select(tables.runs))}
        events = [row._asdict() for row in connection.execute(select(tables.events))]
        texts = [row._asdict() for row in connection.execute(select(tables.texts))]
        users = [f"user{number}" for number in range(5000)]
        connection.execute(insert(tables.texts), [text | {"owner": user} for user in users for text in texts])
        for first in range(0, count, 1000):
            rows = {table: [] for table in (tables.runs, tables.events, tables.run_tags, tables.scores)}
            for number in range(first, min(first + 1000, count)):
                [kind] = chance.choices(list(SHARES), list(SHARES.values()))
                own = {"run_id": f"{chance.getrandbits(48):012x}", "owner": chance.choice(users)}
                varied = {
                    "started": time.time() - 30 * 86400 * (1 - number / count),
                    "graph_version": f"version{10 * number // count}",
                    "cost": chance.uniform(0.001, 0.01),
                    "seconds": chance.lognormvariate(1, 0.5),
                }
                rows[tables.runs].append(runs[samples[kind]] | own | varied)
                rows[tables.events] += [event | own for event in events if event["run_id"] == samples[kind]]
                rows[tables.run_tags].append(own | {"key": "plan", "value": chance.choice(["free", "pro", "team"])})
                score = own | {"score": 1, "passed": True, "reason": "", "stamp": "", "time": 0}
                judged = {"name": "helpful", "source": "evaluator", "score": chance.uniform(0.5, 1)}
                rows[tables.scores].append(score | judged | {"reason": "The reply answers the question."})
                feedback = score | {"name": "feedback", "source": "feedback"}
                if kind in ("complaint", "tool"):
                    complaint = chance.choice(complaints).format(item="lamp", city="Oslo", n=number)
                    comment = f"{chance.choice(OPENINGS)} {complaint} {chance.choice(CLOSINGS)}"
                    rows[tables.scores].append(feedback | {"score": 0, "passed": False, "reason": comment})
                elif chance.random() < 0.175:
                    rows[tables.scores].append(feedback)
            for table, new in rows.items():
                connection.execute(insert(table), new)


def time_command(*arguments):
    """Returns the seconds that the command took by the clock, and on the processors."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "cogloom", "runs", "stats", *arguments], check=True, capture_output=True)
    elapsed = time.perf_counter() - began
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return elapsed, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    fill_store(parser.parse_args().runs)
    elapsed, processor = time_command("--by", "failure")
    print(f"--by failure, the first time: {elapsed:.2f} s, CPU {processor:.2f} s")
    for by in (None, "day", "version", "tag:plan", "failure"):
        arguments = ["--by", by] if by else []
        elapsed, processor = map(statistics.median, zip(*(time_command(*arguments) for _ in range(5)), strict=True))
        print(f"{' '.join(arguments) or 'no --by'}: {elapsed:.2f} s, CPU {processor:.2f} s")
    print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["COGLOOM_HOME"] = home
        os.environ.pop("COGLOOM_DATABASE", None)
        main()
