"""Keeps the viewer's server to the person who started it. Any page in their browser can reach a loopback port."""

import secrets

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"content-security-policy", b"frame-ancestors 'none'"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-content-type-options", b"nosniff"),
]


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token

    def _find_refusal(self, request: Request) -> JSONResponse | None:
        # Any port, so that it works through a tunnel. The name is what gives a rebound DNS entry away.
        host = request.headers.get("host", "")
        if host.partition(":")[0] not in ("127.0.0.1", "localhost"):
            return _refuse(403, "The viewer answers only at 127.0.0.1 or localhost.")
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refuse(403, "The viewer answers only its own page.")
        in_address = request.query_params.get("token", "") if request.scope["path"] == "/" else ""
        given = request.headers.get("authorization", "").removeprefix("Bearer ") or in_address
        if not secrets.compare_digest(given.encode(errors="replace"), self._token.encode()):
            return _refuse(401, "The token is missing or old. Open the address that `cogloom view` printed.")
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_HEADERS]}
            await send(message)

        app = self._find_refusal(Request(scope)) or self._app
        await app(scope, receive, with_headers)


def _refuse(status: int, reason: str) -> JSONResponse:
    return JSONResponse({"error": reason}, status)
