"""How well `evaluate` tells right findings from wrong ones, and whether its confidence means anything.

The file is HaluEval's QA set as JSON lines, or MuSiQue. In MuSiQue each hop is an item, and its wrong answer is another
name from the same paragraph. Each reply of the model is recorded as it comes, so a second call carries on.
"""

import argparse
import json
import random
import re
from pathlib import Path
from statistics import mean

from figures import interval
from recorded import RecordedModel

import cogloom
from cogloom.core.tool_result import ToolResult
from cogloom.loop import Step
from cogloom.loop.evidence import finding_of
from cogloom.models.spec import EMBEDDED

NAME = re.compile(r"(?<![.!?] )(?<!^)\b[A-Z][\w'-]+(?: [A-Z][\w'-]+)*")


def items_in(path, part):
    """Each is a question, its passage, the right answer and a wrong one."""
    if path.suffix == ".jsonl":
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()][part]
        return [(row["question"], row["knowledge"], row["right_answer"], row["hallucinated_answer"]) for row in rows]
    items = {}
    for question in json.loads(path.read_text(encoding="utf-8"))[part]:
        hops = question["question_decomposition"]
        for hop in hops:
            asked = re.sub(r"#(\d)", lambda found, hops=hops: hops[int(found[1]) - 1]["answer"], hop["question"])
            asked = re.sub(r"(.*) >> (.*)", r"What is the \2 of \1?", asked)
            paragraph = question["paragraphs"][hop["paragraph_support_idx"]]
            taken = set(re.findall(r"\w+", f"{asked} {hop['answer']}".lower()))
            names = [n for n in NAME.findall(paragraph["paragraph_text"]) if not taken & set(n.lower().split())]
            if names and hop["answer"][0].isupper():
                passage = f"{paragraph['title']}: {paragraph['paragraph_text']}"
                items[asked] = (asked, passage, hop["answer"], random.Random(asked).choice(names))
    return list(items.values())


def judged(question, passage, answer, model):
    """Whether the finding was flagged, and the confidence after it."""
    found = ToolResult("search", {"query": question}, [{"source": "passage", "text": passage}])
    given = {
        "plan": [{"id": "1", "goal": question}],
        "findings": [finding_of(Step(id="1", goal=question), answer, [found])],
    }
    routes = dict.fromkeys(["continue", "replan", "escalate", "terminate"], "end")
    graph = cogloom.Graph(start="evaluate", nodes={"evaluate": {"use": "evaluate", "routes": routes}})
    (verdict,) = graph.run(
        {"input": question, **given}, model={"use": model, "context_window": model.context_window}
    ).verdicts
    return bool(verdict.unsupported), verdict.confidence


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--items", default="15:", help="FIRST:STOP of the file's questions, as in a slice.")
    parser.add_argument("--model", default=EMBEDDED, help="local:REPO or local:FILE.gguf")
    parser.add_argument("--recording", type=Path, default=Path(".cogloom/findings.jsonl"))
    arguments = parser.parse_args()
    model = RecordedModel(arguments.model, arguments.recording)
    items = items_in(arguments.data, slice(*(int(end) if end else None for end in arguments.items.split(":"))))
    pairs = [[judged(question, passage, each, model) for each in answers] for question, passage, *answers in items]
    print(f"{len(pairs)} pairs")
    print("Wrong caught:", interval([wrong[0] for _, wrong in pairs]))
    print("Right flagged:", interval([right[0] for right, _ in pairs]))
    print("Brier score:", interval([mean([(1 - right[1]) ** 2, wrong[1] ** 2]) for right, wrong in pairs]))


if __name__ == "__main__":
    main()
