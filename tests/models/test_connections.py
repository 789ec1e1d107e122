"""Streamed calls share one connection, since a new one to a hosted model costs a handshake."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.agents import one_node
from support.endpoint import delta


class KeepsAlive(BaseHTTPRequestHandler):
    """Streams in chunks, as hosted APIs do. The chunk that ends the body comes after the last event."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.clients.append(self.client_address)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        events = [json.dumps(delta(content="Hello.")), json.dumps(delta("stop")), "[DONE]"]
        body = "".join(f"data: {event}\n\n" for event in events).encode()
        ending = b"0\r\n\r\n" if self.server.ends_body else b""
        self.wfile.write(b"%x\r\n%s\r\n%s" % (len(body), body, ending))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), KeepsAlive) as server:
        server.clients = []
        server.ends_body = True
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        yield server
        server.shutdown()


def stream_answers(count):
    graph = one_node("respond", {})

    async def stream_one():
        events = [event async for event in graph.astream("Hi", model="openai:m")]
        return events[-1].answer

    async def stream_all():
        return [await stream_one() for _ in range(count)]

    return asyncio.run(stream_all())


def test_streamed_calls_use_one_connection(server):
    assert stream_answers(3) == ["Hello."] * 3
    assert len(set(server.clients)) == 1


def test_a_reply_is_whole_at_its_last_event_though_the_server_never_ends_the_body(server):
    server.ends_body = False

    assert stream_answers(2) == ["Hello."] * 2
    assert len(server.clients) == 2
