"""Answer F1, calls and tokens of `research` beside one search and one answer, on multi-hop questions.

    python evals/answers.py hotpotqa.json --questions 0:20

The file is HotpotQA or MuSiQue as published. All of its paragraphs are pooled into one folder. Each result
is appended to --results as it comes, and a second call carries on from there.
"""

import argparse
import json
import os
import random
import re
import string
import tempfile
from collections import Counter
from pathlib import Path
from statistics import mean

import cogloom

ROOT = Path(__file__).resolve().parent.parent
GRAPHS = {"one search": ROOT / "evals/one_search.yaml", "research": ROOT / "graphs/research.yaml"}


def write_corpus(questions: list[dict], folder: Path) -> None:
    by_title: dict[str, dict[str, None]] = {}
    for question in questions:
        paragraphs = [(title, "".join(sentences)) for title, sentences in question.get("context", [])]
        paragraphs += [(each["title"], each["paragraph_text"]) for each in question.get("paragraphs", [])]
        for title, text in paragraphs:
            by_title.setdefault(re.sub(r'[\\/:*?"<>|]', " ", title).strip(". "), {})[text] = None
    for title, texts in by_title.items():
        (folder / f"{title}.txt").write_text("\n\n".join(texts), encoding="utf-8")


def words(text: str) -> list[str]:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return [word for word in bare.split() if word not in ("a", "an", "the")]


def f1(answer: str, truth: str) -> float:
    """HotpotQA's answer F1, in which yes and no earn nothing unless they match exactly."""
    said, wanted = words(answer), words(truth)
    if said != wanted and any(side in (["yes"], ["no"]) for side in (said, wanted)):
        return 0.0
    shared = sum((Counter(said) & Counter(wanted)).values())
    return 2 * shared / (len(said) + len(wanted)) if shared else 0.0


def interval(values: list[float]) -> str:
    """A 95% bootstrap interval of the mean."""
    draw = random.Random(0)
    means = sorted(mean(draw.choices(values, k=len(values))) for _ in range(2000))
    return f"{mean(values):.2f} ({means[50]:.2f} to {means[1949]:.2f})"


def measure(graph: cogloom.Graph, question: dict, model: str | None) -> dict:
    run = graph.run(question["question"].strip(), model=model, unattended=True)
    truths = [question["answer"], *question.get("answer_aliases", [])]
    return {
        "run_id": run.run_id,
        "status": run.status,
        "answer": run.answer,
        "truth": question["answer"],
        "f1": max(f1(run.answer or "", truth) for truth in truths),
        **run.usage.model_dump(),
    }


def report(rows: dict[str, list[dict]]) -> None:
    print("| Agent | Answer F1 (95% interval) | Calls | Tokens | From cache | Seconds | Statuses |")
    print("|---|---|---|---|---|---|---|")
    for name, results in rows.items():
        calls, tokens, seconds = (mean(r[key] for r in results) for key in ("model_calls", "tokens", "seconds"))
        counts = [r["cached_tokens"] for r in results]
        cached = "unknown" if None in counts else f"{sum(counts) / sum(r['input_tokens'] for r in results):.0%}"
        statuses = ", ".join(f"{n} {status}" for status, n in Counter(r["status"] for r in results).items())
        score = interval([r["f1"] for r in results])
        print(f"| {name} | {score} | {calls:.1f} | {tokens:,.0f} | {cached} | {seconds:.0f} | {statuses} |")
    gains = [ours["f1"] - theirs["f1"] for theirs, ours in zip(*rows.values(), strict=True)]
    print(f"\nPaired gain over {len(gains)} questions: {interval(gains)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--questions", default="0:20", help="FIRST:STOP, as in a slice")
    parser.add_argument("--model", help="by default the embedded one")
    parser.add_argument("--results", type=Path, default=Path(".cogloom/answers.jsonl"))
    arguments = parser.parse_args()
    questions = json.loads(arguments.data.read_text(encoding="utf-8"))
    first, stop = map(int, arguments.questions.split(":"))
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    arguments.results.touch()
    saved = [json.loads(line) for line in arguments.results.read_text(encoding="utf-8").splitlines()]
    done = {(row["agent"], row["model"], row["question"]): row for row in saved}
    rows: dict[str, list[dict]] = {name: [] for name in GRAPHS}
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(questions, Path(folder))
        os.environ["DOCS"] = folder
        for name, path in GRAPHS.items():
            graph = cogloom.load(path)
            for question in questions[first:stop]:
                key = {"agent": name, "model": arguments.model, "question": question["question"]}
                if not (row := done.get(tuple(key.values()))):
                    row = key | measure(graph, question, arguments.model)
                    with arguments.results.open("a", encoding="utf-8") as file:
                        print(json.dumps(row), file=file)
                    print(f"{name}: {row['f1']:.2f} {row['answer']!r} for {row['truth']!r}", flush=True)
                rows[name].append(row)
    report(rows)


if __name__ == "__main__":
    main()
