"""`review`: a person approves the plan or another key, edits it, sends it back or rejects it."""

import json

from pydantic import Field

from cogloom.core.approvals import Who
from cogloom.core.context import Context
from cogloom.core.node import Settings, node
from cogloom.core.state import State, Update
from cogloom.core.workspace import SentBack, Step, Workspace
from cogloom.loop.plans import line_of, merge_plan
from cogloom.loop.view import remark_on
from cogloom.util.templates import Text
from cogloom.util.values import as_text


class ReviewSettings(Settings):
    key: str = Field("plan", description="The state key to show.")
    prompt: Text | None = Field(None, description="Replaces what the person is shown and asked.")
    into: str | None = Field(None, description="A state key that gets what they said, or empty text.")
    by: Who = Field("operator", description="With user, the end user may decide too.")

    @property
    def writes(self) -> list[str]:
        keys = [self.key, "unresolved"]
        if self.key == "plan":
            keys.append("cogloom_reviews")
        if self.into:
            keys.append(self.into)
        return keys


@node(
    reads=lambda settings: [settings.key],
    writes=lambda settings: settings.writes,
    routes=["approved", "revise", "rejected"],
    model_calls=0,
)
async def review(state: State, ctx: Context, settings: ReviewSettings) -> Update:
    key = settings.key
    work = Workspace.of(state) if settings.key == "plan" else None
    shown = "\n".join(line_of(step, work) for step in work.plan) if work else as_text(state[key])
    question = settings.prompt.render(state) if settings.prompt else f"{shown}\nGo on with this {key}?"
    said = await ctx.review(key, state[key], question, by=settings.by)
    update: Update = {"route": said.route}
    if settings.into:
        update[settings.into] = said.text
    if said.route == "rejected":
        update["unresolved"] = [*state["unresolved"], f"A person rejected the {key}. {said.text}".strip()]
    elif said.route == "revise" and work:
        update["cogloom_reviews"] = [SentBack(plan=work.plan, text=said.text)]
        update["cogloom_transcript"] = [
            remark_on(work, "note", f"A person sent this plan back:\n{shown}\nThey said: {said.text}")
        ]
    elif json.dumps(said.value) != json.dumps(state[key]):  # To Python, 1 is True.
        update[key] = merge_plan([Step(**step) for step in said.value], work, work.task) if work else said.value
        if work:
            edited = "\n".join(line_of(step, work) for step in update[key])
            update["cogloom_transcript"] = [remark_on(work, "plan", f"As a person has changed it:\n{edited}")]
    return update
