"""A scripted chat endpoint on loopback, which calls the tool `look_up` a number of times and then answers.

It runs in a process of its own, so that its CPU counts for nobody. A request that offers no tools is answered at once.
"""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager

WORDS = ["Your", " order", " A7", " was", " delivered", " on", " Monday", ",", " and", " it", " cost", " 42", "."]
USAGE = {"prompt_tokens": 90, "completion_tokens": 13, "total_tokens": 103}
HEAD = {"id": "c", "created": 1, "model": "m"}


def count_results(messages):
    """Returns how many tool results there are since the last answer."""
    count = 0
    for message in reversed(messages):
        if message["role"] == "assistant" and not message.get("tool_calls"):
            break
        if message["role"] == "tool":
            count += 1
    return count


def choose_deltas(request, rounds):
    """Returns the pieces of the reply's message, and why it ends."""
    done = count_results(request["messages"])
    if done >= rounds or not request.get("tools"):
        return [{"role": "assistant", "content": word} for word in WORDS], "stop"
    function = {"name": "look_up", "arguments": json.dumps({"order": f"A{done}"})}
    call = {"index": 0, "id": f"call_{len(request['messages'])}", "type": "function", "function": function}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}], "tool_calls"


def make_reply(request, rounds):
    """Returns the reply's content type and body."""
    deltas, ending = choose_deltas(request, rounds)
    if not request.get("stream"):
        message = deltas[0] | {"content": "".join(delta["content"] or "" for delta in deltas) or None}
        choice = {"index": 0, "message": message, "finish_reason": ending}
        return "application/json", json.dumps(HEAD | {"object": "chat.completion", "choices": [choice], "usage": USAGE})
    pieces = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    pieces.append({"choices": [{"index": 0, "delta": {}, "finish_reason": ending}]})
    pieces.append({"choices": [], "usage": USAGE})
    lines = [json.dumps(HEAD | {"object": "chat.completion.chunk"} | piece) for piece in pieces]
    return "text/event-stream", "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"])


async def serve(seconds, rounds):
    async def answer(reader, writer):
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                length = int(head.partition(b"content-length:")[2].split()[0])
                kind, body = make_reply(json.loads(await reader.readexactly(length)), rounds)
                await asyncio.sleep(seconds)
                writer.write(
                    f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
                )
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


@contextmanager
def serving(seconds, rounds):
    """Starts an endpoint that waits `seconds` for each reply and makes `rounds` tool calls, and yields its URL."""
    with subprocess.Popen([sys.executable, __file__, str(seconds), str(rounds)], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1]), int(sys.argv[2])))
