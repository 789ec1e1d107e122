"""What a run can reach and must close again: its tools, its MCP servers and its agents' runtimes."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cogloom.core.concurrency import invoke
from cogloom.core.errors import InputError, Problem, SetupError, ToolError, suggest
from cogloom.core.secrets import Secrets, secrets_in
from cogloom.graphs.program import Program
from cogloom.graphs.roles import Roles
from cogloom.tools.base import Tool
from cogloom.tools.function import FunctionTool

if TYPE_CHECKING:
    from cogloom.memory.store import Store
    from cogloom.runtime.runtime import Outfit, Runtime
    from cogloom.tools.mcp_server import McpServer


class Toolbox:
    def __init__(self, keeper: Toolbox | None = None) -> None:
        """With a keeper, agents' runtimes are that one's, and outlast this toolbox."""
        self._keeper = keeper
        self._tools: dict[Program, dict[str, dict[str, Tool]]] = {}  # By graph, then by key in `tools`.
        self._servers: list[McpServer] = []
        self._runtimes: dict[Program, Runtime] = {}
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

    async def runtime_for(self, program: Program, roles: Roles, folder: Path) -> Runtime:
        """The Agent that the graph belongs to, or else a runtime that lasts as long as this toolbox."""
        from cogloom.runtime.runtime import Runtime

        if self._keeper and (kept := self._keeper.running(program)):
            return kept
        program = program.whole or program
        if not program.runtime and program not in self._runtimes:
            outfit = outfit_of(program, roles, folder)
            runtime = Runtime(outfit)
            runtime._admit()
            self._runtimes[program] = runtime
            try:
                await runtime._wear(outfit)
            except BaseException:
                await self._runtimes.pop(program)._close()
                raise
        return program.runtime or self._runtimes[program]

    async def start_agents(self, program: Program, roles: Roles, folder: Path) -> None:
        """Their tasks run even if no message is routed to them. One that cannot start says so when one is."""
        for each, its_roles in roles.walk(program):
            with suppress(InputError):
                if each.is_agent:
                    await self.runtime_for(each, its_roles, folder)

    def running(self, program: Program) -> Runtime | None:
        kept = self._keeper.running(program) if self._keeper else None
        return kept or program.runtime or self._runtimes.get(program.whole or program)

    def of(self, program: Program, allowed: Sequence[str] | None = None) -> dict[str, Tool]:
        return {
            name: tool
            for key, tools in self._tools[program].items()
            for name, tool in tools.items()
            if allowed is None or key in allowed or name in allowed
        }

    async def close(self) -> None:
        servers, self._servers = self._servers, []
        runtimes, self._runtimes = self._runtimes.values(), {}
        await asyncio.gather(*(server.close() for server in servers), *(runtime._close() for runtime in runtimes))


async def index_folders(program: Program, roles: Roles, folder: Path) -> None:
    for each, its_roles in roles.walk(program):
        for tool in each.tools.values():
            if isinstance(tool, FunctionTool) and tool.spec.use == "search_documents":
                from cogloom.tools.search import index_documents

                with suppress(SetupError):
                    await invoke(index_documents, tool.settings["path"], store_for(its_roles, folder))


def store_for(roles: Roles, folder: Path) -> Store:
    from cogloom.memory.store import Store

    if isinstance(embedder := roles.embedder, Problem):
        raise SetupError(str(embedder))
    return Store(folder, embedder)


def outfit_of(program: Program, roles: Roles, folder: Path) -> Outfit:
    from cogloom.runtime.runtime import Outfit

    name = program.character.name if program.character else program.name
    masked = [*program.secrets, *secrets_in(os.environ.get("OPENAI_API_KEY", ""), "api_key")]
    secrets = program.reading.secrets if program.reading else {}
    return Outfit(name, program.character, program.plugins, store_for(roles, folder), secrets, masked)


def named(name: str, tools: Mapping[str, Tool]) -> Tool:
    """A server's tool also answers to its own name, where no other tool has that name."""
    matching = [tools[name]] if name in tools else [tool for tool in tools.values() if tool.own_name == name]
    if len(matching) != 1:
        raise ToolError(f'There is no tool "{name}" here. {suggest(name, [t.info.name for t in matching] or tools)}')
    return matching[0]
