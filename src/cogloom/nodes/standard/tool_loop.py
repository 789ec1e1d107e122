"""Lets a model call tools, round by round, until it has something to say or an action has to be judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.compaction.transcripts import as_results
from cogloom.core.attachments import with_text
from cogloom.core.context import Context
from cogloom.core.messages import Message, Reply, ToolCall, ToolInfo, text_of
from cogloom.core.record_reading import READ_RECORD
from cogloom.core.transcript import ProposedCall
from cogloom.loop import Stretch
from cogloom.loop.repeats import POLL_SECONDS, why_stalled
from cogloom.util.schemas import Schema
from cogloom.util.values import as_text, to_json

_COUNTDOWN = 5  # With so few rounds left, the model is reminded after each.


def _tool_taking_text(name: str, description: str, parameter: str) -> ToolInfo:
    parameters = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return ToolInfo(name, description, parameters, idempotent=True, read_only=True)


ASK_USER = _tool_taking_text(
    "ask_user",
    "Asks the user and waits for the answer. It is for the middle of a step. Otherwise just reply with the question.",
    "question",
)
REQUEST_PLAN = _tool_taking_text(
    "request_plan",
    "Has the task split into steps. It is only for a large task, with parts that can be done side by side.",
    "reason",
)


@dataclass
class ToolLoop:
    """Asks a model again after each round of its tool calls, for up to `rounds` rounds of one stretch."""

    stretch: Stretch
    opening: list[Message]  # What comes before the stretch's own rounds.
    rounds: int
    loop_tools: Sequence[ToolInfo] = ()  # Of ASK_USER and REQUEST_PLAN, those that it offers.
    streams: bool = False  # Its text is the answer, as long as no action has been proposed.
    shape: Schema | None = None  # Of the answer, which is then kept in `data`.
    poll_seconds: float = POLL_SECONDS
    counts_down: bool = False  # Its last results say how many rounds are left.
    data: Any = None
    is_spent: bool = False  # It used every round.
    must_answer: bool = False  # Its model is to have no further round.
    plan_request: str | None = None  # Why its model wants a plan.

    def __post_init__(self) -> None:
        self.stretch.polls = self.poll_seconds > 0

    @property
    def ctx(self) -> Context:
        return self.stretch.ctx

    @property
    def messages(self) -> list[Message]:
        own = self.stretch.own_messages
        if self.counts_down:
            own = self._with_countdown(own)
        if self.stretch.step:
            own = own[1:]  # The first says what the step is, which the opening does already.
        return [*self.opening, *own]

    @property
    def stall(self) -> str | None:
        """Why its model has to be stopped for repeating itself, if it has."""
        return why_stalled(self.stretch.rounds, self.poll_seconds)

    @property
    def undone(self) -> str | None:
        """A failure that the model's report would hide. Only `SmallToolLoop` looks for one."""
        return None

    async def run(self, first_choice: str = "auto") -> Reply | None:
        """Returns the model's last reply, or None if the loop stopped for a verdict or for a plan.

        `first_choice` is the tool choice of the stretch's first round, as `ctx.chat` takes it.
        """
        if not await self.stretch.carry_on():
            return None
        while self.stretch.turns < self.rounds and not self._is_stopped:
            reply = await self._take_turn("auto" if self.stretch.turns else first_choice)
            if not reply.tool_calls or reply.fault:  # The calls of a reply that was cut off or refused are not made.
                if self.shape:  # Typed data takes a request of its own.
                    return await self.answer(self.messages)
                return reply
            if not await self._act_on(reply):
                return None
        return await self._close()

    async def _close(self) -> Reply:
        """Returns the last reply when a tool has ended the turn, or the model has stalled or used all its rounds."""
        ending = self.stretch.ending
        if ending and ending.words and not self.shape:
            return Reply(text=ending.words)
        if self.stall and self.stretch.step:  # A stalled step needs no report. A user still needs a reply.
            return Reply()
        self.is_spent = not self._is_stopped
        if self.shape:
            return await self.answer(self.messages)
        # If an evaluator follows, it has to hear of this trouble first.
        streams = self._may_stream and not self.ctx.onward.keeps_replies
        tools = self._tools_for(self.messages)
        return await self.ctx.chat(self._closing_messages, tools=tools, choice="none", stream=streams)

    async def answer(self, messages: list[Message], may_cut: bool | None = None) -> Reply:
        """Has the model answer with no tools on offer: in text or, with `shape`, in typed data.

        Some servers then refuse tool calls among the messages, so those are turned into text.
        """
        if self.shape is None:
            return await self.ctx.chat(as_results(messages), stream=self.streams, may_cut=may_cut)
        self.data = to_json(await self.ctx.model(as_results(messages), schema=self.shape, may_cut=may_cut))
        return Reply(text=as_text(self.data))

    @property
    def _is_stopped(self) -> bool:
        return bool(self.must_answer or self.stall or self.stretch.ending)

    def _with_countdown(self, messages: list[Message]) -> list[Message]:
        """Returns the messages with a line after each of the last rounds that says how many were left then.

        A round keeps its line in later requests, so that they begin as this one does.
        """
        used = self.stretch.turns
        counted = list(messages)
        for at in reversed(range(len(messages))):
            left = self.rounds - used
            if left > min(_COUNTDOWN, used):  # The countdown begins when few are left, and half are used.
                break
            is_followed_by_a_result = at + 1 < len(messages) and messages[at + 1]["role"] == "tool"
            if messages[at]["role"] == "tool" and not is_followed_by_a_result:
                counted[at] = with_text(messages[at], f"{text_of(messages[at]['content'])}\n\n{_rounds_left(left)}")
                used -= 1
        return counted

    @property
    def _closing_messages(self) -> list[Message]:
        return self.messages

    def _tools_for(self, messages: list[Message]) -> list[ToolInfo]:
        """Returns the tools on offer. `read_record` is among them once the prompt leaves something out."""
        tools = [*self.ctx.tools, *self.loop_tools]
        has_name = any(tool.name == READ_RECORD.name for tool in tools)
        if self.ctx.tools and not has_name and self.stretch.view.leaves_out_some_of(messages):
            tools.append(READ_RECORD)
        return tools

    @property
    def _may_stream(self) -> bool:
        # After an action, an evaluator will judge the reply, and may send it back.
        is_held = self.ctx.onward.keeps_replies and any(each.actions for each in self.stretch.rounds)
        return self.streams and not self.shape and not is_held

    async def _take_turn(self, choice: str) -> Reply:
        messages = self.messages
        return await self.ctx.chat(messages, tools=self._tools_for(messages), choice=choice, stream=self._may_stream)

    async def _act_on(self, reply: Reply) -> bool:
        """Does what a reply asks for, and returns False if the loop has to stop for a verdict or a plan.

        A question or a request for a plan comes first, and alone.
        """
        own = {tool.name for tool in self.loop_tools}
        call = next((each for each in reply.tool_calls if each.name in own), None)
        if call is None:
            return await self.stretch.call(reply)
        if call.name == REQUEST_PLAN.name:
            self.plan_request = _text_in(call, "The task needs a plan.")
            return False
        await self.stretch.ask(_text_in(call, reply.text or "How should I go on?"))
        return True


def _rounds_left(left: int) -> str:
    if left > 0:
        return f"[Rounds of tool calls left: {left}]"
    return "[No rounds of tool calls are left. Say what was done, and what was not.]"


def _text_in(call: ToolCall, otherwise: str) -> str:
    """Returns the text in a call's arguments, whatever the model has named them, or `otherwise` if there is none."""
    return " ".join(map(as_text, ProposedCall.of(call).arguments.values())).strip() or otherwise
