"""`cogloom tune` on a `classify` graph, beside DSPy's few-shot optimiser with the same model, split and calls.

The file has the columns `input` and `ground_truth`. Replies are saved, so a second call carries on.
"""

import argparse
import csv
import json
from math import ceil
from pathlib import Path
from statistics import mean
from typing import Literal

import dspy
from figures import interval
from recorded import RecordedModel

import cogloom
from cogloom.evals.suites.suite import read_suite
from cogloom.models.spec import EMBEDDED
from cogloom.tuning.split import split
from cogloom.util.concurrency import run_blocking

FIXED_CANDIDATES = 3  # DSPy always tries no examples, labelled ones, and bootstrapped ones in order.


class Constrained(dspy.LM):
    """llama.cpp holds a reply to its schema, as it does for Cogloom. DSPy cannot tell that from the model's name."""

    supports_response_schema = True
    supported_params = frozenset({"response_format", "temperature", "max_tokens"})


def write_suite(folder, data, intents):
    route = {"use": "classify", "with": {"into": "answer"}, "routes": dict.fromkeys(intents, "end")}
    (folder / "graph.json").write_text(json.dumps({"start": "intent", "nodes": {"intent": route}}))
    suite = {"graph": "graph.json", "scenarios": str(data.resolve()), "evaluators": ["exact"]}
    (folder / "suite.json").write_text(json.dumps(suite))
    return folder / "suite.json"


def with_dspy(parts, intents, model, calls, folder):
    """Which held-out messages it gets right before and after, and the calls of its search."""
    run_blocking(model.prepare())
    dspy.configure_cache(disk_cache_dir=str(folder / "dspy"))
    server = {"api_base": model.url, "api_key": model.key, "timeout": 3600}
    # DSPy would choose the Responses API, in which llama.cpp refuses its examples.
    lm = Constrained("openai/embedded", model_type="chat", **server, **model.request)
    dspy.configure(lm=lm, adapter=dspy.JSONAdapter())

    class Intent(dspy.Signature):
        """Pick the intent that fits a message best."""

        message: str = dspy.InputField()
        intent: Literal[tuple(intents)] = dspy.OutputField()

    def is_right(example, prediction, trace=None):
        return example.intent == prediction.intent

    training, validation, held_out = (
        [dspy.Example(message=each.input, intent=each.ground_truth).with_inputs("message") for each in part]
        for part in (parts.training, parts.validation, parts.held_out)
    )
    candidates = ceil(calls / len(validation)) - FIXED_CANDIDATES
    search = dspy.BootstrapFewShotWithRandomSearch(is_right, num_candidate_programs=candidates, num_threads=1)
    plain = dspy.Predict(Intent)
    tuned = search.compile(plain, trainset=training, valset=validation)
    searched = len(lm.history)
    after, before = ([is_right(each, one(message=each.message)) for each in held_out] for one in (tuned, plain))
    return before, after, searched


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--budget", type=int, default=720, help="Model calls, with those of the final test.")
    parser.add_argument("--folder", type=Path, default=Path(".cogloom/intents"))
    arguments = parser.parse_args()
    folder, model = arguments.folder, RecordedModel(EMBEDDED, arguments.folder / "replies.jsonl")
    with arguments.data.open(encoding="utf-8", newline="") as file:
        intents = sorted({row["ground_truth"] for row in csv.DictReader(file)})
    suite = write_suite(folder, arguments.data, intents)
    parts = split(read_suite(suite, {}).scenarios)

    if not (result := folder / "tuning.json").exists():
        use = {"use": model, "context_window": model.context_window}
        made = cogloom.tune(suite, folder / "tuned.json", budget=arguments.budget, model=use, concurrency=1)
        result.write_text(made.model_dump_json())
    ours = json.loads(result.read_text())
    calls = ours["usage"]["model_calls"] - 2 * len(parts.held_out)
    gain = "{:.2f} ({:.2f} to {:.2f})".format(ours["change"], *ours["interval"])
    print("| | Before | After | Paired gain | Calls to search |\n" + "|---" * 5 + "|")
    print(f"| Cogloom | {ours['before']:.2f} | {ours['after']:.2f} | {gain} | {calls} |", flush=True)

    before, after, calls = with_dspy(parts, intents, model, calls, folder)
    gain = interval([one - other for one, other in zip(after, before, strict=True)])
    print(f"| DSPy | {mean(before):.2f} | {mean(after):.2f} | {gain} | {calls} |")


if __name__ == "__main__":
    main()
