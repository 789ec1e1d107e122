"""Asks a user's function about a call's arguments, as `read_only` and an approval's `when` do."""

import inspect
from collections.abc import Callable
from typing import Any

from cogloom.core.context import Context
from cogloom.tools.base import Tool
from cogloom.util.concurrency import invoke
from cogloom.util.errors import describe


async def is_action(tool: Tool, arguments: dict[str, Any], ctx: Context) -> bool:
    """Tells whether a call may change something. If the tool's `read_only` function fails, it may."""
    if not callable(tool.spec.read_only):
        return not tool.is_read_only
    try:
        return not await condition_holds(tool.spec.read_only, arguments, ctx)
    except Exception as error:
        ctx.note(f"The read_only function of {tool.info.name} failed ({describe(error)}), so the call is an action.")
        return True


async def condition_holds(condition: Callable[..., Any], arguments: dict[str, Any], ctx: Context) -> bool:
    """Calls a condition with the arguments that it names. `arguments` gets them all, and `ctx` the context."""
    offered = {"arguments": arguments, "ctx": ctx, **arguments}
    given: dict[str, Any] = {}
    for name, parameter in inspect.signature(condition).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given = arguments | given
        elif name in offered:
            given[name] = offered[name]
    return bool(await invoke(condition, **given))
