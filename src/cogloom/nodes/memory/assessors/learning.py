"""Turns a person's feedback into a standing wish, which `recall` puts before every later answer to them."""

import re
from typing import Any

from pydantic import BaseModel, Field

from cogloom.core.assessor import Assessor, Learned
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import Item
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.state import State
from cogloom.nodes.memory.assessors.briefing import case, described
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


def _feedback(state: State, ctx: InnerContext) -> list[Any]:
    own = [line for line in state["new_messages"] if line["role"] == "user" and line["user"] == ctx.user]
    return [line for line in own if _LOOKS_LIKE_FEEDBACK.search(line["text"].replace("\u2019", "'"))][-1:]


async def _learn(state: State, ctx: InnerContext) -> Learned:
    (line,) = _feedback(state, ctx)
    asked = [*state["briefing"][:-1], {"role": "user", "content": case("", [line])}]
    instruction = shorten((await ctx.model(asked, schema=Adjustment)).instruction, 300)
    wishes = [Item(kind="feedback", text=instruction, source=line["id"], thread=ctx.thread)] if instruction else []
    earlier = [item.text for item in await invoke(ctx.memory.list, kind="feedback")]
    adjustments = list(dict.fromkeys([*earlier, *(wish.text for wish in wishes)]))
    result = {"feedback": line["text"], "instruction": instruction, "feedback_count": len(adjustments)}
    return Learned(result | {"adjustments": adjustments}, wishes)


learning = Assessor(
    **described("learning"), handler=_learn, validate=_feedback, always_run=True, model_calls=TYPED_ATTEMPTS
)
