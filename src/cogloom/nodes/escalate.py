"""`escalate`: says why the agent cannot settle the task, and sends the run on to its best answer."""

from __future__ import annotations

from cogloom.core.escalation import verdict_doubt
from cogloom.core.node import node
from cogloom.core.state import State, Update


@node(writes=["escalation"], routes=["answered", "give_up"])
async def escalate(state: State) -> Update:
    failure = state["error"]["message"] if "error" in state else None
    return {
        "escalation": verdict_doubt(state) or failure or "The graph asked for a person.",
        "route": "give_up",
    }
