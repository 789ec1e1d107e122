"""The tool loop for a small model, which acts on guesses, gives up at once, and repeats what it has done."""

from dataclasses import dataclass
from typing import Any

from cogloom.core.messages import Message, Reply, ToolCall, ToolInfo
from cogloom.core.tool_result import ToolResult
from cogloom.core.transcript import ProposedCall, Round
from cogloom.loop import Stretch
from cogloom.loop.action_rules import refusal_of
from cogloom.nodes.standard.tool_loop import ToolLoop
from cogloom.util.values import shorten
from cogloom.util.words import specifics_in

_CLOSING = "No more calls can be made. Tell the user what was done and what was not, and why. Ask for what you lack."


@dataclass
class SmallToolLoop(ToolLoop):
    """It is only ever made to call tools that are read-only. Whether to act is left to the model."""

    _put_aside: Round | None = None  # A lookup that missed, and that the model is choosing again without seeing.

    def __post_init__(self) -> None:
        self.poll_seconds = 0  # When it repeats a call, it is stuck.
        self.counts_down = False
        self._run_once = self.stretch.run_call
        self.stretch.run_call = self._run_call
        if not self.stretch.step and self._has_a_task:
            self.opening = _as_a_step(self.opening, self.stretch.work.task)

    @property
    def _has_a_task(self) -> bool:
        """Words such as "yes" or "thank you" name nothing to look up."""
        task = self.stretch.work.task
        return bool(specifics_in(task)) or "?" in task

    @property
    def undone(self) -> str | None:
        """An action that failed and was not tried again. The model would say that all is done."""
        last = {each.tool: each for each in self.stretch.outcomes if not self._is_harmless(each.tool)}
        return next((shorten(each.error, 300) for each in last.values() if each.error), None)

    @property
    def _closing_messages(self) -> list[Message]:
        """Unless it is told that its calls are over, it makes their results up."""
        if self.stretch.step:
            return self.messages
        return [*self.messages, {"role": "user", "content": _CLOSING}]

    @property
    def _tools(self) -> list[ToolInfo]:
        return list(self.ctx.tools)

    async def _take_turn(self, choice: str) -> Reply:
        tools = list(self.ctx.tools)
        harmless = [tool for tool in tools if tool.read_only]
        rounds = self.stretch.rounds
        if not rounds:
            return await self._take_first_turn(choice, harmless)
        if not rounds[-1].results:
            return await self._choose(tools, choice)
        *earlier, last = self.stretch.outcomes
        is_miss = bool(last.error or last.is_empty)
        if put_aside := self._put_aside:
            self._put_aside = None
            self.stretch.forget(rounds[-1] if is_miss else put_aside)
            self.rounds -= 1
            return await self._choose(tools, choice)
        if not is_miss or last in earlier or len(rounds[-1].results) > 1:
            return await self._choose(tools, choice)
        others = [tool for tool in harmless if tool.name != last.tool]
        if self._is_harmless(last.tool) and others:
            # It may have picked the wrong tool. Shown the miss, it would give up, so it picks again without it.
            self._put_aside = rounds[-1]
            return await self.ctx.chat(self.messages[:-2], tools=others, choice="expected", think=True)
        if not last.error:
            return await self._choose(tools, choice)
        # Left to itself, it would try some other action in the place of this one.
        *before, error = self.messages
        urged = error | {"content": f"{error['content']}\nTry again, if that is safe."}
        same = [tool for tool in tools if tool.name == last.tool or tool.read_only]
        return await self.ctx.chat([*before, urged], tools=same or tools, choice=choice, think=True)

    async def _take_first_turn(self, choice: str, harmless: list[ToolInfo]) -> Reply:
        if choice == "auto" and not self.stretch.step:
            has_looked = bool(self.stretch.work.transcript.rounds)
            if has_looked or not self._has_a_task:
                return await self._choose(list(self.ctx.tools), choice)
            choice = "expected"
        if choice == "expected" and not harmless:
            choice = "auto"
        return await self._choose(harmless or list(self.ctx.tools), choice)

    async def _choose(self, tools: list[ToolInfo], choice: str) -> Reply:
        return await self.ctx.chat(self.messages, tools=tools, choice=choice, think=True)

    async def _follow(self, reply: Reply) -> bool:
        """A call that was made or refused already is not put to an evaluator again."""
        known = [result for call in reply.tool_calls if (result := self._result_before(call))]
        if len(known) == len(reply.tool_calls):
            self.stretch.answer(reply, known)
            return True
        if refusal_of(list(map(ProposedCall.of, reply.tool_calls)), self.stretch.items):
            self.must_answer = True
            return True
        return await self.stretch.call(reply)

    async def _run_call(self, call: ToolCall, doubt: str | None) -> ToolResult:
        outcome = self._result_before(call) or await self._run_once(call, doubt)
        if outcome.error and self._is_harmless(call.name):
            return await self._run_once(call, doubt)
        return outcome

    def _is_harmless(self, name: str) -> bool:
        return any(tool.read_only and tool.name == name for tool in self.ctx.tools)

    def _result_before(self, call: ToolCall) -> ToolResult | None:
        """Returns the result of the same action, if this stretch, an earlier try or a dropped step has made it."""
        if self._is_harmless(call.name):
            return None
        work = self.stretch.work
        goal = self.stretch.step.goal if self.stretch.step else work.task
        log = [line for finding in work.findings if finding.goal == goal for line in finding.log]
        arguments = ProposedCall.of(call).arguments
        opening = ToolResult(call.name, arguments, "?").line(self.stretch.characters).removesuffix("?")
        outcomes = [*self.stretch.outcomes, *(result for each in work.unreported_rounds for result in each.results)]
        made = [e for e in outcomes if (e.tool, e.arguments, e.error) == (call.name, arguments, None)]
        made += [
            ToolResult(call.name, arguments, line.removeprefix(opening)) for line in log if line.startswith(opening)
        ]
        if not made:
            return None
        self.ctx.note(f'The model asked for the same call of "{call.name}" again, and was given the first result.')
        return made[0]


def _as_a_step(messages: list[Message], task: str) -> list[Message]:
    """Told that the request is its step, a small model does it. Otherwise it often only says what should be done."""
    asked = {"role": "user", "content": task}
    return [asked | {"content": f"Your step: {task}"} if each == asked else each for each in messages]


def tool_loop_for(stretch: Stretch, *arguments: Any, **settings: Any) -> ToolLoop:
    """Returns the loop that suits the profile of the node's model."""
    if stretch.ctx.model_profile.needs_help_with_tools and stretch.ctx.tools:
        return SmallToolLoop(stretch, *arguments, **settings)
    return ToolLoop(stretch, *arguments, **settings)
