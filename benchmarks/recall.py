"""Evidence recall on LoCoMo, with no language model: python benchmarks/recall.py locomo.json

Each turn is stored as a message. A question of categories 1 to 4, all of whose evidence turns exist, scores the
share of them that is among the first k hits. LoCoMo is by Maharana and others (2024), whose annotators marked
the evidence.
"""

import argparse
import json
import re
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from statistics import mean

from cogloom import Memory


def turns_of(conversation, bare):
    for name, turns in conversation.items():
        if re.fullmatch(r"session_\d+", name):
            time = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in turns:
                said = {"id": turn["dia_id"], "kind": "message", "text": turn["text"], "speaker": turn["speaker"]}
                yield said if bare else said | {"thread": name, "time": time}


def questions_of(sample, ids):
    return [
        asked
        for asked in sample["qa"]
        if asked["category"] in (1, 2, 3, 4) and asked["evidence"] and set(asked["evidence"]) <= ids
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("-k", type=int, default=10)
    parser.add_argument("--bare", action="store_true", help="Store no thread and no time.")
    arguments = parser.parse_args()
    shares = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Memory.open(folder) as memory:
        for number, sample in enumerate(json.loads(arguments.file.read_text(encoding="utf-8")), 1):
            user = f"conversation {number}"
            ids = set(memory.add(turns_of(sample["conversation"], arguments.bare), user=user))
            for asked in questions_of(sample, ids):
                found = {hit.id for hit in memory.search(asked["question"], user=user, k=arguments.k)}
                for group in ("all", user, f"category {asked['category']}"):
                    shares[group].append(len(found & set(asked["evidence"])) / len(set(asked["evidence"])))
    for group, values in sorted(shares.items()):
        print(f"{group:16} {len(values):4} questions  recall@{arguments.k} {mean(values):.3f}")


if __name__ == "__main__":
    main()
