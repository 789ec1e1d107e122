"""Answer F1 of `research` beside its baselines, on multi-hop questions and the embedded model.

The file is HotpotQA or MuSiQue as published. Each reply of the model is recorded as it comes, so a second call
replays what the first got through and carries on from there.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from figures import interval
from questions import score, write_corpus
from recorded import RecordedModel

from agents import agents
from cogloom.models.spec import EMBEDDED

WRONG_BELOW = 0.5
PAIRS = [("research", "one search"), ("research", "create_agent")]
PAIRS += [("research, with faults", "no evaluate, with faults")]


def measure(name, agent, question, model):
    model.calls = []
    answer, is_doubted = agent(question["question"].strip(), model)
    f1 = score(answer, question)
    print(f"{name}: {f1:.2f} {answer[:80]!r}{' (doubted)' * is_doubted} for {question['answer']!r}", file=sys.stderr)
    return {"f1": f1, "is_doubted": is_doubted, "calls": model.calls}


def report(results):
    print("| Agent | Answer F1 | Wrong | Wrong, unmarked | Right, marked | Calls | Tokens | From the cache | Seconds |")
    print("|---" * 9 + "|")
    for name, rows in results.items():
        calls = [call for row in rows for call in row["calls"]]
        total = {key: sum(call[key] for call in calls) for key in ("input", "output", "cached", "seconds")}
        wrong = [row["is_doubted"] for row in rows if row["f1"] < WRONG_BELOW]
        cells = [name, interval([row["f1"] for row in rows]), len(wrong), wrong.count(False)]
        cells += [sum(row["is_doubted"] for row in rows) - sum(wrong), f"{len(calls) / len(rows):.1f}"]
        cells += [f"{(total['input'] + total['output']) / len(rows):,.0f}", f"{total['cached'] / total['input']:.0%}"]
        print("|", " | ".join(map(str, cells)), f"| {total['seconds'] / len(rows):.0f} |")
    for ours, theirs in PAIRS:
        if ours in results and theirs in results:
            gains = [one["f1"] - other["f1"] for one, other in zip(results[ours], results[theirs], strict=True)]
            print(f"\nPaired gain of {ours} over {theirs}: {interval(gains)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", default="20:50", help="FIRST:STOP, as in a slice. Tune on 0:20.")
    parser.add_argument("--agent", action="append", help="Only this one. May be repeated.")
    parser.add_argument("--model", default=EMBEDDED, help="local:REPO or local:FILE.gguf")
    parser.add_argument("--recording", type=Path, default=Path(".cogloom/answers.jsonl"))
    arguments = parser.parse_args()
    questions = json.loads(arguments.data.read_text(encoding="utf-8"))
    chosen = questions[slice(*map(int, arguments.questions.split(":")))]
    model = RecordedModel(arguments.model, arguments.recording)
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(questions, Path(folder))
        known = agents(Path(folder), [each["question"].strip() for each in questions])
        if unknown := set(arguments.agent or ()) - known.keys():
            parser.error(f"there is no agent {unknown.pop()!r}. Choose from {', '.join(map(repr, known))}.")
        names = arguments.agent or known
        report({name: [measure(name, known[name], question, model) for question in chosen] for name in names})


if __name__ == "__main__":
    main()
