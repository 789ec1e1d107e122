"""How quickly and how well the agent answered. The time is measured; the rest is the model's opinion."""

from typing import Any

from pydantic import BaseModel, Field

from cogloom.core.assessor import Assessor
from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.state import State
from cogloom.nodes.memory.assessors.briefing import read_description


class Performance(BaseModel):
    reason: str
    accuracy: float = Field(ge=0, le=1)
    user_satisfaction: float = Field(ge=0, le=1)
    improvement_areas: list[str] = Field(max_length=5)


async def _judge(state: State, ctx: InnerContext) -> dict[str, Any]:
    judged = await ctx.model(state["briefing"], schema=Performance)
    return {"response_seconds": state["response_seconds"], **judged.model_dump()}


performance = Assessor(**read_description("performance"), handler=_judge, model_calls=TYPED_ATTEMPTS)
