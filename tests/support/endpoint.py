"""A scripted Chat Completions server, which can also misbehave as real ones do."""

import json
import re
import threading
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A response sent exactly as given."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Stream:
    """Server-sent events. With `stall`, the server then goes quiet."""

    pieces: list
    stall: bool = False


HANG_UP, _NOT_FOUND = Raw(None), Raw("Not Found", 404)


def error(status, message, **headers):
    return Raw({"error": {"message": message}}, status, {key.replace("_", "-"): v for key, v in headers.items()})


def completion(content=None, finish="stop", usage=(10, 5), **fields):
    message = {"role": "assistant", "content": content, **fields}
    counts = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}
    return Raw({"choices": [{"message": message, "finish_reason": finish}], **counts})


def tool_calls(*calls):
    """Each call is (id, name, arguments)."""
    listed = [{"id": id, "type": "function", "function": {"name": name, "arguments": args}} for id, name, args in calls]
    return completion(finish="tool_calls", tool_calls=listed)


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def schema_name(request):
    return request.get("response_format", {}).get("json_schema", {}).get("name", "text")


class Endpoint(ThreadingHTTPServer):
    """`script(...)` takes replies by schema name, or under `any`. A list is used in order and its last repeats."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.headers, self.paths = [], [], []
        self.served = {"/v1/chat/completions"}
        self.embedded, self.embedding_faults, self.weights = [], [], "first"
        self.closing = threading.Event()
        self._replies, self._lock = {}, threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that hangs up is part of several tests."""

    def script(self, **replies):
        self._replies = {kind: list(each) if isinstance(each, list) else [each] for kind, each in replies.items()}

    def embeddings(self, request):
        """Words hashed into 384 places, differently for each model. They come last first, as their index allows."""
        self.embedded += request["input"]
        if self.embedding_faults:
            return self.embedding_faults.pop(0)
        rows = [{"index": index, "embedding": [0.0] * 384} for index in range(len(request["input"]))]
        for row, text in zip(rows, request["input"], strict=True):
            for word in re.findall(r"\w+", text.lower()):
                row["embedding"][zlib.crc32(f"{request['model']}{self.weights}{word}".encode()) % 384] += 1
        return Raw({"data": rows[::-1]})

    def reply_to(self, request, headers):
        with self._lock:
            self.requests.append(request)
            self.headers.append(headers)
            replies = self._replies.get(schema_name(request)) or self._replies.get("any") or [error(400, "unscripted")]
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Raw | Stream):
            return reply
        text = reply if isinstance(reply, str) else json.dumps(reply)
        if not request.get("stream"):
            return completion(text)
        usage = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
        return Stream([*(delta(content=text[i : i + 4]) for i in range(0, len(text), 4)), delta("stop"), usage])


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self._send(Raw({"data": [{"id": "small"}, {"id": "large"}]}) if self.path == "/v1/models" else _NOT_FOUND)

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.paths.append(self.path)
        if self.path == "/v1/embeddings":
            self._send(self.server.embeddings(request))
        elif self.path.partition("?")[0] in self.server.served:
            if re.search(r"converse-stream|:streamGenerateContent", self.path):  # Their paths ask for the stream.
                request["stream"] = True
            self._send(self.server.reply_to(request, self.headers))
        else:
            self._send(_NOT_FOUND)

    def _send(self, reply):
        if reply is HANG_UP:
            return
        if isinstance(reply, Stream):
            self._head(200, {"Content-Type": "text/event-stream"})
            for piece in reply.pieces:
                name = f"event: {piece['type']}\n" if "type" in piece else ""
                self.wfile.write(f"{name}data: {json.dumps(piece)}\n\n".encode())
            if reply.stall:
                self.server.closing.wait()
        else:
            body = reply.body
            if not isinstance(body, bytes):
                body = (body if isinstance(body, str) else json.dumps(body)).encode()
            self._head(reply.status, {"Content-Type": "application/json", "Content-Length": len(body), **reply.headers})
            self.wfile.write(body)

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass
