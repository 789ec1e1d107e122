"""`execute`: carries out the steps that are ready or, with none, works on the conversation itself."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field

from cogloom.agents.persona import system_prompt
from cogloom.core.context import Context
from cogloom.core.limits import Positive
from cogloom.core.messages import Message, Reply, ToolInfo
from cogloom.core.node import node
from cogloom.core.profiles import PROFILES
from cogloom.core.state import State, Update
from cogloom.core.tool_result import NOTHING, ToolResult
from cogloom.core.workspace import OUT_OF_ROUNDS, Finding, Step, Workspace
from cogloom.loop import Stretch, run_steps
from cogloom.loop.evidence import UNKNOWN
from cogloom.loop.view import View
from cogloom.nodes.prompt_settings import reads_transcript
from cogloom.nodes.standard.lookup import LookupSettings, look_up_within, show_attachments
from cogloom.nodes.standard.small_tool_loop import tool_loop_for
from cogloom.nodes.standard.tool_loop import ASK_USER, REQUEST_PLAN, ToolLoop
from cogloom.util.words import specifics_in, terms


class ExecuteSettings(LookupSettings):
    variables = ("work", "step", "needed", "results", "rounds", "conversation")

    parallel: Positive = Field(8, description="Steps in one visit. With 1, each step gets its own verdict.")
    require_tool: bool = Field(False, description="Every step must begin with a tool call.")
    rounds: Positive | None = Field(
        None, description="Turns in which the model may call tools. By default 60, or 6 for a small model."
    )


def _model_calls(settings: ExecuteSettings) -> int:
    """Returns the most model calls in one visit: for each step, one in each round and one for the report."""
    if settings.lookup:
        return settings.parallel
    return settings.parallel * ((settings.rounds or PROFILES["general"].rounds) + 1)


@node(reads=lambda settings: settings.reads, writes=["findings"], model_calls=_model_calls, traits=["proposes"])
async def execute(state: State, ctx: Context, settings: ExecuteSettings) -> Update:
    """Works on the plan's ready steps or, if there are none, on a reply to the user."""
    executor = _Executor(state, settings, View(state, ctx))
    work = executor.view.work
    if work.ending:  # A tool has ended the turn.
        return {"findings": []}
    if work.ready:
        return await run_steps(state, ctx, executor.carry_out, settings.parallel)
    if work.progress.barren:  # The last replan found nothing more to do.
        return {"findings": []}
    return await executor.converse(ctx)


@dataclass(frozen=True)
class _Executor:
    state: State
    settings: ExecuteSettings
    view: View

    async def converse(self, ctx: Context) -> Update:
        """Works on the user's message with no plan, until the model replies, wants a plan or proposes an action."""
        stretch = self._make_stretch(ctx, None)
        if self.settings.lookup:
            await look_up_within(stretch, self.settings, self.state["input"], [])
        elif stretch.messages and stretch.messages[-1]["role"] == "assistant":
            stretch.say(
                "note", "Go on, and then reply to the user."
            )  # A request must not end with the model's own words.
        loop = self._make_loop(stretch, self._opening_of_conversation(stretch), _loop_tools(ctx))
        loop.streams = ctx.onward.keeps_replies and self.view.work.is_plain_turn  # Then the reply will be the answer.
        reply: Reply | None
        if self.settings.lookup:
            reply = await loop.answer(loop.messages)
        else:
            reply = await loop.run()
        if loop.plan_request:
            stretch.say("plan_request", loop.plan_request)
        if reply is None:  # It stopped for a verdict or for a plan.
            return stretch.stop()
        trouble = _trouble_in(reply, loop)
        if not trouble and loop.is_spent:
            trouble = OUT_OF_ROUNDS
        return stretch.finish(_text_of(reply), trouble, is_stalled=bool(loop.stall))

    def _opening_of_conversation(self, stretch: Stretch) -> list[Message]:
        """Returns the messages that come before the model's rounds: the system prompt, and the transcript so far."""
        ctx = stretch.ctx
        voice = system_prompt(ctx.character) if ctx.character else None
        variables = self._variables(ctx, self.state["input"], [])
        prompt = "execute"
        if ctx.model_profile.needs_help_with_tools and not ctx.tools:
            prompt = "chat"  # A small model's `execute` prompt is about tools, and it has none.
        system = self.settings.opening(ctx, prompt, self.state, view=self.view, voice=voice, **variables)
        return [*system, *stretch.earlier_messages]

    async def carry_out(self, step: Step, ctx: Context) -> Update:
        """Works on one step, until the model reports on it, wants another plan or proposes an action."""
        stretch = self._make_stretch(ctx, step)
        needed = [self.view.work.done[need] for need in step.needs]
        if self.settings.lookup:
            reply = await self._look_up_and_read(stretch, step, needed)
            return stretch.finish(_report_in(reply, stretch), reply.fault)
        opening = self._opening_of_step(stretch, step, needed)
        loop_tools = _loop_tools(ctx) if ctx.tools else []
        loop = self._make_loop(stretch, opening, loop_tools)
        last_word = await loop.run(self._first_choice(needed))
        if loop.plan_request:
            return stretch.finish("", f"it needs another plan: {loop.plan_request}")
        if last_word is None:  # It stopped for a verdict.
            return stretch.stop()
        trouble = _trouble_in(last_word, loop) or loop.undone
        if not trouble and _has_run_out(loop):
            trouble = OUT_OF_ROUNDS
        return stretch.finish(_report_in(last_word, stretch), trouble, is_stalled=bool(loop.stall))

    def _make_loop(self, stretch: Stretch, opening: list[Message], loop_tools: list[ToolInfo]) -> ToolLoop:
        rounds = self._rounds(stretch.ctx)
        seconds = self.settings.poll_seconds
        return tool_loop_for(stretch, opening, rounds, loop_tools, poll_seconds=seconds, counts_down=rounds > 1)

    def _first_choice(self, needed: list[Finding]) -> str:
        """Returns the tool choice for a step's first round. One with no findings to build on is expected to call."""
        if self.settings.require_tool:
            return "required"
        return "auto" if needed else "expected"

    def _rounds(self, ctx: Context) -> int:
        return self.settings.rounds or ctx.model_profile.rounds

    def _make_stretch(self, ctx: Context, step: Step | None) -> Stretch:
        return Stretch(self.state, ctx, step, characters=self.settings.max_result_characters, view=self.view)

    def _opening_of_step(self, stretch: Stretch, step: Step, needed: list[Finding]) -> list[Message]:
        """Returns the messages that come before a step's rounds. The last of them says what the step is."""
        ctx = stretch.ctx
        variables = self._variables(ctx, step.goal, needed)
        if self.settings.prompt or not reads_transcript("execute", ctx.profile):
            # Such a prompt has no transcript, and the model must still know what was done already.
            dropped = _lines_of_dropped_steps(self.view.work)
            return self.settings.messages(ctx, "execute", self.state, view=self.view, dropped=dropped, **variables)
        system = self.settings.opening(ctx, "execute", self.state, view=self.view, **variables)
        return [*system, *stretch.earlier_messages, stretch.own_messages[0]]

    async def _look_up_and_read(self, stretch: Stretch, step: Step, needed: list[Finding]) -> Reply:
        """Sends a step's goal to the `lookup` tools, and has the model answer it from their results."""
        ctx = stretch.ctx
        question = _question_for_lookup(step, needed, self.state["input"])
        outcomes = await look_up_within(stretch, self.settings, question, needed)
        found_nothing = all(each.error or each.is_empty for each in outcomes)
        if found_nothing and not self.state["recalled"]:  # With nothing to read, a model could only make something up.
            return Reply(text=self._report_of_empty_lookup(step, outcomes, ctx))
        results = "\n".join(each.shown(self.settings.max_result_characters) for each in outcomes)
        variables = self._variables(ctx, step.goal, needed) | {"results": results}
        messages = self.settings.messages(ctx, "read", self.state, view=self.view, **variables)
        return await ctx.chat([*messages, *show_attachments(outcomes)])

    def _report_of_empty_lookup(self, step: Step, outcomes: list[ToolResult], ctx: Context) -> str:
        """Returns "nothing was found" where that is an answer, and otherwise "unknown", which fails the step."""
        if not outcomes or any(each.error for each in outcomes):  # The search was not really made.
            return UNKNOWN
        if any(step.id in other.needs for other in self.view.work.plan):  # A later step needs a value from this one.
            return UNKNOWN
        if ctx.model_profile.needs_help_with_answers:  # A small model would repeat the words as its reply.
            return UNKNOWN
        return NOTHING

    def _variables(self, ctx: Context, goal: str, needed: list[Finding]) -> dict[str, Any]:
        return {"step": goal, "needed": needed, "results": "", "rounds": self._rounds(ctx) if ctx.tools else 0}


