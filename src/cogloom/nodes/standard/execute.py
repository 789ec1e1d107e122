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
from cogloom.core.tool_result import NOTHING
from cogloom.core.workspace import OUT_OF_ROUNDS, Finding, Step, Workspace
from cogloom.loop import Stretch, run_steps
from cogloom.loop.evidence import UNKNOWN
from cogloom.loop.view import View
from cogloom.nodes.prompt_settings import reads_transcript
from cogloom.nodes.standard.lookup import LookupSettings, look_up_within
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
    if settings.lookup:
        return settings.parallel
    return settings.parallel * ((settings.rounds or PROFILES["general"].rounds) + 1)


@node(reads=lambda settings: settings.reads, writes=["findings"], model_calls=_model_calls, traits=["proposes"])
async def execute(state: State, ctx: Context, settings: ExecuteSettings) -> Update:
    executor = _Executor(state, settings, View(state, ctx))
    work = executor.view.work
    if work.ending:
        return {"findings": []}
    if work.ready:
        return await run_steps(state, ctx, executor.carry_out, settings.parallel)
    if work.progress.barren:
        return {"findings": []}
    return await executor.converse(ctx)


@dataclass(frozen=True)
class _Executor:
    state: State
    settings: ExecuteSettings
    view: View

    async def converse(self, ctx: Context) -> Update:
        stretch = self._begin(ctx, None)
        if self.settings.lookup:
            await look_up_within(stretch, self.settings, self.state["input"], [])
        elif stretch.messages[-1:] and stretch.messages[-1]["role"] == "assistant":
            stretch.say("note", "Go on, and then reply to the user.")
        voice = system_prompt(ctx.character) if ctx.character else None
        variables = self._variables(ctx, self.state["input"], [])
        prompt = "execute"
        if ctx.model_profile.needs_help_with_tools and not ctx.tools:
            prompt = "chat"
        system = self.settings.opening(ctx, prompt, self.state, view=self.view, voice=voice, **variables)
        loop = self._loop_for(stretch, [*system, *stretch.earlier_messages], _own_tools(ctx))
        loop.streams = ctx.onward.keeps_replies and self.view.work.is_plain_turn
        reply: Reply | None
        if self.settings.lookup:
            reply = await loop.answer(loop.messages)
        else:
            reply = await loop.run()
        if loop.plan_request:
            stretch.say("plan_request", loop.plan_request)
        if reply is None:
            return stretch.stop()
        trouble = _trouble_in(reply, loop)
        if not trouble and loop.is_spent:
            trouble = OUT_OF_ROUNDS
        return stretch.finish(_text_of(reply), trouble, is_stalled=bool(loop.stall))

    async def carry_out(self, step: Step, ctx: Context) -> Update:
        stretch = self._begin(ctx, step)
        needed = [self.view.work.done[need] for need in step.needs]
        if self.settings.lookup:
            reply = await self._look_up_and_read(stretch, step, needed)
            return stretch.finish(_report_in(reply, stretch), reply.fault)
        opening = self._opening_of_step(stretch, step, needed)
        own_tools = _own_tools(ctx) if ctx.tools else []
        loop = self._loop_for(stretch, opening, own_tools)
        last_word = await loop.run(self._first_choice(needed))
        if loop.plan_request:
            return stretch.finish("", f"it needs another plan: {loop.plan_request}")
        if last_word is None:
            return stretch.stop()
        trouble = _trouble_in(last_word, loop) or loop.undone
        if not trouble and _has_run_out(loop):
            trouble = OUT_OF_ROUNDS
        return stretch.finish(_report_in(last_word, stretch), trouble, is_stalled=bool(loop.stall))

    def _loop_for(self, stretch: Stretch, opening: list[Message], own_tools: list[ToolInfo]) -> ToolLoop:
        rounds = self._rounds(stretch.ctx)
        seconds = self.settings.poll_seconds
        return tool_loop_for(stretch, opening, rounds, own_tools, poll_seconds=seconds, counts_down=rounds > 1)

    def _first_choice(self, needed: list[Finding]) -> str:
        if self.settings.require_tool:
            return "required"
        return "auto" if needed else "expected"

    def _rounds(self, ctx: Context) -> int:
        return self.settings.rounds or ctx.model_profile.rounds

    def _begin(self, ctx: Context, step: Step | None) -> Stretch:
        return Stretch(self.state, ctx, step, characters=self.settings.max_result_characters, view=self.view)

    def _opening_of_step(self, stretch: Stretch, step: Step, needed: list[Finding]) -> list[Message]:
        ctx = stretch.ctx
        variables = self._variables(ctx, step.goal, needed)
        if self.settings.prompt or not reads_transcript("execute", ctx.profile):
            dropped = _lines_of_dropped_steps(self.view.work)
            return self.settings.messages(ctx, "execute", self.state, view=self.view, dropped=dropped, **variables)
        system = self.settings.opening(ctx, "execute", self.state, view=self.view, **variables)
        return [*system, *stretch.earlier_messages, stretch.own_messages[0]]

    async def _look_up_and_read(self, stretch: Stretch, step: Step, needed: list[Finding]) -> Reply:
        ctx = stretch.ctx
        task = self.state["input"]
        # A step that names nothing, such as "Which firm made it?", has left its subject behind in the task.
        is_adrift = not needed and (not specifics_in(step.goal) or len(terms(step.goal)) < 2)
        question = f"{step.goal} {task}" if is_adrift and step.goal != task else step.goal
        outcomes = await look_up_within(stretch, self.settings, question, needed)
        if not self.state["recalled"] and all(each.error or each.is_empty for each in outcomes):
            # With nothing to read, a model could only make something up. "Nothing was found" is an answer, unless a
            # later step needs a value from this one, or a small model would repeat it as the reply.
            has_searched = bool(outcomes) and not any(each.error for each in outcomes)
            is_needed = any(step.id in other.needs for other in self.view.work.plan)
            if has_searched and not is_needed and not ctx.model_profile.needs_help_with_answers:
                return Reply(text=NOTHING)
            return Reply(text=UNKNOWN)
        results = "\n".join(each.shown(self.settings.max_result_characters) for each in outcomes)
        variables = self._variables(ctx, step.goal, needed) | {"results": results}
        return await ctx.chat(self.settings.messages(ctx, "read", self.state, view=self.view, **variables))

    def _variables(self, ctx: Context, goal: str, needed: list[Finding]) -> dict[str, Any]:
        return {"step": goal, "needed": needed, "results": "", "rounds": self._rounds(ctx) if ctx.tools else 0}


