"""What a run can reach and must close again: its tools, its MCP servers, and what its hooks keep open."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cogloom.spec.program import Program
from cogloom.tools.base import Tool
from cogloom.util.errors import ToolError, suggest
from cogloom.util.secrets import Secrets

if TYPE_CHECKING:
    from cogloom.tools.mcp_server import McpServer


class RunResources:
    def __init__(self, parent: RunResources | None = None) -> None:
        self.parent = parent  # A server's, where hooks keep what serves all of its runs.
        self.opened_by_hooks: dict[Program, Any] = {}  # Each has an async `close`.
        self._tools: dict[Program, dict[str, dict[str, Tool]]] = {}  # By graph, then by key in `tools`.
        self._servers: list[McpServer] = []
        self.started: list[str] = []  # The servers that the last `open` had to connect to.

    async def open(self, program: Program, secrets: Secrets) -> None:
        """Makes the tools of a graph and its subgraphs ready, connecting to each MCP server that is not yet open."""
        self.started = []
        for each in program.walk():
            if each not in self._tools:
                await self._open(each, secrets)

    async def _open(self, program: Program, secrets: Secrets) -> None:
        # A key under `tools` stands for one function, or for all the tools of an MCP server.
        by_key = {key: {key: tool} for key, tool in program.tools.items()}
        self._tools[program] = by_key
        for key, spec in program.spec.tools.items():
            if spec.mcp:
                from cogloom.tools.mcp_server import McpServer

                self._servers.append(McpServer(key, spec, program.folder, secrets))
                self.started.append(key)
                by_key[key] = await self._servers[-1].open()

    def tools_of(self, program: Program, allowed: Sequence[str] | None = None) -> dict[str, Tool]:
        """Returns a graph's tools by name. `allowed` narrows them, by their names or by their servers' keys."""
        return {
            name: tool
            for key, tools in self._tools[program].items()
            for name, tool in tools.items()
            if allowed is None or key in allowed or name in allowed
        }

    async def close(self) -> None:
        opened = [*self._servers, *self.opened_by_hooks.values()]
        self._servers = []
        self.opened_by_hooks = {}
        await asyncio.gather(*(each.close() for each in opened))


def find_tool(name: str, tools: Mapping[str, Tool]) -> Tool:
    """Returns the tool of a name, or raises ToolError. An MCP server's tool also answers to its own name there."""
    if name in tools:
        return tools[name]
    matching = [tool for tool in tools.values() if tool.own_name == name]
    if len(matching) == 1:
        return matching[0]
    candidates = [tool.info.name for tool in matching] or list(tools)  # Several servers may have that name.
    raise ToolError(f'There is no tool "{name}" here. {suggest(name, candidates)}')
