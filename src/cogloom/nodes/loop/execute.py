"""`execute`: carries out the steps that are ready, side by side, and returns a finding for each."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from cogloom.core.context import Context
from cogloom.core.limits import Positive
from cogloom.core.messages import Message, Reply
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.tool_result import NOTHING, ToolResult
from cogloom.core.workspace import Finding, Step, Workspace
from cogloom.loop import run_steps
from cogloom.loop.evidence import NO_ANSWER, finding_of
from cogloom.loop.thread import background
from cogloom.nodes.loop.lookup import LookupSettings, look_up
from cogloom.nodes.loop.small_tool_loop import SmallToolLoop
from cogloom.nodes.loop.tool_loop import OUT_OF_ROUNDS, STALLED, ToolLoop
from cogloom.util.words import specifics_in, terms


class ExecuteSettings(LookupSettings):
    variables = ("work", "step", "needed", "results", "conversation")

    parallel: Positive = Field(8, description="Steps in one visit. With 1, each step gets its own verdict.")
    require_tool: bool = Field(False, description="Every step must begin with a tool call, as small models need.")
    rounds: Positive = Field(6, description="Turns in which the model may call tools, in one step.")


@node(
    reads=lambda settings: [*settings.reads, "plan"],
    writes=["findings"],
    model_calls=lambda settings: settings.parallel * (1 if settings.lookup else settings.rounds + 1),
)
async def execute(state: State, ctx: Context, settings: ExecuteSettings) -> Update:
    work, known = Workspace.of(state), background(state, ctx)

    async def carry_out(step: Step, own: Context) -> Finding:
        return await _Attempt(step, work, state, known, own, settings).finding()

    return await run_steps(state, ctx, carry_out, settings.parallel)


@dataclass
class _Attempt:
    step: Step
    work: Workspace
    state: State
    background: dict[str, Any]
    ctx: Context
    settings: ExecuteSettings
    outcomes: list[ToolResult] = field(default_factory=list)
    is_stalled: bool = False
    undone: str | None = None

    async def finding(self) -> Finding:
        goal, needed = self.step.goal, [self.work.done[need] for need in self.step.needs]
        reply = await (self._read(goal, needed) if self.settings.lookup else self._act(goal, needed))

        text = "" if reply.tool_calls or reply.finish == "refusal" else reply.text.strip()
        trouble = STALLED if self.is_stalled else reply.fault or (OUT_OF_ROUNDS if reply.tool_calls else self.undone)
        if not text and self.outcomes:
            text = self.outcomes[-1].shown(1000)  # What the tools did is kept, though the model said nothing.
        finding = finding_of(self.step, text, self.outcomes, needed, self.settings.max_result_characters)
        if trouble and not (self.outcomes and self.outcomes[-1].error):
            finding = finding.model_copy(update={"quality": trouble, "failed": finding.failed or not text})
        return finding.model_copy(update={"stalled": self.is_stalled})

    async def _read(self, goal: str, needed: list[Finding]) -> Reply:
        # A step that names nothing, such as "Which firm made it?", has left its subject behind in the task.
        is_adrift = not needed and (not specifics_in(goal) or len(terms(goal)) < 2)
        question = f"{goal} {self.state['input']}" if is_adrift and goal != self.state["input"] else goal
        self.outcomes = await look_up(self.ctx, self.settings, question, needed)
        if not self.state["recalled"] and all(each.error or each.is_empty for each in self.outcomes):
            # With nothing to read, a model could only make something up. A small one would pass NOTHING as an answer.
            is_answer = self.ctx.profile == "general" and self.outcomes and not any(e.error for e in self.outcomes)
            is_answer = is_answer and not any(self.step.id in step.needs for step in self.work.plan)
            return Reply(text=NOTHING if is_answer else NO_ANSWER)
        results = "\n".join(each.shown(self.settings.max_result_characters) for each in self.outcomes)
        return await self.ctx.chat(self._messages("read", goal, needed, results))

    async def _act(self, goal: str, needed: list[Finding]) -> Reply:
        given = (self.ctx, self.settings.rounds, self.settings.max_result_characters)
        log = [line for finding in self.work.findings if finding.goal == goal for line in finding.log]
        loop = SmallToolLoop(*given, log=log) if self.ctx.profile == "small" else ToolLoop(*given)
        first_choice = "required" if self.settings.require_tool else "auto" if needed else "expected"
        reply = await loop.run(self._messages("execute", goal, needed, ""), first_choice)
        self.outcomes, self.is_stalled = loop.outcomes, loop.is_stalled
        self.undone = loop.undone if isinstance(loop, SmallToolLoop) else None
        return reply

    def _messages(self, prompt: str, goal: str, needed: list[Finding], results: str) -> list[Message]:
        variables = {"work": self.work, "step": goal, "needed": needed, "results": results, **self.background}
        return self.settings.messages(self.ctx, prompt, self.state, **variables)
