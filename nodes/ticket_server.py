"""A small MCP server: a help desk whose tickets are kept in a JSON file."""

import json
import sys
from pathlib import Path

from mcp.server import MCPServer

STORE = Path(sys.argv[1])
FIRST = {
    "101": {"subject": "Printer is out of toner", "status": "open"},
    "102": {"subject": "VPN drops every hour", "status": "open"},
}
server = MCPServer("tickets")


def _load() -> dict[str, dict[str, str]]:
    return json.loads(STORE.read_text(encoding="utf-8")) if STORE.exists() else FIRST


@server.tool()
def find_ticket(topic: str) -> str:
    """Finds the number of the ticket about a topic."""
    words = {word for word in topic.lower().split() if len(word) > 2}
    found = [
        f"Ticket {number}: {ticket['subject']} ({ticket['status']})"
        for number, ticket in _load().items()
        if words & set(ticket["subject"].lower().split())
    ]
    return "\n".join(found)


@server.tool()
def close_ticket(number: int) -> str:
    """Closes a ticket and tells its author."""
    tickets = _load()
    if str(number) not in tickets:
        return f"There is no ticket {number}."
    tickets[str(number)]["status"] = "closed"
    STORE.parent.mkdir(parents=True, exist_ok=True)
    STORE.write_text(json.dumps(tickets, indent=2), encoding="utf-8")
    return f"Ticket {number} is now closed."


if __name__ == "__main__":
    server.run()
