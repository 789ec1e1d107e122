"""Lets a model call tools, round by round, until it has something to say."""

from dataclasses import dataclass, field
from typing import Any

from cogloom.compaction.transcripts import as_results
from cogloom.core.context import Context
from cogloom.core.messages import Message, Reply, ToolCall
from cogloom.core.tool_result import ToolResult
from cogloom.util.concurrency import in_parallel
from cogloom.util.schemas import Schema
from cogloom.util.values import as_text, to_json

_PARALLEL_CALLS = 8
STALLED = "it stalled: it repeated a call and got the same result"
OUT_OF_ROUNDS = "it was still calling tools when its rounds ran out"


@dataclass
class ToolLoop:
    ctx: Context
    rounds: int
    max_result_characters: int
    shape: Schema | None = None  # Of the answer, which is then kept in `data`.
    data: Any = None
    outcomes: list[ToolResult] = field(default_factory=list)
    is_stalled: bool = False
    is_spent: bool = False  # It used every round.

    async def run(self, messages: list[Message], first_choice: str = "auto", *, is_answer: bool = False) -> Reply:
        """An answer is streamed, and is asked for even after a stall."""
        ctx, messages = self.ctx, list(messages)
        seen: set[str] = set()  # Since the last outcome that was new. After an edit, the same test is worth running.
        for turn in range(self.rounds):
            reply = await self._turn(messages, "auto" if turn else first_choice, is_answer and not self.shape)
            if not reply.tool_calls or reply.fault:
                return await self.answer(messages) if self.shape else reply
            outcomes = await in_parallel(self._obey, reply.tool_calls, _PARALLEL_CALLS)
            latest = {outcome.fingerprint for outcome in outcomes}
            is_news = not latest <= {outcome.fingerprint for outcome in self.outcomes}
            self.outcomes += outcomes
            messages.append(reply.message())
            for call, outcome in zip(reply.tool_calls, outcomes, strict=True):
                content = outcome.shown(self.max_result_characters)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
            if latest <= seen:
                self.is_stalled = True
                if not is_answer:
                    return reply
                break
            seen = latest if is_news else seen | latest
        self.is_spent = not self.is_stalled
        if self.shape:
            return await self.answer(messages)
        return await ctx.chat(messages, tools=ctx.tools, choice="none", stream=is_answer)

    async def answer(self, messages: list[Message], may_cut: bool | None = None) -> Reply:
        """With no tools on offer. Some servers then refuse tool calls in the messages, so those become text."""
        if self.shape is None:
            return await self.ctx.chat(as_results(messages), stream=True, may_cut=may_cut)
        self.data = to_json(await self.ctx.model(as_results(messages), schema=self.shape, may_cut=may_cut))
        return Reply(text=as_text(self.data))

    async def _turn(self, messages: list[Message], choice: str, stream: bool) -> Reply:
        return await self.ctx.chat(messages, tools=self.ctx.tools, choice=choice, stream=stream)

    async def _obey(self, call: ToolCall) -> ToolResult:
        return await self.ctx.run_tool(call.name, call.arguments, self.max_result_characters)
