"""The tool loop for a small model, which acts on guesses, gives up at once, and repeats what it has done."""

from dataclasses import dataclass
from typing import Any

from cogloom.core.messages import Message, Reply, ToolCall, ToolInfo
from cogloom.core.tool_result import ToolResult
from cogloom.core.transcript import ProposedCall, Round
from cogloom.loop import Stretch
from cogloom.loop.action_rules import why_refused_before
from cogloom.nodes.standard.tool_loop import ToolLoop
from cogloom.util.values import shorten
from cogloom.util.words import specifics_in

_CLOSING = "No more calls can be made. Tell the user what was done and what was not, and why. Ask for what you lack."


@dataclass
class SmallToolLoop(ToolLoop):
    """A tool loop that steers a small model: to look things up first, to retry a miss, and never to act twice.

    It only ever presses the model to call tools that are read-only. Whether to act is left to the model.
    """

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
        """Whether the input asks or names something to look up, as "yes" or "thank you" does not."""
        task = self.stretch.work.task
        return bool(specifics_in(task)) or "?" in task

    @property
    def undone(self) -> str | None:
        """The error of an action whose last try failed, if there is one. The model would report that all is done."""
        last = {each.tool: each for each in self.stretch.outcomes if not self._is_read_only(each.tool)}
        return next((shorten(each.error, 300) for each in last.values() if each.error), None)

    @property
    def _closing_messages(self) -> list[Message]:
        """The request for a last reply, which says that no more calls can be made, or the model makes results up."""
        if self.stretch.step:
            return self.messages
        return [*self.messages, {"role": "user", "content": _CLOSING}]

    @property
    def _tools(self) -> list[ToolInfo]:
        return list(self.ctx.tools)

    async def _take_turn(self, choice: str) -> Reply:
        """Asks the model for its next calls, with help if its last one missed: it failed, or found nothing."""
        tools = list(self.ctx.tools)
        rounds = self.stretch.rounds
        if not rounds:
            return await self._take_first_turn(choice, [tool for tool in tools if tool.read_only])
        last_round = rounds[-1]
        if not last_round.results:  # A verdict dropped its calls.
            return await self._ask_with(tools, choice)
        *earlier, last = self.stretch.outcomes
        is_miss = bool(last.error or last.is_empty)
        if self._put_aside:
            # The last round was a second try. It takes the first one's place, unless it has missed too.
            self.stretch.forget(last_round if is_miss else self._put_aside)
            self._put_aside = None
            self.rounds -= 1  # The forgotten round still counts.
            return await self._ask_with(tools, choice)
        is_new_lone_miss = is_miss and last not in earlier and len(last_round.results) == 1
        if is_new_lone_miss:
            return await self._take_turn_after_miss(last, choice)
        return await self._ask_with(tools, choice)

    async def _take_turn_after_miss(self, miss: ToolResult, choice: str) -> Reply:
        """Has the model try another lookup in place of one that missed, or else try a failed call again."""
        tools = list(self.ctx.tools)
        other_lookups = [tool for tool in tools if tool.read_only and tool.name != miss.tool]
        if self._is_read_only(miss.tool) and other_lookups:
            # It may have picked the wrong tool. Shown the miss, it would give up, so it picks again without it.
            self._put_aside = self.stretch.rounds[-1]
            without_miss = self.messages[:-2]  # The call and its result.
            return await self.ctx.chat(without_miss, tools=other_lookups, choice="expected", think=True)
        if not miss.error:
            return await self._ask_with(tools, choice)
        # Left to itself, it would try some other action in the place of this one.
        *before, error = self.messages
        urged = error | {"content": f"{error['content']}\nTry again, if that is safe."}
        same_or_lookups = [tool for tool in tools if tool.name == miss.tool or tool.read_only]
        return await self.ctx.chat([*before, urged], tools=same_or_lookups or tools, choice=choice, think=True)

    async def _take_first_turn(self, choice: str, lookups: list[ToolInfo]) -> Reply:
        """Asks for the first calls with only the lookups on offer, so that the model does not act on a guess."""
        if choice == "auto" and not self.stretch.step:
            has_looked = bool(self.stretch.work.transcript.rounds)
            if has_looked or not self._has_a_task:  # The conversation needs no lookup first.
                return await self._ask_with(list(self.ctx.tools), choice)
            choice = "expected"
        if choice == "expected" and not lookups:  # It is never pressed to act.
            choice = "auto"
        return await self._ask_with(lookups or list(self.ctx.tools), choice)

    async def _ask_with(self, tools: list[ToolInfo], choice: str) -> Reply:
        return await self.ctx.chat(self.messages, tools=tools, choice=choice, think=True)

    async def _act_on(self, reply: Reply) -> bool:
        """Does what a reply asks for, except that an action which was made or refused before is not proposed again."""
        earlier = [self._earlier_result_of(call) for call in reply.tool_calls]
        known = [result for result in earlier if result]
        if len(known) == len(reply.tool_calls):
            self.stretch.answer(reply, known)
            return True
        if why_refused_before(list(map(ProposedCall.of, reply.tool_calls)), self.stretch.items):
            self.must_answer = True
            return True
        return await self.stretch.call(reply)

    async def _run_call(self, call: ToolCall, doubt: str | None) -> ToolResult:
        """Makes a call, unless it is an action that was made before. A lookup that fails is tried once more."""
        outcome = self._earlier_result_of(call) or await self._run_once(call, doubt)
        if outcome.error and self._is_read_only(call.name):
            return await self._run_once(call, doubt)
        return outcome

    def _is_read_only(self, name: str) -> bool:
        return any(tool.read_only and tool.name == name for tool in self.ctx.tools)

    def _earlier_result_of(self, call: ToolCall) -> ToolResult | None:
        """Returns the result of the same action, if this stretch, a dropped step or an earlier try has made it."""
        if self._is_read_only(call.name):
            return None
        arguments = ProposedCall.of(call).arguments
        result = self._find_in_rounds(call.name, arguments) or self._find_in_findings(call.name, arguments)
        if result:
            self.ctx.note(f'The model asked for the same call of "{call.name}" again, and was given the first result.')
        return result

    def _find_in_rounds(self, tool: str, arguments: dict[str, Any]) -> ToolResult | None:
        """Returns a successful call from this stretch, or from a step that has no finding."""
        unreported = [result for each in self.stretch.work.unreported_rounds for result in each.results]
        for result in (*self.stretch.outcomes, *unreported):
            if result.tool == tool and result.arguments == arguments and result.error is None:
                return result
        return None

    def _find_in_findings(self, tool: str, arguments: dict[str, Any]) -> ToolResult | None:
        """Returns a successful call from an earlier try at the same goal, read from that finding's log."""
        work = self.stretch.work
        goal = self.stretch.step.goal if self.stretch.step else work.task
        # How such a line begins: all of one with a dummy result, up to that result.
        prefix = ToolResult(tool, arguments, "?").line(self.stretch.characters).removesuffix("?")
        log = [line for finding in work.findings if finding.goal == goal for line in finding.log]
        for line in log:
            if line.startswith(prefix):
                return ToolResult(tool, arguments, line.removeprefix(prefix))
        return None


def _as_a_step(messages: list[Message], task: str) -> list[Message]:
    """Returns the messages with the request worded as a step, or a small model only says what should be done."""
    asked = {"role": "user", "content": task}
    return [asked | {"content": f"Your step: {task}"} if each == asked else each for each in messages]


def tool_loop_for(stretch: Stretch, *arguments: Any, **settings: Any) -> ToolLoop:
    """Returns the loop that suits the profile of the node's model."""
    if stretch.ctx.model_profile.needs_help_with_tools and stretch.ctx.tools:
        return SmallToolLoop(stretch, *arguments, **settings)
    return ToolLoop(stretch, *arguments, **settings)
