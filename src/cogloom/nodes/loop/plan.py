"""`plan`: turns the task into steps. A replan keeps the finished ones."""

from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.workspace import Step, Workspace
from cogloom.loop.plans import joined
from cogloom.loop.thread import background
from cogloom.nodes.prompt_settings import PromptSettings, fragment, rendered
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
    work = Workspace.of(state)
    is_replan, whole, said = bool(work.plan), [Step(id="1", goal=state["input"])], state["cogloom_reviews"]
    variables: dict[str, Any] = {
        "work": work,
        "tools": ctx.tools,
        "replan": fragment("replan", ctx.profile, state, work=work),
        **background(state, ctx),
    }
    if settings.strategy == "direct" and not is_replan:
        task = rendered(settings.prompt, state, **variables) if settings.prompt else state["input"]
        return {"plan": [Step(id="1", goal=task)]}

    prompt = "hypotheses" if settings.strategy == "hypotheses" else "plan"
    if ctx.profile == "small" and settings.examples is None and prompt == "hypotheses" and is_replan:
        settings = settings.model_copy(update={"examples": []})  # Asked for more, a small model offers the example's.
    messages = settings.messages(ctx, prompt, state, **variables)

    def check(proposed: Any) -> list[Step]:
        steps = [Step(**dict(step)) for step in proposed.steps]
        if not steps and not is_replan:
            raise ValueError("the plan has no step for this task. Give at least one.")
        return joined(steps, work, state["input"])

    try:
        steps = joined(whole, work, state["input"]) if _is_one_step(settings, ctx, work) and not said else None
        steps = steps or await ctx.model(messages, schema=_plan_schema(settings.max_steps), check=check)
    except UnreadableReply as error:
        if not is_replan and not state["input"].strip():
            raise
        # A first plan can be the task itself. After a later one, what was found so far may still give an answer.
        ctx.note(f"{error}{'' if is_replan else ' The task is done as one step.'}")
        steps = joined([] if is_replan else whole, work, state["input"])
    is_barren = all(step.id in work.done for step in steps)
    return {"plan": steps, "progress": work.progress.model_copy(update={"barren": is_barren})}


def _is_one_step(settings: PlanSettings, ctx: Context, work: Workspace) -> bool:
    """A small model's plan of actions garbles ids and drops conditions. It does better with the task as it was put."""
    is_ours = settings.is_standard and not settings.instructions and settings.strategy != "hypotheses"
    can_act = not all(tool.read_only for tool in ctx.tools)
    has_read = any(finding.is_read for finding in work.findings)
    return ctx.profile == "small" and is_ours and can_act and not has_read and bool(work.task.strip())
