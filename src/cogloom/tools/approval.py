"""Decides whether a call has to wait for a person."""

import inspect
from typing import Any

from cogloom.core.context import Context
from cogloom.tools.base import Tool
from cogloom.util.concurrency import invoke
from cogloom.util.errors import describe


async def needs_approval(tool: Tool, arguments: dict[str, Any], ctx: Context) -> bool:
    approval = tool.spec.approval
    if approval is None or (approval.tools is not None and tool.own_name not in approval.tools):
        return False
    if approval.when is None:
        return True
    try:
        return bool(await invoke(approval.when, **_asked_for(approval.when, arguments, ctx)))
    except Exception as error:
        ctx.note(f"The condition for approving {tool.info.name} failed ({describe(error)}), so a person is asked.")
        return True


def _asked_for(condition: Any, arguments: dict[str, Any], ctx: Context) -> dict[str, Any]:
    """A condition names the arguments that it wants. `arguments` gets them all, and `ctx` the context."""
    parameters = inspect.signature(condition).parameters
    offered = {"arguments": arguments, "args": arguments, "ctx": ctx, **arguments}
    rest = arguments if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else {}
    named = [name for name, each in parameters.items() if each.kind is not each.VAR_KEYWORD]
    return rest | {name: offered[name] for name in named if name in offered}