def _own_tools(ctx: Context) -> list[ToolInfo]:
    """A small model would choose them in the place of the work. A graph's own tool of the same name wins."""
    if ctx.model_profile.needs_help_with_tools:
        return []
    offered = [ASK_USER] if ctx.tools else []
    if ctx.onward.plans:
        offered.append(REQUEST_PLAN)
    taken = {tool.name for tool in ctx.tools}
    return [tool for tool in offered if tool.name not in taken]


def _lines_of_dropped_steps(work: Workspace) -> list[str]:
    """For a prompt without the transcript: what was done or refused in the steps that a replan left behind."""
    planned = {step.id for step in work.plan}
    lines = []
    for each in work.unreported_rounds:
        if each.step not in planned:
            lines += [f"Already done: {result.line(500)}" for result in each.results]
            lines += [f"{call.brief} was not made: {each.why_dropped}" for call in each.actions if each.why_dropped]
    return lines


def _text_of(reply: Reply) -> str:
    return "" if reply.tool_calls or reply.finish == "refusal" else reply.text.strip()


def _report_in(reply: Reply, stretch: Stretch) -> str:
    """What the tools did is kept, even if the model said nothing."""
    outcomes = stretch.outcomes
    return _text_of(reply) or (outcomes[-1].shown(1000) if outcomes else "")


def _has_run_out(loop: ToolLoop) -> bool:
    """Tells whether a step's using every round is trouble.

    It is not with `rounds: 1`, where that is intended, nor for a small model, whose checks ask whether all was done.
    """
    return loop.is_spent and loop.rounds > 1 and not loop.ctx.model_profile.needs_help_with_tools


def _trouble_in(reply: Reply, loop: ToolLoop) -> str | None:
    return loop.stall or reply.fault or (OUT_OF_ROUNDS if reply.tool_calls else None)
