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


async def run_steps(
    state: State, ctx: Context, carry_out: Callable[[Step, Context], Awaitable[Finding]], parallel: int = 8
) -> Update:
    """Awaits `carry_out(step, ctx)` for up to `parallel` ready steps, and returns the update with their findings."""
    work = Workspace.of(state)

    async def one(step: Step) -> Finding:
        own, needed = ctx.branch(f"s{work.plan.index(step) + 1}"), map(work.done.__getitem__, step.needs)
        short = {each.step: each.text.rstrip(".") for each in needed if len(each.text) <= _NAME_LENGTH}
        goal = with_references(step.goal, short, short.__getitem__)
        journal_of(own).emit(StepStarted(step=step.id, goal=goal))
        finding = await carry_out(step.model_copy(update={"goal": goal}), own)
        finding = finding.model_copy(update={"step": step.id, "goal": goal})
        journal_of(own).emit(StepFinished(finding=finding))
        return finding

    return {"findings": await in_parallel(one, work.ready[:parallel], parallel)}
