"""A scripted chat endpoint on loopback that always gives one reply, after a wait. It costs almost no CPU."""

import asyncio
import json
import threading
from functools import partial

MESSAGE = {"role": "assistant", "content": "It is 42."}
REPLY = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
REPLY |= {"choices": [{"index": 0, "message": MESSAGE, "finish_reason": "stop"}]}
REPLY |= {"usage": {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}}


async def answer(seconds, reader, writer):
    body = json.dumps(REPLY).encode()
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            await asyncio.sleep(seconds)
            writer.write(
                b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


def serve(seconds):
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(partial(answer, seconds), "127.0.0.1", 0, backlog=2048))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
