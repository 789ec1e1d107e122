"""The tool loop for a small model, which acts on guesses, gives up at once, and repeats what it has done."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from cogloom.core.messages import Message, Reply, ToolCall
from cogloom.core.tool_result import ToolResult
from cogloom.nodes.loop.tool_loop import ToolLoop
from cogloom.util.values import shorten


@dataclass
class SmallToolLoop(ToolLoop):
    """It is only ever made to call tools that are read-only. Whether to act is left to the model."""

    log: Sequence[str] = ()  # Of earlier attempts at the same step.
    _put_aside: list[Message] = field(default_factory=list)

    @property
    def undone(self) -> str | None:
        """An action that failed and was not tried again. The model would say that all is done."""
        last = {each.tool: each for each in self.outcomes if not self._is_harmless(each.tool)}
        return next((shorten(each.error, 300) for each in last.values() if each.error), None)

    async def _turn(self, messages: list[Message], choice: str, stream: bool) -> Reply:
        ctx = self.ctx
        harmless = [tool for tool in ctx.tools if tool.read_only]
        if not self.outcomes:
            choice = "auto" if choice == "expected" and not harmless else choice
            return await ctx.chat(messages, tools=harmless or ctx.tools, choice=choice, think=True)
        *earlier, last = self.outcomes
        put_aside, self._put_aside = self._put_aside, []
        is_miss = last.error or last.is_empty
        if put_aside and not is_miss:
            del self.outcomes[-2]  # In the finding, it would mislead the judge too.
        if is_miss and last not in earlier and messages[-2]["role"] == "assistant":
            others = [tool for tool in harmless if tool.name != last.tool]
            if put_aside:
                messages[-2:] = put_aside
            elif self._is_harmless(last.tool) and others:
                # It may have picked the wrong tool. Shown the miss, it would give up, so it picks again without it.
                self._put_aside, messages[-2:] = messages[-2:], []
                return await ctx.chat(messages, tools=others, choice="expected", think=True)
            elif last.error:
                # Left to itself, it would try some other action in the place of this one.
                messages[-1] = {**messages[-1], "content": f"{messages[-1]['content']}\nTry again, if that is safe."}
                same = [tool for tool in ctx.tools if tool.name == last.tool or tool in harmless]
                return await ctx.chat(messages, tools=same or ctx.tools, choice=choice, think=True)
        return await ctx.chat(messages, tools=ctx.tools, choice=choice, think=True)

    async def _obey(self, call: ToolCall) -> ToolResult:
        if self._is_harmless(call.name):
            outcome = await super()._obey(call)
            return await super()._obey(call) if outcome.error else outcome
        with suppress(ValueError):
            if first := self._done_before(call.name, call.parsed()):
                self.ctx.note(
                    f'The model asked for the same call of "{call.name}" again, and was given the first result.'
                )
                return first
        return await super()._obey(call)

    def _is_harmless(self, name: str) -> bool:
        return any(tool.read_only and tool.name == name for tool in self.ctx.tools)

    def _done_before(self, tool: str, arguments: dict[str, Any]) -> ToolResult | None:
        own = (replace(e) for e in self.outcomes if (e.tool, e.arguments, e.error) == (tool, arguments, None))
        opening = ToolResult(tool, arguments, "?").line(self.max_result_characters).removesuffix("?")
        logged = (
            ToolResult(tool, arguments, line.removeprefix(opening)) for line in self.log if line.startswith(opening)
        )
        return next(own, None) or next(logged, None)
