"""Does a thread keep what later tool calls need? python benchmarks/tool_history.py tool-conversations.json

Each conversation is replayed through `respond`, a turn a run, with its recorded replies and results. An identifier is
as in compaction.py. The conversations are from tau-bench (Sierra, 2024).
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from cogloom import Graph, ScriptedModel
from compaction import cuts_of


def replay(messages, thread):
    """For each identifier that a call uses, whether the request for that call held it."""
    needs = {len(before): identifiers for before, identifiers, _ in cuts_of([messages], 0)}
    found, at = [], 0

    def reply(request):
        nonlocal at
        at = next((n for n in range(at + 1, len(messages)) if messages[n]["role"] == "assistant"), None) or at
        if not (calls := messages[at].get("tool_calls")):
            return messages[at]["content"] or "Goodbye."
        found.extend(identifier in json.dumps(request["messages"]) for identifier in needs.pop(at, ()))
        return ScriptedModel.call(calls[0]["function"]["name"], **json.loads(calls[0]["function"]["arguments"]))

    def tool(**arguments):
        return messages[at + 1]["content"]

    tools = {call["function"]["name"]: tool for message in messages for call in message.get("tool_calls") or ()}
    respond = {"use": "respond", "with": {"rounds": 30}, "next": "end"}
    graph, model = Graph(start="respond", nodes={"respond": respond}, tools=tools), ScriptedModel(text=reply)
    for number, message in enumerate(messages[:-1]):
        if message["role"] == "user":
            at = number
            graph.run(message["content"], model=model, thread=thread)
    return found + [False for identifiers in needs.values() for _ in identifiers]  # Calls that it never got to.


if __name__ == "__main__":
    conversations = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as os.environ["COGLOOM_HOME"]:
        found = [each for number, messages in enumerate(conversations) for each in replay(messages, str(number))]
    print(f"{sum(found)} of {len(found)} identifiers ({sum(found) / len(found):.1%}) were in the request.")
