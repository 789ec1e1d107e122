"""A review of a stretch of conversation from four sides, in the model's opinion."""

from statistics import fmean
from typing import Any

from pydantic import BaseModel, Field

from cogloom.core.assessor import Assessor
from cogloom.core.inner_context import InnerContext
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.state import State
from cogloom.nodes.memory.assessors.briefing import read_description


class Review(BaseModel):
    reason: str
    response_quality: float = Field(ge=0, le=1)
    user_engagement: float = Field(ge=0, le=1)
    goal_progress: float = Field(ge=0, le=1)
    ethical_compliance: float = Field(ge=0, le=1)


async def _review(state: State, ctx: InnerContext) -> dict[str, Any]:
    review = await ctx.model(state["briefing"], schema=Review)
    scores = review.model_dump(exclude={"reason"}).values()
    return {**review.model_dump(), "overall_score": round(fmean(scores), 3)}


comprehensive = Assessor(
    **read_description("comprehensive"), handler=_review, every_messages=20, model_calls=TYPED_ATTEMPTS
)
