"""Turns a person's feedback into a standing wish, which `recall` puts before every later answer to them."""

import re
from typing import Any

from pydantic import BaseModel, Field

from cogloom.core.assessor import Assessor, Learned
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Item
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.state import State
from cogloom.nodes.memory.assessors.briefing import read_description, write_case
from cogloom.util.concurrency import invoke
from cogloom.util.values import shorten

# Spares the model call on most turns. The model still decides whether it was feedback.
_LOOKS_LIKE_FEEDBACK = re.compile(
    r"\b(feedback|from now on|in (the )?future|next time|going forward|i('d| would)? (prefer|rather)"
    r"|too (long|short|verbose|wordy|brief|terse|formal|casual|technical|detailed|vague|many|much)"
    r"|(please|always|never|stop|don'?t|do not) (always |never )?"
    r"(be|keep|answer\w*|repl\w+|respond\w*|writ\w+|us\w+|call\w*)"
    r"|be (more|less|shorter|brief\w*|concise)|your (answers|replies|responses|explanations|tone))\b",
    re.I,
)


class Adjustment(BaseModel):
    instruction: str = Field(description="What to do from now on. Empty if the message is not feedback.")


def _find_feedback(state: State, ctx: InnerContext) -> Any:
    """Returns this user's latest new message that looks like feedback, or None."""
    for line in reversed(state["new_messages"]):
        is_from_user = line["role"] == "user" and line["user"] == ctx.user
        if is_from_user and _LOOKS_LIKE_FEEDBACK.search(line["text"].replace("\u2019", "'")):
            return line
    return None


async def _learn(state: State, ctx: InnerContext) -> Learned:
    line = _find_feedback(state, ctx)
    messages = [*state["briefing"][:-1], {"role": "user", "content": write_case("", [line])}]
    adjustment = await ctx.model(messages, schema=Adjustment)
    instruction = shorten(adjustment.instruction, 300)
    wishes = []
    if instruction:
        wishes.append(Item(kind="feedback", text=instruction, source=line["id"], thread=ctx.thread))
    earlier = await invoke(ctx.memory.list, kind="feedback")
    adjustments = list(dict.fromkeys(wish.text for wish in [*earlier, *wishes]))
    result = {
        "feedback": line["text"],
        "instruction": instruction,
        "feedback_count": len(adjustments),
        "adjustments": adjustments,
    }
    return Learned(result, wishes)


learning = Assessor(
    **read_description("learning"), handler=_learn, validate=_find_feedback, always_run=True, model_calls=TYPED_ATTEMPTS
)
