"""One connection to an MCP server, which knows of each call whether the server may have received it."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import httpx2
from anyio import BrokenResourceError, ClosedResourceError
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND, CallToolResult

from cogloom.tools.spec import McpSpec
from cogloom.util.concurrency import set_during
from cogloom.util.errors import describe, first_error_in
from cogloom.util.values import as_text, shorten

_CONNECT_SECONDS = 10
_CLOSING_SECONDS = 10
_MAX_PAGES = 100
_MAX_EVENT_BYTES = 64 * 2**20
# The tool was not begun. The SDK makes up the other codes of refusal itself, for replies that it cannot read.
_REFUSAL_CODES = (INVALID_PARAMS, METHOD_NOT_FOUND)
_GATEWAY_GAVE_UP = (408, 499)  # Unlike the rest of 4xx, these say nothing of what the server did.
_MAY_SPEAK_SSE = (400, 404, 405)  # How a server of the older transport answers the first POST.
_TRANSPORT_NAMES = {"stdio": "stdio", "http": "streamable HTTP", "sse": "SSE"}
_NAMES_THE_SESSION = re.compile(rb"session[ _-]?(id|not found|expired)", re.I)


class ConnectionFailed(Exception):
    """The server did not start, or could not be reached."""


@dataclass(frozen=True)
class CallFailure:
    reason: str
    may_have_acted: bool


@dataclass
class _Delivery:
    """What became of one call's messages. A call has several if the server asks something back."""

    messages_out: int = 0  # Handed to the transport, and not known to have been turned away.
    error_response: httpx2.Response | None = None  # The SDK reports every HTTP error in the same words.


# The SDK sends each message in its sender's context, so calls that run side by side are told apart.
_delivery: ContextVar[_Delivery] = ContextVar("mcp_delivery")


class Connection:
    """Begins to connect when it is made. Once it `is_lost`, its owner needs a new one."""

    def __init__(self, spec: McpSpec, cwd: Path, stderr: IO[str], startup_seconds: float) -> None:
        self.is_lost = False
        self.tools: list[Any] = []
        self._spec = spec
        self._transport = spec.type or ("http" if spec.url else "stdio")
        self._cwd = cwd
        self._stderr = stderr
        self._client: Client
        self._has_opened = False
        self._failures: dict[str, str] = {}  # By transport.
        self._refused_start: httpx2.Response | None = None
        self._calls_running = 0
        self._start_ended = asyncio.Event()
        self._closing = asyncio.Event()
        # The client's cancel scopes must be entered and left by one task, which a run's visits are not.
        self._holder = asyncio.create_task(self._hold(startup_seconds))

    async def wait_until_open(self) -> None:
        """Returns once the server has listed its tools. Raises ConnectionFailed."""
        await self._start_ended.wait()
        if not self._has_opened:
            reasons = [f"over {_TRANSPORT_NAMES[transport]}: {why}" for transport, why in self._failures.items()]
            raise ConnectionFailed("; ".join(reasons) or "the connection was closed")

    async def call(self, name: str, arguments: dict[str, Any], key: str | None) -> CallToolResult | CallFailure:
        delivery = _Delivery()
        self._calls_running += 1
        try:
            with set_during(_delivery, delivery):
                return await self._client.call_tool(name, arguments, meta={"cogloom/idempotency_key": key})  # type: ignore[arg-type]
        except Exception as error:
            return self._judge_failure(first_error_in(error), delivery)
        finally:
            self._calls_running -= 1
            if self.is_lost and not self._calls_running:  # Until then, the others may still get their answers.
                self._closing.set()

    async def close(self) -> None:
        self._closing.set()
        if self._has_opened:
            await asyncio.wait([self._holder], timeout=_CLOSING_SECONDS)
        self._holder.cancel()
        await asyncio.gather(self._holder, return_exceptions=True)

    def _judge_failure(self, error: BaseException, delivery: _Delivery) -> CallFailure:
        if isinstance(error, ConnectionClosedError):
            # Over streamable HTTP each call has a request of its own, and the session outlives one that breaks.
            had_own_request = self._transport == "http" and (delivery.messages_out > 0 or error.__cause__ is not None)
            if not had_own_request:
                self.is_lost = True
        was_refused = isinstance(error, MCPError) and error.code in _REFUSAL_CODES
        may_have_acted = delivery.messages_out > 0 and not was_refused
        return CallFailure(_describe_failure(error, delivery.error_response), may_have_acted)

    async def _hold(self, startup_seconds: float) -> None:
        try:
            await self._try_transport(startup_seconds)
            if self._may_be_an_sse_server():
                self._transport = "sse"
                self._refused_start = None
                await self._try_transport(startup_seconds)
        finally:
            self.is_lost = True
            self._start_ended.set()

    async def _try_transport(self, startup_seconds: float) -> None:
        timer = asyncio.timeout(startup_seconds)
        try:
            async with timer:
                await self._connect_and_stay(timer)
        except Exception as error:
            reason = _describe_failure(first_error_in(error), self._refused_start)
            self._failures[self._transport] = f"no answer in {startup_seconds:g} s" if timer.expired() else reason

    def _may_be_an_sse_server(self) -> bool:
        if self._has_opened or self._transport != "http" or self._refused_start is None:
            return False
        return self._refused_start.status_code in _MAY_SPEAK_SSE

    async def _connect_and_stay(self, startup_timer: asyncio.Timeout) -> None:
        client = Client(
            self._open_transport(),
            mode="legacy" if self._transport == "sse" else "auto",
            # The SDK would fail a call that has had its effect, over an output schema that Python cannot read.
            validate_tool_results=False,
        )
        async with client as self._client:
            self.tools = await self._list_tools()
            startup_timer.reschedule(None)
            self._has_opened = True
            self._start_ended.set()
            await self._closing.wait()

    async def _list_tools(self) -> list[Any]:
        pages = [await self._client.list_tools()]
        while pages[-1].next_cursor and len(pages) < _MAX_PAGES:
            pages.append(await self._client.list_tools(cursor=pages[-1].next_cursor))
        return [tool for page in pages for tool in page.tools]

    @asynccontextmanager
    async def _open_transport(self) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            transport = await self._make_transport(stack)
            incoming, outgoing = await stack.enter_async_context(transport)
            yield incoming, _CountedStream(outgoing)

    async def _make_transport(self, stack: AsyncExitStack) -> Any:
        spec = self._spec
        if spec.url is None:
            program, *arguments = [*spec.command, *spec.args]
            if program in ("python", "python3"):
                program = sys.executable
            parameters = StdioServerParameters(command=program, args=arguments, env=spec.env, cwd=self._cwd)
            return stdio_client(parameters, self._stderr)  # type: ignore[arg-type]
        http = _WatchedHttp(spec.headers, self._note_response, self._note_network_error)
        if self._transport == "sse":  # It opens and closes the client itself.
            return sse_client(spec.url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_MAX_EVENT_BYTES)
        await stack.enter_async_context(http)
        return streamable_http_client(
            spec.url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES, keep_open_on_network_error=True
        )

    def _note_response(self, response: httpx2.Response) -> None:
        """Takes note of the answer to a POST."""
        delivery = _delivery.get(None)
        if delivery is None:
            self._refused_start = response if response.is_error else None
            return
        if not response.is_error:
            return
        delivery.error_response = response
        if response.is_client_error and response.status_code not in _GATEWAY_GAVE_UP:
            delivery.messages_out -= 1
        if _has_forgotten_the_session(response):
            self.is_lost = True
        self._end_sse_session()

    def _note_network_error(self, error: httpx2.RequestError) -> None:
        """Takes note of a POST that got no answer."""
        delivery = _delivery.get(None)
        if delivery is None:
            self._refused_start = None
            return
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            delivery.messages_out -= 1
        self._end_sse_session()

    def _end_sse_session(self) -> None:
        """Ends an SSE session after a failed POST, for which the SDK would leave the caller waiting."""
        if self._transport == "sse":
            self.is_lost = True
            self._closing.set()


