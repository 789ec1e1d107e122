"""One tool call: validated, timed and recorded."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

from cogloom.core.context import Context
from cogloom.core.errors import ToolError, describe
from cogloom.core.events import ToolFinished, ToolStarted
from cogloom.core.journal import Journal
from cogloom.core.values import to_json
from cogloom.tools.base import Tool


async def call_tool(
    tool: Tool, arguments: dict[str, Any], journal: Journal, context_for: Callable[[str], Context]
) -> Any:
    name = tool.info.name
    try:
        act = tool.bind(arguments)
    except ValueError as error:
        raise ToolError(f'The tool "{name}" was not run, because its arguments are wrong: {error}') from None
    written = to_json(arguments, fallback=str)
    call = journal.name_call(name, written)
    journal.emit(ToolStarted(call=call, tool=name, arguments=written))
    started = time.monotonic()

    def finish(**outcome: Any) -> None:
        journal.emit(ToolFinished(call=call, tool=name, seconds=round(time.monotonic() - started, 3), **outcome))

    timer = asyncio.timeout(tool.spec.timeout)
    try:
        async with timer:
            result = journal.secrets.scrub(to_json(await act(context_for(call)), fallback=str))
    except Exception as error:
        reason = f"timed out after {tool.spec.timeout:g} s" if timer.expired() else f"failed: {describe(error)}"
        message = journal.secrets.scrub(to_json(f'The tool "{name}" {reason}'))
        finish(error=message)
        raise ToolError(message) from error
    finish(result=result)
    return result
