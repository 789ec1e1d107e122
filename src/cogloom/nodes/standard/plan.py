"""`plan`: turns the task into steps. A replan keeps the finished ones."""

from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.workspace import Step, Workspace
from cogloom.loop.plans import line_of, merge_plan
from cogloom.loop.view import View, remark_on
from cogloom.nodes.prompt_settings import PromptSettings, fragment, render_own_template
from cogloom.util.errors import UnreadableReply
from cogloom.util.schemas import Schema


class PlanSettings(PromptSettings):
    variables = ("work", "tools", "conversation", "replan")

    strategy: Literal["direct", "decompose", "hypotheses"] = "decompose"
    max_steps: int = Field(50, ge=1, le=1000, description="New steps in one plan.")


@cache
def _plan_schema(max_steps: int) -> Schema:
    # All fields are asked for, as strict servers demand, and those that can be done without are not missed.
    lenient = ConfigDict(coerce_numbers_to_str=True, json_schema_extra=lambda s: s.update(required=[*s["properties"]]))

    class PlanStep(BaseModel):
        model_config = lenient
        id: str = Field(min_length=1)
        goal: str
        needs: list[str] = Field(default_factory=list)

    class Plan(BaseModel):
        model_config = lenient
        approach: str = ""  # First, because a small model plans far better once it has said how.
        steps: list[PlanStep] = Field(max_length=max_steps)

    return Schema(Plan)


@node(reads=lambda settings: settings.reads, writes=["plan", "progress"], model_calls=TYPED_ATTEMPTS, traits=["plans"])
async def plan(state: State, ctx: Context, settings: PlanSettings) -> Update:
    view = View(state, ctx)
    work = view.work
    if work.transcript.cleared:  # It is only on the way from a verdict to the action.
        return {}
    steps, is_barren = await _make_plan(state, ctx, settings, view)
    new = [step for step in steps if step.id not in work.done]
    if [step.goal for step in new] == [work.task]:
        told = ""
    elif not new and work.transcript.last_remark("plan_request"):
        told = "No plan is needed. Carry on."
    else:
        told = "\n".join(line_of(step, work) for step in new)
    return {
        "plan": steps,
        "progress": work.progress.model_copy(update={"barren": is_barren}),
        "cogloom_transcript": [remark_on(work, "plan", told)],
    }


async def _make_plan(state: State, ctx: Context, settings: PlanSettings, view: View) -> tuple[list[Step], bool]:
    """Returns the whole plan, and whether a replan has found nothing new to do."""
    work = view.work
    is_replan = bool(work.plan)
    has_conversed = not is_replan and bool(work.transcript.rounds or work.reply or work.findings)
    variables: dict[str, Any] = {"tools": ctx.tools, "replan": fragment("replan", ctx.profile, state, work=work)}
    if settings.strategy == "direct" and not is_replan:
        variables |= {"work": work, "conversation": view.conversation}
        task = render_own_template(settings.prompt, state, **variables) if settings.prompt else work.task
        return [Step(id="1", goal=task)], False

    def join(proposed: list[Step]) -> tuple[list[Step], bool]:
        steps = merge_plan(proposed, work, work.task)
        return steps, bool(steps) and all(step.id in work.done for step in steps)

    def check(made: Any) -> tuple[list[Step], bool]:
        proposed = [Step(**dict(step)) for step in made.steps]
        if proposed or (ctx.model_profile.needs_help_with_plans and is_replan):
            return join(proposed)
        if ctx.model_profile.needs_help_with_plans and not has_conversed:
            raise ValueError("the plan has no step for this task. Give at least one.")
        return merge_plan([], work, work.task), False

    whole = [] if has_conversed else [Step(id="1", goal=work.task)]
    if _is_one_step(settings, ctx, work) and not state["cogloom_reviews"]:
        return join(whole)
    prompt = "hypotheses" if settings.strategy == "hypotheses" else "plan"
    if ctx.model_profile.needs_help_with_plans and settings.examples is None and prompt == "hypotheses" and is_replan:
        settings = settings.model_copy(update={"examples": []})  # Asked for more, a small model offers the example's.
    messages = settings.messages(ctx, prompt, state, view=view, **variables)
    try:
        made: tuple[list[Step], bool] = await ctx.model(messages, schema=_plan_schema(settings.max_steps), check=check)
    except UnreadableReply as error:
        if not is_replan and not work.task.strip():
            raise
        # A first plan can be the task itself. After a later one, what was found so far may still give an answer.
        ctx.note(f"{error}{'' if is_replan else ' The task is done as one step.'}")
        return join([] if is_replan else whole)
    return made


def _is_one_step(settings: PlanSettings, ctx: Context, work: Workspace) -> bool:
    """A small model's plan of actions garbles ids and drops conditions. It does better with the task as it was put."""
    is_ours = settings.is_standard and not settings.instructions and settings.strategy != "hypotheses"
    can_act = not all(tool.read_only for tool in ctx.tools)
    has_read = bool(work.plan) and any(finding.is_read for finding in work.findings)
    return ctx.model_profile.needs_help_with_plans and is_ours and can_act and not has_read and bool(work.task.strip())
