"""What do verdicts cost? python benchmarks/loop_cost.py tool-conversations.json

Each conversation is replayed through the standard agent and through a plain `respond`, a turn a run. A scripted model
gives the recorded replies, and lets every action through. Sizes are characters of a request's tools, schema and
messages, in that order. The conversations are from tau-bench (Sierra, 2024).
"""

import json
import os
import sys
import tempfile
from bisect import bisect
from collections import Counter
from pathlib import Path

from cogloom import Graph, ScriptedModel
from cogloom.bench.benchmark import read_bench_file
from cogloom.spec.validation import copy_containers

WRITES = ("book_", "cancel_", "update_", "send_", "transfer_", "exchange_", "modify_", "return_")
PLAIN = {"start": "respond", "nodes": {"respond": {"use": "respond", "with": {"rounds": 30}, "next": "end"}}}
SOUND = {"progress_assessment": "It is sound.", "consistency_check": True, "confidence_delta": 0, "confidence": 0.9}


def replay(messages, keys, thread, counts):
    """Returns the requests that it took."""
    at, cleared = 0, []

    def reply(request):
        nonlocal at
        following = next((n for n in range(at + 1, len(messages)) if messages[n]["role"] == "assistant"), None)
        if following is None:  # The conversation ended on a call.
            return "Goodbye."
        at = following
        if not (calls := messages[at].get("tool_calls")) or request.get("tool_choice") == "none":
            return messages[at]["content"] or "Goodbye."
        call = ScriptedModel.call(calls[0]["function"]["name"], **json.loads(calls[0]["function"]["arguments"]))
        return call.model_copy(update={"text": messages[at]["content"] or ""})

    def judge(request):
        _, is_an_action, call = request["messages"][-1]["content"].rpartition("is about to make")
        cleared[:] = [call] if is_an_action else []
        return SOUND | {"recommendation": "CONTINUE" if is_an_action else "TERMINATE"}

    def declared(name):
        def tool(**arguments):
            if name.startswith(WRITES):
                counts["writes"] += 1
                counts["judged"] += bool(cleared) and f"{name}({json.dumps(arguments)})" in cleared.pop()
            return messages[at + 1]["content"]

        return {"use": tool, "read_only": not name.startswith(WRITES)}

    graph = Graph(
        **copy_containers(keys), tools={name: declared(name) for name in NAMES}, instructions=messages[0]["content"]
    )
    model = ScriptedModel(text=reply, EvaluationResult=judge)
    for number, message in enumerate(messages[:-1]):
        if message["role"] == "user":
            at = number
            counts[graph.run(message["content"], model=model, thread=thread).status] += 1
    return model.requests


def measure(conversations, keys, name):
    counts, sent = Counter(), []
    for number, messages in enumerate(conversations):
        for request in replay(messages, keys, f"{name} {number}", counts):
            text = json.dumps([request.get("tools"), request.get("response_format"), request["messages"]])
            at = bisect(sent, text)
            neighbours = sent[max(at - 1, 0) : at + 1]
            shared = max((len(os.path.commonprefix([text, each])) for each in neighbours), default=0)  # noqa: RUF071
            sent.insert(at, text)
            counts.update(calls=1, input=len(text), new=len(text) - shared)
    return counts


if __name__ == "__main__":
    conversations = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    calls = [call for messages in conversations for message in messages for call in message.get("tool_calls") or ()]
    NAMES = sorted({call["function"]["name"] for call in calls})
    with tempfile.TemporaryDirectory() as os.environ["COGLOOM_HOME"]:
        loop, plain = (
            measure(conversations, read_bench_file("tasks/loop.yaml"), "loop"),
            measure(conversations, PLAIN, "plain"),
        )
    print(f"{loop['judged']} of {loop['writes']} writes were judged first. The plain loop made {plain['writes']}.")
    print(f"Turns that completed: {loop['completed']} and {plain['completed']}.")
    for key, label in {"calls": "Calls", "input": "Input", "new": "Input that no earlier request began with"}.items():
        print(f"{label}: {loop[key]:,} against {plain[key]:,}, or {loop[key] / plain[key]:.2f} times")
