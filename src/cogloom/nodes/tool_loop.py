"""Lets a model call tools, round by round, until it has something to say."""

from __future__ import annotations

from dataclasses import dataclass, field

from cogloom.core.chat import Message, Reply, ToolCall
from cogloom.core.concurrency import in_parallel
from cogloom.core.inner_context import InnerContext
from cogloom.core.values import shorten
from cogloom.nodes.evidence import Outcome
from cogloom.nodes.lookup import outcome_of

_PARALLEL_CALLS = 8


@dataclass
class ToolLoop:
    ctx: InnerContext
    rounds: int
    max_result_characters: int
    outcomes: list[Outcome] = field(default_factory=list)
    is_stalled: bool = False

    async def run(self, messages: list[Message], first_choice: str = "auto", *, is_answer: bool = False) -> Reply:
        """An answer is streamed, and is asked for even after a stall."""
        ctx, messages = self.ctx, list(messages)
        for turn in range(self.rounds):
            choice = "auto" if turn else first_choice
            reply = await ctx.converse(messages, tools=ctx.tools, choice=choice, stream=is_answer)
            if not reply.tool_calls or reply.fault:
                return reply
            seen = {outcome.fingerprint for outcome in self.outcomes}
            outcomes = await in_parallel(self._obey, reply.tool_calls, _PARALLEL_CALLS)
            self.outcomes += outcomes
            messages.append(reply.message())
            for call, outcome in zip(reply.tool_calls, outcomes, strict=True):
                content = outcome.shown(self.max_result_characters)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
            if all(outcome.fingerprint in seen for outcome in outcomes):
                self.is_stalled = True
                if not is_answer:
                    return reply
                break
        return await ctx.converse(messages, tools=ctx.tools, choice="none", stream=is_answer)

    async def _obey(self, call: ToolCall) -> Outcome:
        try:
            arguments = call.parsed()
        except ValueError as error:
            written = shorten(call.arguments, 300)
            message = f'The tool "{call.name}" was not run. Its arguments are not a JSON object ({error}): {written}'
            return Outcome(call.name, call.arguments, error=message)
        return await outcome_of(self.ctx, call.name, arguments)
