"""An MCP server whose tool returns the picture that its command line names."""

import sys

from mcp.server.mcpserver import Image, MCPServer

server = MCPServer("pictures")


@server.tool(structured_output=False)
def look():
    """Takes a picture of the screen."""
    return ["The screen:", Image(path=sys.argv[1])]


server.run()
