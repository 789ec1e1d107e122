"""`plan`: turns the task into steps. A replan keeps the finished ones."""

from __future__ import annotations

from functools import cache
from itertools import takewhile
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cogloom.core.chat import Message
from cogloom.core.errors import UnreadableReply
from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.planning import joined
from cogloom.core.schemas import Schema
from cogloom.core.state import State, Update
from cogloom.core.words import specifics_in, terms
from cogloom.core.work import Step, Workspace
from cogloom.models.asking import TYPED_ATTEMPTS
from cogloom.nodes.prompting import PromptSettings, conversation, fragment, rendered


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


def _before_straying(steps: list[Step], messages: list[Message]) -> list[Step]:
    """Up to the first that is about an example's subject, which a small model goes on to when it is out of ideas."""
    system, *examples, prompt = (set(terms(message["content"])) for message in messages)
    borrowed = set[str]().union(*examples) - system - prompt

    def is_borrowed(goal: str) -> bool:
        names = {name for name in specifics_in(goal) if not name.isdigit()}
        return bool(names) and names <= borrowed and len(borrowed.intersection(terms(goal))) > 1

    return list(takewhile(lambda step: not is_borrowed(step.goal), steps))


@node(reads=lambda settings: settings.reads, writes=["plan", "progress"], model_calls=TYPED_ATTEMPTS)
async def plan(state: State, ctx: InnerContext, settings: PlanSettings) -> Update:
    work = Workspace.of(state)
    is_replan = bool(work.plan)
    variables: dict[str, Any] = {
        "work": work,
        "tools": ctx.tools,
        "conversation": conversation(state),
        "replan": fragment("replan", state, work=work),
    }
    if settings.strategy == "direct" and not is_replan:
        task = rendered(settings.prompt, state, **variables) if settings.prompt else state["input"]
        return {"plan": [Step(id="1", goal=task)]}

    prompt = "hypotheses" if settings.strategy == "hypotheses" else "plan"
    if is_replan and prompt == "hypotheses" and settings.examples is None:
        settings = settings.model_copy(update={"examples": []})  # Asked for more, a small model offers the example's.
    messages = settings.messages(prompt, state, **variables)

    def check(proposed: Any) -> list[Step]:
        steps = [Step(**dict(step)) for step in proposed.steps]
        if prompt == "plan" and settings.examples is None:  # A user's examples may hold steps that every task needs.
            steps = _before_straying(steps, messages)
        if not steps and not is_replan:
            raise ValueError("the plan has no step for this task. Give at least one.")
        return joined(steps, work, state["input"])

    try:
        steps = await ctx.typed(messages, _plan_schema(settings.max_steps), check)
    except UnreadableReply as error:
        if not is_replan:
            raise
        ctx.note(str(error))
        steps = joined([], work, state["input"])  # What was found so far may still give an answer.
    is_barren = all(step.id in work.done for step in steps)
    return {"plan": steps, "progress": work.progress.model_copy(update={"barren": is_barren})}
