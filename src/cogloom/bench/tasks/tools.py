"""The worlds' methods as a graph's tools. Each case has its own world, in its tool context."""

import inspect
from functools import partial, wraps
from random import Random
from typing import Any

from cogloom.bench.tasks.world import World
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.core.context import Context
from cogloom.core.state import State
from cogloom.util.errors import ToolError
from cogloom.util.values import digest

FAULT = "503 Service Unavailable. Nothing was changed."


def perform(scene: Any, tool: str, arguments: dict[str, Any]) -> Any:
    """Calls a tool of the case's world, unless the call is drawn to fail its first try.

    That draw depends only on the case and the call, so all agents meet the same faults.
    """
    call_digest = digest(tool, sorted(arguments.items()))
    if call_digest not in scene["tried"]:
        scene["tried"].append(call_digest)
        if Random(f"{scene['seed']} {call_digest}").random() < scene["faults"]:
            raise ToolError(FAULT)
    world = WORLDS[scene["world"]](scene["data"])
    return getattr(world, tool)(**arguments)


def declared(world: type[World]) -> dict[str, Any]:
    """Returns a world's part of a graph's `tools`."""
    return {
        name: {"use": _make_tool(world, name), "read_only": name in world.readers, "validate": partial(_is_in, world)}
        for name in (*world.readers, *world.writers)
    }


def _is_in(world: type[World], state: State, ctx: Context) -> bool:
    return bool(ctx.tool_context["world"] == world.name)


def _make_tool(world: type[World], name: str) -> Any:
    method = getattr(world, name)

    @wraps(method)
    async def tool(ctx: Context, **arguments: Any) -> Any:
        return perform(ctx.tool_context, name, arguments)

    # The tool takes `ctx` where the method takes `self`.
    parameters = list(inspect.signature(method, eval_str=True).parameters.values())
    parameters[0] = inspect.Parameter("ctx", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Context)
    tool.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    tool.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return tool
