"""A real MCP server that keeps state, and can fail, hang and die. With a port and a transport, it serves HTTP."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent
from pydantic import WithJsonSchema

server = MCPServer("test")
total = 0


@server.tool()
def add(n: int) -> int:
    """Adds to a running total."""
    global total
    total += n
    return total


@server.tool()
def environment(name: str) -> dict[str, str | None]:
    return {name: os.environ.get(name)}


@server.tool()
def fail() -> str:
    raise ToolError("the ledger is closed")


@server.tool()
async def hang() -> str:
    time.sleep(600)  # Blocks the server's loop, so that only a signal ends it.
    return "late"


@server.tool()
def die() -> str:
    print("out of memory", file=sys.stderr, flush=True)
    os._exit(1)


@server.tool()
def large() -> str:
    return "x" * 2**21


@server.tool()
def ticket(is_open: bool) -> CallToolResult:
    text = TextContent(type="text", text="Reboot the VPN")
    return CallToolResult(content=[text], structured_content={"id": 7}, is_error=not is_open)


@server.tool()
def odd(
    at: Annotated[Any, WithJsonSchema({"type": "array", "items": [{"type": "number"}]})] = None,
    name: Annotated[Any, WithJsonSchema({"type": "string", "pattern": r"^\p{L}+$"})] = None,
) -> list[str]:
    """Its schema has a tuple of draft 7, and a pattern that Python cannot read."""
    return [str(at), str(name)]


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run(sys.argv[2], host="127.0.0.1", port=int(sys.argv[1]))
    else:
        with Path("pids").open("a") as file:
            print(os.getpid(), file=file)
        server.run()
