"""Compaction of recorded tool conversations: python benchmarks/compaction.py tool-conversations.json

Each conversation is cut before each tool call where it exceeds the budget, and compacted from those messages alone.
An identifier is an argument value of that call, with a digit in it or in capitals, that an earlier message had.
The conversations are from tau-bench (Sierra, 2024).
"""

import argparse
import json
import random
import re
import time
from pathlib import Path

from cogloom import compact
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import flatten_units, units_of


def leaves(data):
    if isinstance(data, dict | list):
        return [leaf for item in (data.values() if isinstance(data, dict) else data) for leaf in leaves(item)]
    return [data] if isinstance(data, str) else []


def cuts_of(conversations, budget):
    """Each is the messages so far, the identifiers that the call uses, and all of its short earlier values."""
    for messages in conversations:
        for at, message in enumerate(messages):
            if message.get("tool_calls") and total(messages[:at]) > budget:
                earlier = text_of(messages[1:at])
                given = leaves([json.loads(call["function"]["arguments"]) for call in message["tool_calls"]])
                values = {value for value in given if 3 <= len(value) <= 40 and value in earlier}
                yield (
                    messages[:at],
                    {v for v in values if " " not in v and (re.search(r"\d", v) or v.isupper())},
                    values,
                )


def text_of(messages):
    return "\n".join(f"{message.get('content')} {message.get('tool_calls', '')}" for message in messages)


def checked(messages, budget):
    made = compact(messages, budget=budget)
    assert made.compacted_tokens <= budget
    return made.messages


def last_messages(messages, budget):
    units = units_of(messages[1:])
    while units and total([messages[0], *flatten_units(units)]) > budget:
        units.pop(0)
    return [messages[0], *flatten_units(units)]


def summarisation_middleware(messages, budget):
    """LangChain's, on the embedded model, keeping as many last messages as leave its summary 500 tokens."""
    from langchain.agents.middleware import SummarizationMiddleware
    from langchain_core.messages import RemoveMessage, convert_to_messages, convert_to_openai_messages
    from langchain_openai import ChatOpenAI

    from cogloom.models.local.server import _serve
    from cogloom.models.spec import EMBEDDED, LOCAL_WINDOW

    server = _serve(EMBEDDED.partition(":")[2], LOCAL_WINDOW)
    address = f"{server.llama.listening_address}/v1"
    model = ChatOpenAI(model="embedded", base_url=address, api_key=server.key, temperature=0, max_tokens=500)
    keep = max(len(last_messages(messages, budget - 500)) - 1, 1)
    middleware = SummarizationMiddleware(model, trigger=("messages", 2), keep=("messages", keep))
    update = middleware.before_model({"messages": convert_to_messages(messages[1:])}, None)
    if update is None:
        return messages
    kept = [message for message in update["messages"] if not isinstance(message, RemoveMessage)]
    return [messages[0], *convert_to_openai_messages(kept)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--budget", type=int, default=3000)
    parser.add_argument("--langchain", type=int, metavar="CUTS", help="Compare with LangChain on this many cuts.")
    arguments = parser.parse_args()
    cuts = list(cuts_of(json.loads(arguments.file.read_text(encoding="utf-8")), arguments.budget))
    ways = [checked, last_messages]
    if arguments.langchain:
        cuts = random.Random(0).sample([cut for cut in cuts if cut[1]], arguments.langchain)
        ways.append(summarisation_middleware)
    for way in ways:
        started = time.perf_counter()
        results = [way(messages, arguments.budget) for messages, _, _ in cuts]
        seconds = (time.perf_counter() - started) / len(cuts)
        shares = []
        for column in (1, 2):
            found = [value in text_of(new) for cut, new in zip(cuts, results, strict=True) for value in cut[column]]
            shares.append(f"{sum(found)} of {len(found)} ({sum(found) / len(found):.1%})")
        over = sum(total(new) > arguments.budget for new in results)
        costs = f"{over} of {len(cuts)} over the budget; {seconds:.3f} s a cut"
        print(f"{way.__name__}: identifiers {shares[0]}, all values {shares[1]}; {costs}", flush=True)


if __name__ == "__main__":
    main()
