"""Carries out the steps of a plan that are ready, side by side."""

from collections.abc import Awaitable, Callable

from cogloom.core.context import Context
from cogloom.core.events import StepFinished, StepStarted
from cogloom.core.inner_context import journal_of
from cogloom.core.state import State, Update
from cogloom.core.workspace import Finding, Step, Workspace
from cogloom.loop.plans import with_references
from cogloom.util.concurrency import in_parallel

_NAME_LENGTH = 60  # A longer answer is a description, which would garble the goal that it was put into.
CarryOut = Callable[[Step, Context], Awaitable[Finding | Update]]


async def run_steps(state: State, ctx: Context, carry_out: CarryOut, parallel: int = 8) -> Update:
    """Awaits `carry_out(step, ctx)` for up to `parallel` ready steps, and returns the update with their findings.

    `carry_out` returns a finding, or the update of a `Stretch`. Steps that stopped for a verdict go on before any
    other begins.
    """
    work = Workspace.of(state)
    begun = {remark.step for remark in work.transcript.remarks if remark.kind == "step"}

    async def run_step(step: Step) -> Update:
        step_ctx = ctx.branch(f"s{work.plan.index(step) + 1}")  # So that its calls' ids do not depend on other steps.
        goal = _goal_with_answers(step, work)
        if step.id not in begun:
            journal_of(step_ctx).emit(StepStarted(step=step.id, goal=goal))
        outcome = await carry_out(step.model_copy(update={"goal": goal}), step_ctx)
        update = {"findings": [outcome]} if isinstance(outcome, Finding) else outcome
        findings = [each.model_copy(update={"step": step.id, "goal": goal}) for each in update.get("findings", ())]
        for finding in findings:
            journal_of(step_ctx).emit(StepFinished(finding=finding))
        return update | {"findings": findings}

    under_way = [step for step in work.ready if step.id in begun]
    updates = await in_parallel(run_step, under_way or work.ready[:parallel], parallel)
    merged: Update = {"findings": [finding for update in updates for finding in update["findings"]]}
    entries = [entry for update in updates for entry in update.get("cogloom_transcript", ())]
    if entries:
        merged["cogloom_transcript"] = entries
    return merged


def _goal_with_answers(step: Step, work: Workspace) -> str:
    """Returns a step's goal with each reference such as "#1" replaced by that step's answer, if the answer is short."""
    needed = [work.done[need] for need in step.needs]
    answers = {finding.step: finding.text.rstrip(".") for finding in needed if len(finding.text) <= _NAME_LENGTH}
    return with_references(step.goal, answers, answers.__getitem__)