class _CountedStream:
    """The SDK's stream of outgoing messages, which counts each for the call that sends it."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def send(self, message: Any) -> None:
        delivery = _delivery.get(_Delivery())
        delivery.messages_out += 1
        try:
            await self._stream.send(message)
        except (BrokenResourceError, ClosedResourceError):
            delivery.messages_out -= 1
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _WatchedHttp(httpx2.AsyncClient):
    """An HTTP client that reports how each POST ended."""

    def __init__(
        self,
        headers: dict[str, str],
        on_response: Callable[[httpx2.Response], None],
        on_error: Callable[[httpx2.RequestError], None],
    ) -> None:
        super().__init__(headers=headers, timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS))
        self._on_response = on_response
        self._on_error = on_error

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method != "POST":  # A GET that fails to take up a broken reply does not undo its call.
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
            if response.status_code == 400:
                await response.aread()
        except httpx2.RequestError as error:
            self._on_error(error)
            raise
        self._on_response(response)
        return response


def _has_forgotten_the_session(response: httpx2.Response) -> bool:
    if "mcp-session-id" not in response.request.headers:
        return False
    if response.status_code == 400:  # The specification asks for 404, but many servers answer so.
        return _NAMES_THE_SESSION.search(response.content) is not None
    return response.status_code == 404


def _describe_failure(error: BaseException, response: httpx2.Response | None) -> str:
    if isinstance(error, httpx2.HTTPStatusError):  # Its own words quote the address, which may hold a key.
        return _describe_status(error.response)
    reason = error.message if isinstance(error, MCPError) else describe(error)
    if isinstance(error, MCPError) and error.data:
        reason = f"{reason} ({shorten(as_text(error.data), 1000)})"
    if response is not None:
        return f"{_describe_status(response)}, {reason}"
    return reason


def _describe_status(response: httpx2.Response) -> str:
    return f"{response.status_code} {response.reason_phrase}"
