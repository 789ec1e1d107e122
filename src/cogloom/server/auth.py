"""What every request passes first: who is asking, and whether its body is fit to read."""

import asyncio
import ipaddress
import json
import os
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cogloom.server.schemas import Refusal
from cogloom.stores import keys
from cogloom.stores.database import Database
from cogloom.util.errors import StoreError

MAX_BODY_BYTES, MAX_DEPTH = 4 * 2**20, 32
_OPEN_TO_ALL = ("/health", "/openapi.json")


@dataclass(frozen=True)
class Caller:
    user: str | None = None  # None is an operator.

    def acting_for(self, named: str | None) -> str | None:
        if self.user and named not in (None, self.user):
            raise Refusal(403, "forbidden", f'This key is for the user "{self.user}". Leave `user` out.')
        return self.user or named

    def require_operator(self, names: Iterable[str]) -> None:
        for name in names if self.user else ():
            raise Refusal(
                403, "forbidden", f"A user's key cannot set `{name}`. Leave it out, or use an operator's key."
            )


def own_key() -> str:
    return os.environ.get("COGLOOM_API_KEY", "").strip()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refusing(refusal: Refusal) -> Response:
    headers = {"X-Should-Retry": str(refusal.status in (429, 503)).lower()}
    headers |= {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}.get(
        refusal.status, {}
    )
    body = json.dumps({"error": {"code": refusal.code, "message": str(refusal)}})
    return Response(body, refusal.status, headers, "application/json")


def store_is_away() -> Refusal:
    """Its own message names hosts, which are no business of a caller's."""
    return Refusal(503, "unavailable", "A store cannot be reached. Nothing that was accepted is lost. Try again soon.")


class Gate:
    def __init__(self, app: ASGIApp, database: Database) -> None:
        self._app, self._database = app, database
        self._needs_key = bool(own_key()) or keys.any_exist(database)  # And it stays so, if the last key is removed.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            if scope["path"] not in _OPEN_TO_ALL:
                request.state.caller = await asyncio.to_thread(self._caller, request)
            unread = [await _body_of(request)]
        except (Refusal, StoreError) as error:
            return await refusing(error if isinstance(error, Refusal) else store_is_away())(scope, receive, send)
        except ClientDisconnect:
            return None

        async def again() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        return await self._app(scope, again, send)

    def _caller(self, request: Request) -> Caller:
        self._needs_key = self._needs_key or keys.any_exist(self._database)
        if not self._needs_key:
            # Any page in a browser can reach a loopback port.
            if "origin" in request.headers or not is_loopback(_host_of(request)):
                raise Refusal(403, "forbidden", "With no key, it answers only programs on this machine. Add a key.")
            return Caller()
        scheme, _, key = (part.strip() for part in request.headers.get("authorization", "").partition(" "))
        if scheme.lower() == "bearer" and key:
            if own_key() and secrets.compare_digest(key.encode(), own_key().encode()):
                return Caller()
            if (owner := keys.owner_of(self._database, key)) is not None:
                return Caller(owner or None)
        raise Refusal(401, "unauthorised", "The key is missing or wrong. Send it as `Authorization: Bearer KEY`.")


def _host_of(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


async def _body_of(request: Request) -> bytes:
    body, declared = bytearray(), request.headers.get("content-length", "")
    too_large = Refusal(413, "too-large", f"The body is larger than {MAX_BODY_BYTES // 2**20} MB. Send less.")
    if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
        raise too_large
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    if body:
        if "json" not in request.headers.get("content-type", "").lower():
            raise Refusal(415, "not-json", "Send the body as JSON, with `Content-Type: application/json`.")
        try:
            level = [from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)]
        except ValueError as error:
            raise Refusal(400, "bad-json", f"The body is not JSON in UTF-8: {error}.") from None
        for _ in range(MAX_DEPTH):
            level = [
                item
                for each in level
                if isinstance(each, dict | list)
                for item in (each.values() if isinstance(each, dict) else each)
            ]
        if level:
            raise Refusal(413, "too-large", f"The body is nested more than {MAX_DEPTH} deep. Flatten it.")
    return bytes(body)