def _question_for_lookup(step: Step, needed: list[Finding], task: str) -> str:
    """Returns a step's goal, with the task after it if the goal names no subject, as in "Which firm made it?"."""
    if needed or step.goal == task:
        return step.goal
    names_its_subject = specifics_in(step.goal) and len(terms(step.goal)) >= 2
    return step.goal if names_its_subject else f"{step.goal} {task}"


def _loop_tools(ctx: Context) -> list[ToolInfo]:
    """Returns which of `ask_user` and `request_plan` the model is offered. A graph's tool of the same name wins."""
    if ctx.model_profile.needs_help_with_tools:  # A small model would choose them in the place of the work.
        return []
    offered = [ASK_USER] if ctx.tools else []
    if ctx.onward.plans:
        offered.append(REQUEST_PLAN)
    taken = {tool.name for tool in ctx.tools}
    return [tool for tool in offered if tool.name not in taken]


def _lines_of_dropped_steps(work: Workspace) -> list[str]:
    """Returns a line for each call that was made or refused in the steps that a replan left behind."""
    planned = {step.id for step in work.plan}
    lines = []
    for each in work.unreported_rounds:
        if each.step not in planned:
            lines += [f"Already done: {result.line(500)}" for result in each.results]
            lines += [f"{call.brief} was not made: {each.why_dropped}" for call in each.actions if each.why_dropped]
    return lines


def _text_of(reply: Reply) -> str:
    """Returns a reply's text, unless the model refused, or was still asking for tools and so had not finished."""
    return "" if reply.tool_calls or reply.finish == "refusal" else reply.text.strip()


def _report_in(reply: Reply, stretch: Stretch) -> str:
    """Returns a step's report: the reply's text or, if the model said nothing, the last tool's result."""
    outcomes = stretch.outcomes
    return _text_of(reply) or (outcomes[-1].shown(1000) if outcomes else "")


def _has_run_out(loop: ToolLoop) -> bool:
    """Tells whether a step's using every round is trouble.

    It is not with `rounds: 1`, where that is intended, nor for a small model, whose checks ask whether all was done.
    """
    return loop.is_spent and loop.rounds > 1 and not loop.ctx.model_profile.needs_help_with_tools


def _trouble_in(reply: Reply, loop: ToolLoop) -> str | None:
    """Returns what was wrong with a loop's last reply, if anything: a stall, a fault, or calls with no round left."""
    return loop.stall or reply.fault or (OUT_OF_ROUNDS if reply.tool_calls else None)
