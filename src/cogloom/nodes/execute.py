"""`execute`: carries out the steps that are ready, side by side, and returns a finding for each."""

from __future__ import annotations

from dataclasses import dataclass, field

from pydantic import Field

from cogloom.core.chat import Message, Reply
from cogloom.core.concurrency import in_parallel
from cogloom.core.events import StepFinished, StepStarted
from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import Positive
from cogloom.core.node import node
from cogloom.core.planning import with_references
from cogloom.core.state import State, Update
from cogloom.core.values import digest
from cogloom.core.words import specifics_in, terms
from cogloom.core.work import Finding, Step, Workspace
from cogloom.nodes.evidence import Outcome, bears_on, weigh
from cogloom.nodes.lookup import LookupSettings, look_up
from cogloom.nodes.tool_loop import ToolLoop

_NAME_LENGTH = 60  # A longer answer is a description, which would garble the goal that it was put into.


class ExecuteSettings(LookupSettings):
    variables = ("work", "step", "needed", "results")

    parallel: Positive = Field(8, description="Steps in one visit. With 1, each step gets its own verdict.")
    require_tool: bool = Field(False, description="Every step must begin with a tool call, as small models need.")
    rounds: Positive = Field(6, description="Turns in which the model may call tools, in one step.")


@node(
    reads=lambda settings: [*settings.reads, "plan"],
    writes=["findings"],
    model_calls=lambda settings: settings.parallel * (1 if settings.lookup else settings.rounds + 1),
)
async def execute(state: State, ctx: InnerContext, settings: ExecuteSettings) -> Update:
    work = Workspace.of(state)

    async def carry_out(step: Step) -> Finding:
        return await _Attempt(step, work, state, ctx.branch(f"s{work.plan.index(step) + 1}"), settings).finding()

    return {"findings": await in_parallel(carry_out, work.ready[: settings.parallel], settings.parallel)}


@dataclass
class _Attempt:
    step: Step
    work: Workspace
    state: State
    ctx: InnerContext
    settings: ExecuteSettings
    outcomes: list[Outcome] = field(default_factory=list)
    is_stalled: bool = False

    async def finding(self) -> Finding:
        done = self.work.done
        needed = [done[need] for need in self.step.needs]
        short = {each.step: each.text.rstrip(".") for each in needed if len(each.text) <= _NAME_LENGTH}
        goal = with_references(self.step.goal, short, short.__getitem__)
        self.ctx.emit(StepStarted(step=self.step.id, goal=goal))
        reply = await (self._read(goal, needed) if self.settings.lookup else self._act(goal, needed))

        text = "" if reply.tool_calls or reply.finish == "refusal" else reply.text.strip()
        trouble = reply.fault
        if self.is_stalled:
            trouble = "it made the same call twice and got the same result"
        elif reply.tool_calls:
            trouble = reply.fault or "it was still calling tools when its rounds ran out"
        if not text and self.outcomes:
            text = self.outcomes[-1].shown(1000)  # What the tools did is kept, though the model said nothing.
        task = self.state["input"] if self.ctx.tools else None
        known = [*self.work.standing, *([Finding(text=self.state["recalled"])] if self.state["recalled"] else [])]
        finding = weigh(self.step.id, goal, text, self.outcomes, known, task)
        if trouble and not (self.outcomes and self.outcomes[-1].error):
            finding = finding.model_copy(update={"quality": trouble, "failed": finding.failed or not text})
        finding = finding.model_copy(update={"stalled": self.is_stalled})
        self.ctx.emit(StepFinished(finding=finding))
        return finding

    async def _read(self, goal: str, needed: list[Finding]) -> Reply:
        # A step that names nothing, such as "Which firm made it?", has left its subject behind in the task.
        is_adrift = not needed and (not specifics_in(goal) or len(terms(goal)) < 2)
        question = f"{goal} {self.state['input']}" if is_adrift and goal != self.state["input"] else goal
        self.outcomes = await look_up(self.ctx, self.settings.lookup, question, needed)
        if not self.state["recalled"] and not any(self._is_worth_reading(each, goal) for each in self.outcomes):
            return Reply(text="unknown")  # With nothing to read, a model could only make something up.
        results = "\n".join(each.shown(self.settings.max_result_characters) for each in self.outcomes)
        return await self.ctx.converse(self._messages("read", goal, needed, results))

    def _is_worth_reading(self, outcome: Outcome, goal: str) -> bool:
        """Passages beside the point may still match by meaning, so they are read if a search gives them again."""
        if outcome.error or outcome.is_empty:
            return False
        if outcome.passages is None or not isinstance(outcome.result, list):  # An answer, and not a search's hits.
            return True
        is_back = any(digest(outcome.result) in finding.results for finding in self.work.findings)
        return is_back or bears_on(goal, outcome.passages)

    async def _act(self, goal: str, needed: list[Finding]) -> Reply:
        loop = ToolLoop(self.ctx, self.settings.rounds, self.settings.max_result_characters)
        first_choice = "required" if self.settings.require_tool else "auto" if needed else "expected"
        reply = await loop.run(self._messages("execute", goal, needed, ""), first_choice)
        self.outcomes, self.is_stalled = loop.outcomes, loop.is_stalled
        return reply

    def _messages(self, prompt: str, goal: str, needed: list[Finding], results: str) -> list[Message]:
        return self.settings.messages(prompt, self.state, work=self.work, step=goal, needed=needed, results=results)
