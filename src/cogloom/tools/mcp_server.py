"""An MCP server's tools, on one connection for the whole run, which is made again if it is lost."""

import asyncio
import json
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from mcp.types import CallToolResult

from cogloom.core.attachments import BINARY, Part, make_part
from cogloom.core.context import Context
from cogloom.core.messages import ToolInfo
from cogloom.tools.base import Bound, Tool
from cogloom.tools.mcp_connection import CallFailure, Connection, ConnectionFailed
from cogloom.tools.spec import ToolSpec
from cogloom.util.errors import InputError, OutcomeUnknown, ToolError, suggest
from cogloom.util.schemas import Schema
from cogloom.util.secrets import Secrets
from cogloom.util.values import as_text, digest, shorten

_STARTUP_SECONDS = 30


class McpServer:
    def __init__(self, key: str, spec: ToolSpec, folder: Path, secrets: Secrets) -> None:
        assert spec.mcp is not None
        self._key = key
        self._spec = spec
        self._mcp = spec.mcp
        self._cwd = folder / Path(spec.mcp.cwd or ".").expanduser()
        self._secrets = secrets
        self._stderr: IO[str] = tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._connections: list[Connection] = []  # New calls go to the last.
        self._last_used: Connection | None = None

    async def open(self) -> dict[str, Tool]:
        """Starts or connects to the server, and returns its tools by the names that models see.

        Raises InputError if the server does not start, or lacks a tool that the graph names.
        """
        try:
            self._last_used = await self._get_connection()
        except ConnectionFailed as error:
            reason = self._secrets.scrub(str(error))
            fix = "Check its command." if self._mcp.command else "Check its url and headers, and that it is running."
            message = f'The MCP server "{self._key}" did not start ({reason}).{self._last_words()} {fix}'
            raise InputError(message) from None
        offered = {tool.name: tool for tool in self._last_used.tools}
        for name in self._spec.named_on_server:
            if name not in offered:
                raise InputError(f'The MCP server "{self._key}" has no tool "{name}". {suggest(name, offered)}')
        allowed = offered if self._spec.allow is None else self._spec.allow
        tools = [_McpTool(self._shown_name(name), offered[name], self._spec, self) for name in allowed]
        return {tool.info.name: tool for tool in tools}

    async def call(self, name: str, arguments: dict[str, Any], ctx: Context) -> Any:
        """Returns the result of a call. Raises OutcomeUnknown if it failed and may have acted, and else ToolError."""
        result = await self._send(name, arguments, ctx)
        if isinstance(result, CallFailure):
            details = f"({result.reason}).{self._last_words()}"
            if result.may_have_acted:
                raise OutcomeUnknown(f'its MCP server "{self._key}" gave no result {details}')
            raise ToolError(f'its MCP server "{self._key}" did not run it {details}')
        files = [_read_file(part) for part in result.content]
        texts = [_read_part(part) for part, file in zip(result.content, files, strict=True) if file is None]
        value = _merge_content(texts, result.structured_content)
        if result.is_error:
            raise ToolError(as_text(value) or "its MCP server gave no details.")
        if any(files):
            return [each for each in (value, *files) if each not in (None, "")]
        return value

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections))
        self._stderr.close()

    async def _send(self, name: str, arguments: dict[str, Any], ctx: Context) -> CallToolResult | CallFailure:
        """Sends a call, and sends it once more if it met a lost connection and cannot have acted."""
        # Once a call has used all of its time, the gate has to assume that it was sent.
        seconds = self._spec.timeout * 0.9
        deadline = asyncio.get_running_loop().time() + seconds
        for _ in range(2):
            try:
                async with asyncio.timeout_at(deadline):
                    connection = await self._get_connection()
            except TimeoutError:
                return CallFailure(f"no new connection in {seconds:g} s", may_have_acted=False)
            except ConnectionFailed as error:
                return CallFailure(f"no new connection: {error}", may_have_acted=False)
            if connection is not self._last_used:
                self._last_used = connection
                ctx.note(f'The MCP server "{self._key}" has a new connection, and may have forgotten the old one.')
            result = await connection.call(name, arguments, ctx.idempotency_key)
            if not isinstance(result, CallFailure) or result.may_have_acted or not connection.is_lost:
                break
        return result

    async def _get_connection(self) -> Connection:
        """Returns an open connection. Calls that find the last one lost all wait for the same new one."""
        if not self._connections or self._connections[-1].is_lost:
            has_own_timeout = "timeout" in self._spec.model_fields_set
            seconds = max(self._spec.timeout, 10) if has_own_timeout else _STARTUP_SECONDS
            self._stderr.truncate(0)  # What an earlier process wrote would explain nothing about the new one.
            self._connections.append(Connection(self._mcp, self._cwd, self._stderr, seconds))
        connection = self._connections[-1]
        await connection.wait_until_open()
        return connection

    def _shown_name(self, name: str) -> str:
        """Returns a tool's name in a form that models accept, under the server's key so that two can share a name."""
        full_name = f"{self._key}__{name}"
        if re.fullmatch(r"[\w-]{1,64}", full_name, re.A):
            return full_name
        accepted = re.sub(r"[^A-Za-z0-9_-]", "_", full_name)
        return f"{accepted[:57]}_{digest(full_name)[:6]}"

    def _last_words(self) -> str:
        """Returns a sentence with the end of the server's stderr, for an error message."""
        self._stderr.seek(0)
        written = self._secrets.scrub(self._stderr.read())[-400:]
        return f" It last wrote: {shorten(written, 400)}" if written.strip() else ""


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


def _read_file(part: Any) -> Part | None:
    """Returns the image or the file that one part of a result holds, or None if it holds neither."""
    holder = getattr(part, "resource", part)
    data = getattr(holder, "data", None) or getattr(holder, "blob", None)
    if not data:
        return None
    filename = str(getattr(holder, "uri", "")).rpartition("/")[2]
    return make_part(holder.mime_type or BINARY, data, filename)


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
            return await self._server.call(str(self.own_name), arguments, ctx)

        return Bound(defaults | arguments, act)
