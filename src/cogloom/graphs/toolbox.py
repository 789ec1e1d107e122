"""The tools that a run can reach, with its connections to MCP servers."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from cogloom.core.errors import ToolError, suggest
from cogloom.core.secrets import Secrets
from cogloom.graphs.program import Program
from cogloom.tools.base import Tool

if TYPE_CHECKING:
    from cogloom.tools.mcp_server import McpServer


class Toolbox:
    def __init__(self) -> None:
        self._tools: dict[Program, dict[str, dict[str, Tool]]] = {}  # By graph, then by key in `tools`.
        self._servers: list[McpServer] = []
        self.started: list[str] = []  # The servers that the last `open` had to connect to.

    async def open(self, program: Program, secrets: Secrets) -> None:
        self.started = []
        await self._open(program, secrets)

    async def _open(self, program: Program, secrets: Secrets) -> None:
        if program in self._tools:
            return
        by_key = self._tools[program] = {key: {key: tool} for key, tool in program.tools.items()}
        for key, spec in program.spec.tools.items():
            if spec.mcp:
                from cogloom.tools.mcp_server import McpServer

                self._servers.append(McpServer(key, spec, program.folder, secrets))
                self.started.append(key)
                by_key[key] = await self._servers[-1].open()
        for child in program.subgraphs:
            await self._open(child, secrets)

    def of(self, program: Program, allowed: Sequence[str] | None = None) -> dict[str, Tool]:
        return {
            name: tool
            for key, tools in self._tools[program].items()
            for name, tool in tools.items()
            if allowed is None or key in allowed or name in allowed
        }

    async def close(self) -> None:
        servers, self._servers = self._servers, []
        await asyncio.gather(*(server.close() for server in servers))


def named(name: str, tools: Mapping[str, Tool]) -> Tool:
    """A server's tool also answers to its own name, where no other tool has that name."""
    matching = [tools[name]] if name in tools else [tool for tool in tools.values() if tool.own_name == name]
    if len(matching) != 1:
        raise ToolError(f'There is no tool "{name}" here. {suggest(name, [t.info.name for t in matching] or tools)}')
    return matching[0]
