"""Plants five kinds of failure among 2,000 recorded runs, and measures how `runs stats --by failure` groups them.

    python benchmarks/failures [held_out_travel | held_out_bank | tuning] [--seeds N]

The runs are real, on a scripted model. One kind is a failed tool. The other four show only in a comment or a judge's
reason: their runs take the same path as the good ones. Each seed plants the complaints anew.
It uses the default embedder. The grouping was tuned on the set `tuning`, and no setting was chosen on the other two.
"""

import argparse
import os
import random
import tempfile
from collections import Counter
from pathlib import Path

import yaml

import cogloom
from cogloom import ScriptedModel
from cogloom.stores.connect import open_database
from cogloom.stores.scores import Score, Scores

RUNS = 2000
TOOL_FAILURES = 45
ITEMS = ["kettle", "lamp", "jacket", "desk"]
CITIES = ["Leeds", "Oslo", "Lyon", "Rome", "Porto", "Graz"]


def fill(wording, chance):
    values = {"item": chance.choice(ITEMS), "city": chance.choice(CITIES), "n": chance.randint(2, 900)}
    return wording.format(**values, hex=f"{chance.getrandbits(48):012x}")


def record_runs(wordings):
    """Returns the ids of the runs whose tool worked, and of those whose tool failed."""
    [(tool, errors)] = wordings["tool_errors"].items()
    chance = random.Random(0)
    broken = set(chance.sample(range(RUNS), TOOL_FAILURES))

    def look_up(number: int) -> str:
        """Looks a customer's order up."""
        if number in broken:
            raise cogloom.ToolError(fill(chance.choice(errors), chance))
        return "It is confirmed."

    graph = cogloom.Graph(
        name="desk",
        tools={tool: {"use": look_up, "read_only": True}},
        start="execute",
        nodes={"execute": {"use": "execute", "next": "respond"}, "respond": {"use": "respond", "next": "end"}},
    )
    run_ids = []
    for number in range(RUNS):
        model = ScriptedModel(text=[ScriptedModel.call(tool, number=number), "Here is what I found."])
        run = graph.run(f"Help me with number {number}.", model=model, user=f"user{number % 700}")
        assert run.status == "completed", run.reason
        run_ids.append(run.run_id)
    return [run_ids[at] for at in range(RUNS) if at not in broken], [run_ids[at] for at in sorted(broken)]


def plant_scores(wordings, working, broken, chance):
    """Returns the scores to save, and the true kind of each failing run."""
    free = chance.sample(working, len(working))
    scores = [Score(run_id, "feedback", 0, False, source="feedback") for run_id in broken]
    kinds = dict.fromkeys(broken, "failed_tool")
    for section, name, source in [("comments", "feedback", "feedback"), ("reasons", "grounded", "evaluator")]:
        for kind, texts in wordings[section].items():
            for _ in range(chance.randint(30, 60)):
                scores.append(Score(free.pop(), name, 0, False, fill(chance.choice(texts), chance), source))
                kinds[scores[-1].run_id] = kind
    for text in wordings["strays"]:
        scores.append(Score(free.pop(), "feedback", 0, False, fill(text, chance), "feedback"))
        kinds[scores[-1].run_id] = "stray"
    scores += [Score(run_id, "feedback", 1, True, "Thanks!", "feedback") for run_id in free[:300]]
    return scores, kinds


def judge_groups(groups, kinds):
    """Returns the kind, purity and recall of each of the five largest groups."""
    planted = Counter(kinds.values())
    rows = []
    for group in groups[:5]:
        [(kind, count)] = Counter(kinds[run_id] for run_id in group.run_ids).most_common(1)
        rows.append((kind, count / group.runs, count / planted[kind]))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "wordings", nargs="?", default="held_out_travel", choices=["held_out_travel", "held_out_bank", "tuning"]
    )
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    wordings = yaml.safe_load(Path(__file__).with_name(f"{arguments.wordings}.yaml").read_text())
    working, broken = record_runs(wordings)
    store = Scores(open_database())
    met = 0
    by_kind = {}
    for seed in range(arguments.seeds):
        scores, kinds = plant_scores(wordings, working, broken, random.Random(seed))
        for score in scores:
            store.save(score)
        stats = cogloom.run_stats("failure")
        assert not stats.warnings, stats.warnings
        rows = judge_groups(stats.groups, kinds)
        has_all_kinds = len({kind for kind, _, _ in rows} - {"stray"}) == 5
        met += has_all_kinds and all(purity >= 0.9 for _, purity, _ in rows)
        if seed == 0:
            print(stats, end="\n\n")
        print(f"seed {seed}:", "; ".join(f"{kind} {purity:.2f} {recall:.2f}" for kind, purity, recall in rows))
        for kind, figures in {kind: figures for kind, *figures in reversed(rows)}.items():
            by_kind.setdefault(kind, []).append(figures)
        for score in scores:
            store.remove(score.run_id, score.name)
    print(f"\nThe five largest groups were the five kinds, each 90% pure, for {met} of {arguments.seeds} seeds.")
    for kind, figures in by_kind.items():
        purities, recalls = zip(*figures, strict=True)
        print(
            f"{kind}: among the five {len(figures)} times; purity {sum(purities) / len(figures):.2f} "
            f"(lowest {min(purities):.2f}); recall {sum(recalls) / len(figures):.2f} (lowest {min(recalls):.2f})"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["COGLOOM_HOME"] = home
        os.environ.pop("COGLOOM_DATABASE", None)
        main()
