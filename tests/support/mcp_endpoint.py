"""A scripted MCP server on loopback that has sessions, over streamable HTTP or SSE, and fails as a test tells it to."""

import json
import queue
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class McpEndpoint:
    """Has one tool, `act(n)`, which returns "did n"."""

    def __init__(self, transport="http"):
        self.transport = transport
        self.acted = []  # The `n` of each call that reached the tool.
        self.instead = {}  # By `n`, a function of the Exchange that answers the call once it has acted.
        self.sessions = {}  # By id, each with the queue of its SSE stream.
        self.sessions_begun = 0
        self.unknown_session = (404, "")
        self.before_initialize = lambda: None
        self._port = 0
        self.listen()
        self.entry = {"mcp": {"type": transport, "url": f"http://127.0.0.1:{self._port}/mcp"}}

    def listen(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), Exchange)
        self._server.endpoint = self
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop_listening(self):
        self._server.shutdown()
        self._server.server_close()

    def begin_session(self):
        self.sessions_begun += 1
        session = f"s{self.sessions_begun}"
        self.sessions[session] = queue.Queue()
        return session

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_listening()


class Exchange(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_DELETE(self):
        self.respond(200)

    def do_GET(self):
        endpoint = self.server.endpoint
        if endpoint.transport != "sse":
            self.respond(405)
            return
        session = endpoint.begin_session()
        replies = endpoint.sessions[session]
        self.begin_stream(f"event: endpoint\ndata: /messages/{session}")
        while True:
            self.wfile.write(f"data: {replies.get()}\n\n".encode())

    def do_POST(self):
        endpoint = self.server.endpoint
        self.message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.session = self.headers["Mcp-Session-Id"]
        if endpoint.transport == "sse":
            self.session = self.path.removeprefix("/messages/")
        method = self.message["method"]
        if method == "initialize":
            endpoint.before_initialize()
            self.session = self.session or endpoint.begin_session()
            about = {"name": "scripted", "version": "1"}
            self.reply({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about})
        elif self.session is None:
            self.respond(400)
        elif self.session not in endpoint.sessions:
            self.respond(*endpoint.unknown_session)
        elif "id" not in self.message:
            self.respond(202)
        elif method == "tools/list":
            self.reply({"tools": [{"name": "act", "inputSchema": {"type": "object"}}]})
        else:
            n = self.message["params"]["arguments"]["n"]
            endpoint.acted.append(n)
            endpoint.instead.get(n, Exchange.answer)(self)

    def answer(self):
        self.reply({"content": [{"type": "text", "text": f"did {self.message['params']['arguments']['n']}"}]})

    def reply(self, result):
        text = json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "result": result})
        if self.server.endpoint.transport == "sse":
            self.respond(202)
            self.server.endpoint.sessions[self.session].put(text)
        else:
            self.respond(200, text)

    def respond(self, status, text="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        if status == 200 and getattr(self, "session", None):
            self.send_header("Mcp-Session-Id", self.session)
        self.end_headers()
        self.wfile.write(text.encode())

    def begin_stream(self, event):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"{event}\n\n".encode())

    def drop(self):
        self.connection.shutdown(socket.SHUT_RDWR)
