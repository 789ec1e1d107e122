"""`plan`: turns the task into steps. A replan keeps the finished ones."""

from dataclasses import dataclass
from functools import cache, partial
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
    # The JSON Schema requires every field, as strict servers demand. A reply may still omit those with defaults.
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


@dataclass(frozen=True)
class _Plan:
    steps: list[Step]  # The finished ones, and then the new ones.
    is_barren: bool = False  # A replan has found nothing new to do.


@node(reads=lambda settings: settings.reads, writes=["plan", "progress"], model_calls=TYPED_ATTEMPTS, traits=["plans"])
async def plan(state: State, ctx: Context, settings: PlanSettings) -> Update:
    """Writes a plan for the task or, if there is one already, for what remains of it."""
    view = View(state, ctx)
    work = view.work
    if work.transcript.cleared:  # The run only passes here on its way from a verdict to the action that it cleared.
        return {}
    made = await _make_plan(state, ctx, settings, view)
    return {
        "plan": made.steps,
        "progress": work.progress.model_copy(update={"barren": made.is_barren}),
        "cogloom_transcript": [remark_on(work, "plan", _describe_new_steps(made.steps, work))],
    }


def _describe_new_steps(steps: list[Step], work: Workspace) -> str:
    """Returns what the transcript says of a plan."""
    new = [step for step in steps if step.id not in work.done]
    if [step.goal for step in new] == [work.task]:  # It would only repeat the task.
        return ""
    if not new and work.transcript.last_remark("plan_request"):
        return "No plan is needed. Carry on."
    return "\n".join(line_of(step, work) for step in new)


async def _make_plan(state: State, ctx: Context, settings: PlanSettings, view: View) -> _Plan:
    """Returns the model's plan or, where the strategy or a small model calls for it, the task as one step."""
    work = view.work
    is_replan = bool(work.plan)
    variables: dict[str, Any] = {"tools": ctx.tools, "replan": fragment("replan", ctx.profile, state, work=work)}
    if settings.strategy == "direct" and not is_replan:
        variables |= {"work": work, "conversation": view.conversation}
        task = render_own_template(settings.prompt, state, **variables) if settings.prompt else work.task
        return _Plan([Step(id="1", goal=task)])
    was_sent_back = bool(state["cogloom_reviews"])  # Then only the model can act on what the person said.
    if _is_better_as_one_step(settings, ctx, work) and not was_sent_back:
        return _merge_with_finished(_task_as_steps(work), work)

    prompt = "hypotheses" if settings.strategy == "hypotheses" else "plan"
    if ctx.model_profile.needs_help_with_plans and settings.examples is None and prompt == "hypotheses" and is_replan:
        settings = settings.model_copy(update={"examples": []})  # Asked for more, a small model offers the example's.
    messages = settings.messages(ctx, prompt, state, view=view, **variables)
    check = partial(_accept_reply, ctx=ctx, work=work)
    try:
        made: _Plan = await ctx.model(messages, schema=_plan_schema(settings.max_steps), check=check)
    except UnreadableReply as error:
        if is_replan:  # What was found so far may still give an answer.
            ctx.note(str(error))
            return _merge_with_finished([], work)
        if not work.task.strip():
            raise
        ctx.note(f"{error} The task is done as one step.")
        return _merge_with_finished(_task_as_steps(work), work)
    return made


def _accept_reply(reply: Any, ctx: Context, work: Workspace) -> _Plan:
    """Returns the plan in a model's reply. Raises ValueError, which has the model mend it, if the plan cannot run."""
    proposed = [Step(**dict(step)) for step in reply.steps]
    if proposed:
        return _merge_with_finished(proposed, work)
    # From a capable model, no steps means that the executor can simply reply. A small one has found nothing.
    if ctx.model_profile.needs_help_with_plans:
        if work.plan:
            return _merge_with_finished([], work)
        if not _has_worked_without_a_plan(work):
            raise ValueError("the plan has no step for this task. Give at least one.")
    return _Plan(merge_plan([], work, work.task))


def _merge_with_finished(proposed: list[Step], work: Workspace) -> _Plan:
    steps = merge_plan(proposed, work, work.task)
    return _Plan(steps, is_barren=bool(steps) and all(step.id in work.done for step in steps))


def _has_worked_without_a_plan(work: Workspace) -> bool:
    return not work.plan and bool(work.transcript.rounds or work.reply or work.findings)


def _task_as_steps(work: Workspace) -> list[Step]:
    """Returns the whole task as one step. If the executor has begun on it without a plan, it goes on without one."""
    if _has_worked_without_a_plan(work):
        return []
    return [Step(id="1", goal=work.task)]


def _is_better_as_one_step(settings: PlanSettings, ctx: Context, work: Workspace) -> bool:
    """Tells whether to skip planning, because a small model's plan of actions garbles ids and drops conditions."""
    if not ctx.model_profile.needs_help_with_plans or not work.task.strip():
        return False
    if not settings.is_standard or settings.instructions or settings.strategy == "hypotheses":
        return False  # The graph asks for its own kind of plan.
    if all(tool.read_only for tool in ctx.tools):
        return False
    # If a first plan led to searching, the task is research, which a small model can plan.
    has_searched = bool(work.plan) and any(finding.is_read for finding in work.findings)
    return not has_searched
