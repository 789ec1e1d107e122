"""What every request passes first: who is asking, and whether its body is fit to read."""

import asyncio
import ipaddress
import os
import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import FastAPI
from pydantic_core import from_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from cogloom.server.schemas import Refusal
from cogloom.server.unserved import require_route
from cogloom.stores import keys
from cogloom.stores.database import Database
from cogloom.util.errors import StoreError

MAX_BODY_BYTES = 4 * 2**20
MAX_DEPTH = 32
_OPEN_TO_ALL = ("/health", "/openapi.json")
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "5"}}


@dataclass(frozen=True)
class Caller:
    user: str | None = None  # None is an operator.

    def acting_for(self, named: str | None) -> str | None:
        """Returns the user whom a request is for. Raises Refusal if a user's key names another user."""
        if self.user and named not in (None, self.user):
            raise Refusal(403, "forbidden", f'This key is for the user "{self.user}". Leave `user` out.')
        return self.user or named

    def require_operator(self, names: Iterable[str]) -> None:
        """Refuses a user's request that sets any of these fields, which only an operator may set."""
        if not self.user:
            return
        name = next(iter(names), None)
        if name is not None:
            raise Refusal(
                403, "forbidden", f"A user's key cannot set `{name}`. Leave it out, or use an operator's key."
            )


def key_in_environment() -> str:
    return os.environ.get("COGLOOM_API_KEY", "").strip()


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def response_for(refusal: Refusal) -> Response:
    headers = {"X-Should-Retry": str(refusal.status in (429, 503)).lower()}
    headers |= _HEADERS_BY_STATUS.get(refusal.status, {})
    return Response(refusal.as_json(), refusal.status, headers, "application/json")


def store_is_away() -> Refusal:
    """Returns the refusal for a store's error, whose own message names hosts that are no business of a caller's."""
    return Refusal(503, "unavailable", "A store cannot be reached. Nothing that was accepted is lost. Try again soon.")


class Gate:
    def __init__(self, app: FastAPI, database: Database, origins: Collection[str]) -> None:
        self._app = app
        self._database = database
        self._origins = origins
        # Once true, it stays so, even if the last key is removed.
        self._needs_key = bool(key_in_environment()) or keys.any_exist(database)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            if scope["path"] not in _OPEN_TO_ALL:
                request.state.caller = await asyncio.to_thread(self._identify_caller, request)
            body = await _read_body(request)
            require_route(self._app, scope)  # First, so that an upload is not told to come back as JSON.
            if body:
                _check_json(body, request.headers.get("content-type", ""))
        except Refusal as refusal:
            return await response_for(refusal)(scope, receive, send)
        except StoreError:
            return await response_for(store_is_away())(scope, receive, send)
        except ClientDisconnect:
            return None

        unread = [body]

        async def receive_with_body() -> Message:
            """Hands the app the body that was read here, and after that whatever the client sends."""
            if unread:
                return {"type": "http.request", "body": unread.pop()}
            return await receive()

        return await self._app(scope, receive_with_body, send)

    def _identify_caller(self, request: Request) -> Caller:
        self._needs_key = self._needs_key or keys.any_exist(self._database)
        if not self._needs_key:
            # Any page in a browser can reach a loopback port, under its own host name too.
            if not is_loopback(_host_of(request)):
                raise Refusal(403, "forbidden", "With no key, it answers only programs on this machine. Add a key.")
            if any(origin not in self._origins for origin in request.headers.getlist("origin")):
                fix = "Add a key, or name the page's origin with --allow-origin."
                raise Refusal(403, "forbidden", f"With no key, it answers no web page. {fix}")
            return Caller()
        scheme, _, key = (part.strip() for part in request.headers.get("authorization", "").partition(" "))
        if scheme.lower() == "bearer" and key:
            if key_in_environment() and secrets.compare_digest(key.encode(), key_in_environment().encode()):
                return Caller()
            owner = keys.owner_of(self._database, key)
            if owner is not None:
                return Caller(owner or None)
        raise Refusal(401, "unauthorised", "The key is missing or wrong. Send it as `Authorization: Bearer KEY`.")


def _host_of(request: Request) -> str:
    try:
        return urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return ""


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    declared = request.headers.get("content-length", "")
    too_large = Refusal(413, "too-large", f"The body is larger than {MAX_BODY_BYTES // 2**20} MB. Send less.")
    if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
        raise too_large
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def _check_json(body: bytes, content_type: str) -> None:
    if "json" not in content_type.lower():
        raise Refusal(415, "not-json", "Send the body as JSON, with `Content-Type: application/json`.")
    try:
        value = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise Refusal(400, "bad-json", f"The body is not JSON in UTF-8: {error}.") from None
    if _is_too_deep(value):
        raise Refusal(413, "too-large", f"The body is nested more than {MAX_DEPTH} deep. Flatten it.")


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        children: list[object] = []
        for parent in level:
            if isinstance(parent, dict):
                children.extend(parent.values())
            elif isinstance(parent, list):
                children.extend(parent)
        level = children
    return bool(level)
