"""An MCP server's tools, over stdio or streamable HTTP, on one connection for the whole run."""

import asyncio
import json
import re
import sys
import tempfile
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import IO, Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CONNECTION_CLOSED, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR

from cogloom.core.context import Context
from cogloom.core.messages import ToolInfo
from cogloom.tools.base import Bound, Tool
from cogloom.tools.spec import ToolSpec
from cogloom.util.errors import InputError, OutcomeUnknown, ToolError, describe, first_error_in, suggest
from cogloom.util.schemas import Schema
from cogloom.util.secrets import Secrets
from cogloom.util.values import as_text, digest, shorten

_STARTUP_SECONDS = 30
_CLOSING_SECONDS = 10
_MAX_PAGES = 100
_REFUSALS = (INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR)  # The tool was not begun.
_MAX_EVENT_BYTES = 64 * 2**20


class McpServer:
    def __init__(self, key: str, spec: ToolSpec, folder: Path, secrets: Secrets) -> None:
        assert spec.mcp is not None
        self._key = key
        self._spec = spec
        self._mcp = spec.mcp
        self._folder = folder
        self._secrets = secrets
        self._closing = asyncio.Event()
        self._errors: IO[str] = tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._holder: asyncio.Task[None] | None = None
        self._client: Client
        self._refusal = ""  # The SDK reports every HTTP error in the same words.
        self._has_exited = False

    async def open(self) -> dict[str, Tool]:
        """Starts or connects to the server, and returns its tools by the names that models see.

        Raises InputError if the server does not start, or lacks a tool that the graph names.
        """
        offered = {tool.name: tool for tool in await self._start()}
        for name in self._spec.named_on_server:
            if name not in offered:
                raise InputError(f'The MCP server "{self._key}" has no tool "{name}". {suggest(name, offered)}')
        allowed = offered if self._spec.allow is None else self._spec.allow
        tools = [_McpTool(self._shown_name(name), offered[name], self._spec, self) for name in allowed]
        return {tool.info.name: tool for tool in tools}

    async def _start(self) -> list[Any]:
        """Opens the connection, and returns the tools that the server lists."""
        listed: asyncio.Future[list[Any]] = asyncio.get_running_loop().create_future()
        # The client's cancel scopes must be entered and left by one task, which a run's visits are not.
        self._holder = asyncio.create_task(self._hold_connection(listed))
        seconds = max(self._spec.timeout, 10) if "timeout" in self._spec.model_fields_set else _STARTUP_SECONDS
        either: list[asyncio.Future[Any]] = [listed, self._holder]
        await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if listed.done():
            return listed.result()
        failure = self._holder.exception() if self._holder.done() else None
        reason = self._secrets.scrub(describe(first_error_in(failure))) if failure else f"no answer in {seconds:g} s"
        self._holder.cancel()
        fix = "Check its command." if self._mcp.command else "Check its url and headers, and that it is running."
        raise InputError(f'The MCP server "{self._key}" did not start ({reason}).{self._last_words()} {fix}')

    def _shown_name(self, name: str) -> str:
        """Returns a tool's name in a form that models accept, under the server's key so that two can share a name."""
        full_name = f"{self._key}__{name}"
        if re.fullmatch(r"[\w-]{1,64}", full_name, re.A):
            return full_name
        accepted = re.sub(r"[^A-Za-z0-9_-]", "_", full_name)
        return f"{accepted[:57]}_{digest(full_name)[:6]}"

    async def _hold_connection(self, listed: asyncio.Future[list[Any]]) -> None:
        async with AsyncExitStack() as stack:
            transport = await self._make_transport(stack)
            self._client = await stack.enter_async_context(Client(transport))
            # The SDK would fail a call that has had its effect, over an output schema that Python cannot read.
            self._client.session.validate_tool_result = _accept_any_result  # type: ignore[method-assign]
            listed.set_result(await self._list_tools())
            await self._closing.wait()

    async def _make_transport(self, stack: AsyncExitStack) -> Any:
        if self._mcp.url:
            http = httpx2.AsyncClient(
                headers=self._mcp.headers,
                timeout=httpx2.Timeout(None, connect=10),
                event_hooks={"response": [self._note_refusal]},
            )
            await stack.enter_async_context(http)
            return streamable_http_client(self._mcp.url, http_client=http, max_sse_event_size=_MAX_EVENT_BYTES)
        program, *arguments = self._mcp.command
        if program in ("python", "python3"):
            program = sys.executable
        parameters = StdioServerParameters(command=program, args=arguments, env=self._mcp.env, cwd=self._folder)
        return stdio_client(parameters, self._errors)  # type: ignore[arg-type]

    async def _list_tools(self) -> list[Any]:
        pages = [await self._client.list_tools()]
        while pages[-1].next_cursor and len(pages) < _MAX_PAGES:
            pages.append(await self._client.list_tools(cursor=pages[-1].next_cursor))
        return [tool for page in pages for tool in page.tools]

    async def _note_refusal(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            status = f"{response.status_code} {response.reason_phrase}"
            self._refusal = f" It answered {status}." if response.is_error else ""

    async def call(self, name: str, arguments: dict[str, Any], key: str | None) -> Any:
        if self._has_exited:
            raise ToolError(f'its MCP server "{self._key}" has ended, so the call was not sent.{self._last_words()}')
        try:
            result = await self._client.call_tool(name, arguments, meta={"cogloom/idempotency_key": key})  # type: ignore[arg-type]
        except Exception as error:
            cause = first_error_in(error)
            reason = _describe_failure(cause)
            code = cause.code if isinstance(cause, MCPError) else None
            if code == CONNECTION_CLOSED and self._mcp.command:
                self._has_exited = True
            was_turned_away = code == INTERNAL_ERROR and self._refusal.startswith(" It answered 4")
            message = f'its MCP server "{self._key}" said {reason}.{self._last_words()}'
            if code in _REFUSALS or was_turned_away:
                raise ToolError(message) from error
            raise OutcomeUnknown(message) from error
        value = _merge_content([_read_part(part) for part in result.content], result.structured_content)
        if result.is_error:
            raise ToolError(as_text(value) or "its MCP server gave no details.")
        return value

    async def close(self) -> None:
        self._closing.set()
        if self._holder:
            await asyncio.wait([self._holder], timeout=_CLOSING_SECONDS)
            self._holder.cancel()
            await asyncio.gather(self._holder, return_exceptions=True)
        self._errors.close()

    def _last_words(self) -> str:
        """Returns a sentence for an error message: the end of the server's stderr, or else its last HTTP error."""
        self._errors.seek(0)
        written = self._secrets.scrub(self._errors.read())[-400:]
        return f" It last wrote: {shorten(written, 400)}" if written.strip() else self._refusal


async def _accept_any_result(name: str, result: Any) -> None:
    pass


def _describe_failure(cause: BaseException) -> str:
    message = getattr(cause, "message", None) or describe(cause)
    details = getattr(cause, "data", None)
    if details:
        return f"{message} ({shorten(as_text(details), 1000)})"
    return message


def _merge_content(texts: list[str], data: Any) -> Any:
    """Makes one value of a result's texts and its structured data.

    Most servers repeat their data as text. Text that says something else is kept beside the data.
    """
    if data is None:
        return "\n".join(texts)
    is_wrapped = isinstance(data, dict) and list(data) == ["result"]  # As servers send what is not an object.
    value = data["result"] if is_wrapped else data
    repeats = {_canonical_json(data), _canonical_json(value)}
    if isinstance(value, list):
        repeats.update(map(_canonical_json, value))
    other_text = "\n".join(text for text in texts if text and _canonical_json(text) not in repeats)
    if not other_text:
        return value
    if isinstance(data, dict) and "text" not in data:
        return {**data, "text": other_text}
    return {"result": data, "text": other_text}


def _canonical_json(value: Any) -> str:
    with suppress(TypeError, ValueError):
        value = json.loads(value)
    return json.dumps(value, sort_keys=True)


def _read_part(part: Any) -> str:
    """Returns the text of one part of a result, or else its address, or else a note of its kind."""
    resource = getattr(part, "resource", None)
    text = getattr(part, "text", None) or getattr(resource, "text", None) or getattr(part, "uri", None)
    if text:
        return str(text)
    return "" if part.type == "text" else f"[{part.type}, not shown]"


class _McpTool(Tool):
    def __init__(self, name: str, listed: Any, spec: ToolSpec, server: McpServer) -> None:
        super().__init__(spec)
        self.own_name = listed.name
        self._server = server
        self.info = ToolInfo(name, listed.description or listed.name, {"properties": {}, **listed.input_schema})
        self._schema = Schema(listed.input_schema)

    def bind(self, arguments: dict[str, Any]) -> Bound:
        try:
            self._schema.parse(arguments)
        except ValueError:
            raise
        except Exception:  # Another draft of JSON Schema, or a pattern that Python cannot read. The server checks it.
            pass
        fields = self.info.parameters["properties"].items()
        defaults = {name: field["default"] for name, field in fields if isinstance(field, dict) and "default" in field}

        async def act(ctx: Context) -> Any:
            return await self._server.call(str(self.own_name), arguments, ctx.idempotency_key)

        return Bound(defaults | arguments, act)
