"""The tool loop for a small model, which acts on guesses, gives up at once, and repeats what it has done."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from cogloom.core.chat import Message, Reply
from cogloom.nodes.evidence import Outcome
from cogloom.nodes.tool_loop import ToolLoop


class GuidedLoop(ToolLoop):
    """It is only ever made to call tools that are idempotent. Whether to act is left to the model."""

    async def _turn(self, messages: list[Message], choice: str, stream: bool) -> Reply:
        ctx, last = self.ctx, self.outcomes[-1] if self.outcomes else None
        harmless = [tool for tool in ctx.tools if tool.name in ctx.idempotent]
        if last is None:
            return await ctx.converse(messages, tools=harmless or ctx.tools, choice=choice, thinks=True)
        is_first_miss = not any(each.error or each.is_empty for each in self.outcomes[-2:-1])
        others = [tool for tool in harmless if last.error or tool.name != last.tool]  # It may be the wrong tool.
        if is_first_miss and others and last.tool in ctx.idempotent and (last.error or last.is_empty):
            return await ctx.converse(messages, tools=others, choice="expected", thinks=True)
        return await ctx.converse(messages, tools=ctx.tools, choice=choice, thinks=True)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Outcome:
        for earlier in self.outcomes if tool not in self.ctx.idempotent else ():
            if (earlier.tool, earlier.arguments, earlier.error) == (tool, arguments, None):
                self.ctx.note(f'The model asked for the same call of "{tool}" again, and was given the first result.')
                return replace(earlier)
        return await super()._call(tool, arguments)
