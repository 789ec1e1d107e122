"""Serves real exchanges with providers from loopback, and counts those that are read as their provider meant them.

The file has one JSON object on each line: `case`, `api` (chat, responses or anthropic), `request`, `status`, and
`reply`, which for a stream is its text. What a reply meant is worked out here, apart from the code that is measured.
"""

import argparse
import asyncio
import json
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path

from cogloom.models.factory import open_model
from cogloom.models.retry import Transient
from cogloom.models.spec import ModelSpec
from cogloom.util.errors import ModelError

QUESTION = {"role": "user", "content": "Go on."}
STATE = ("encrypted_content", "signature", "thought_signature", "reasoning_content", "reasoning", "thinking", "data")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = self.server.row["status"], self.server.row["reply"]
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream(self.server.row) else "application/json")
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    def log_message(self, *_):
        pass


def is_stream(row):
    return isinstance(row["reply"], str) and "data: {" in row["reply"]


def pieces(row):
    if not is_stream(row):
        return [row["reply"] if isinstance(row["reply"], dict) else {}]
    return [json.loads(line[5:]) for line in row["reply"].split("\n") if line.startswith("data: {")]


def meant_by_chat(row):
    text, calls = "", {}
    for piece in pieces(row):
        if piece.get("error") or not (is_stream(row) or piece.get("choices")):
            return "error"
        for choice in piece.get("choices", ()):
            message = choice.get("message") or choice["delta"]
            content = message.get("content") or ""
            text += content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
            for at, call in enumerate(message.get("tool_calls") or ()):
                made = calls.setdefault(call["index"] if "delta" in choice else at, [call["function"].get("name"), ""])
                made[1] += call["function"].get("arguments") or ""
    usage = next((piece["usage"] for piece in reversed(pieces(row)) if piece.get("usage")), {})
    read = usage.get("prompt_tokens", 0)
    return (
        text,
        [(name, json.loads(given or "{}")) for name, given in calls.values()],
        read,
        usage.get("total_tokens", 0) - read,
    )


def meant_by_responses(row):
    whole = pieces(row)[-1].get("response", row["reply"])
    messages = [item for item in whole["output"] if item["type"] == "message"]
    final = [item for item in messages if item.get("phase") == "final_answer"] or messages
    text = "".join(part["text"] for item in final for part in item["content"])
    calls = [(i["name"], json.loads(i["arguments"])) for i in whole["output"] if i["type"] == "function_call"]
    return text, calls, whole["usage"]["input_tokens"], whole["usage"]["output_tokens"]


def meant_by_anthropic(row):
    blocks, usage = ([], {}) if is_stream(row) else (row["reply"]["content"], row["reply"]["usage"])
    for piece in pieces(row) if is_stream(row) else ():
        usage |= piece.get("message", piece).get("usage", {})
        blocks += [piece["content_block"]] if "content_block" in piece else []
        for key in piece.get("delta", {}).keys() & {"text", "partial_json"}:
            blocks[-1][key] = blocks[-1].get(key, "") + piece["delta"][key]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    used = [block for block in blocks if block["type"] == "tool_use"]
    calls = [(b["name"], json.loads(b["partial_json"]) if b.get("partial_json") else b["input"]) for b in used]
    read = sum(usage.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_read_", "cache_creation_"))
    return text, calls, read, usage["output_tokens"]


MEANT = {"chat": meant_by_chat, "responses": meant_by_responses, "anthropic": meant_by_anthropic}


def state_in(value, key=""):
    """Reasoning and signatures, wherever they are."""
    if isinstance(value, str):
        return {value} if value and key in STATE else set()
    if isinstance(value, dict):
        if value.get("type") == "reasoning_text":
            return {value["text"]}
        return set().union(*(state_in(item, name) for name, item in value.items()))
    return set().union(*map(state_in, value)) if isinstance(value, list) else set()


async def ask(server, row, messages):
    url, server.row = f"http://127.0.0.1:{server.server_port}", row
    named = {"model": "anthropic:m"} if row["api"] == "anthropic" else {"model": "openai:m", "api": row["api"]}
    model = open_model(ModelSpec(**named, base_url=url, api_key="none"))
    await model.prepare()
    return await model.send(
        {"messages": messages, "max_tokens": 999} | ({"stream": True} if is_stream(row) else {}), len
    )


async def is_read_rightly(server, row):
    meant = MEANT[row["api"]](row) if row["status"] == 200 else "error"
    try:
        reply = await ask(server, row, [QUESTION])
    except ModelError as error:
        return meant == "error" and (row["status"] == 200 or isinstance(error, Transient) == (row["status"] == 429))
    if meant == "error":  # A call that the provider rejected is handed back, for the model to correct.
        return bool(reply.tool_calls) and reply.tool_calls[0].name in row["reply"]["error"]["failed_generation"]
    calls = [(call.name, call.parsed()) for call in reply.tool_calls]
    counts = (reply.tokens.input, reply.tokens.output) if reply.tokens else (0, 0)
    return (reply.text, calls, *counts) == meant


async def returns_its_state(server, first, second):
    """None if the recorded second request returned none of the first reply's."""
    wanted = state_in(second["request"]) & state_in(pieces(first)) if first["status"] == 200 else None
    if not wanted:
        return None
    reply = await ask(server, first, [QUESTION])
    results = [{"role": "tool", "tool_call_id": call.id, "content": "Done."} for call in reply.tool_calls]
    await ask(server, second, [QUESTION, reply.message(), *(results or [QUESTION])])
    return wanted <= state_in(server.received), "after a tool call" if results else "after an answer"


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    rows = list(map(json.loads, parser.parse_args().data.read_text(encoding="utf-8").strip().split("\n")))
    server, right, total = HTTPServer(("127.0.0.1", 0), Handler), Counter(), Counter()
    threading.Thread(target=server.serve_forever, daemon=True).start()

    def count(kind, is_right, row):
        right[kind] += is_right
        total[kind] += 1
        if not is_right:
            print(f"Missed, {kind}: {row['case']}")

    for row in rows:
        count(f"read, {row['api']}", await is_read_rightly(server, row), row)
    for first, second in pairwise(rows):
        is_sequel = (first["case"], first["api"]) == (second["case"], second["api"])
        if is_sequel and (found := await returns_its_state(server, first, second)):
            count(f"reasoning returned {found[1]}, {first['api']}", found[0], first)
    print(*(f"{kind}: {right[kind]} of {total[kind]}" for kind in sorted(total)), sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
