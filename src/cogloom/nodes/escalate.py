"""`escalate`: stops to ask a person, with what is known and what is not."""

from __future__ import annotations

from pydantic import Field

from cogloom.core.escalation import verdict_doubt
from cogloom.core.inner_context import InnerContext
from cogloom.core.node import Settings, node
from cogloom.core.state import State, Update
from cogloom.core.templates import Text
from cogloom.core.work import Finding, Passage, Workspace
from cogloom.nodes.prompting import fragment, rendered

PERSON = "a person's answer"


class EscalateSettings(Settings):
    variables = ("work", "reason")

    prompt: Text | None = Field(None, description="Replaces the question that the person is asked.")


@node(writes=["escalation", "findings", "contradictions", "progress"], routes=["answered", "give_up"], model_calls=0)
async def escalate(state: State, ctx: InnerContext, settings: EscalateSettings) -> Update:
    work = Workspace.of(state)
    failure = state["error"]["message"] if "error" in state else None
    reason = verdict_doubt(state) or failure or "The graph asked for a person."
    variables = {"work": work, "reason": reason}
    question = (
        rendered(settings.prompt, state, **variables)
        if settings.prompt
        else fragment("escalate", "general", state, **variables)
    )
    answer = await ctx.ask_person(question, is_only=not settings.prompt)
    if answer is None:
        return {"escalation": reason, "route": "give_up"}
    asked = question.strip().rpartition("\n")[2]
    finding = Finding(
        step=f"person{work.progress.answers + 1}",
        goal=f"A person was asked: {asked}",
        text=answer,
        sources=[PERSON],
        evidence=[Passage(source=PERSON, text=answer)],
    )
    cleared = {"stalls": 0, "barren": False, "answers": work.progress.answers + 1, "is_answered": True}
    return {
        "findings": [finding],
        "contradictions": [],
        "progress": work.progress.model_copy(update=cleared),
        "route": "answered",
    }
