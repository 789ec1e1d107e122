"""`escalate`: stops to ask a person, with what is known and what is not."""

from pydantic import Field

from cogloom.core.context import Context
from cogloom.core.node import Settings, node
from cogloom.core.state import State, Update
from cogloom.core.verdict import verdict_doubt
from cogloom.core.workspace import Finding, Passage, Workspace
from cogloom.nodes.prompt_settings import fragment, rendered
from cogloom.util.templates import Text

PERSON = "a person's answer"


class EscalateSettings(Settings):
    variables = ("work", "reason")

    prompt: Text | None = Field(None, description="Replaces the question that the person is asked.")


@node(writes=["escalation", "findings", "contradictions", "progress"], routes=["answered", "give_up"], model_calls=0)
async def escalate(state: State, ctx: Context, settings: EscalateSettings) -> Update:
    work = Workspace.of(state)
    failure = state["error"]["message"] if "error" in state else None
    reason = verdict_doubt(state) or failure or "The graph asked for a person."
    variables = {"work": work, "reason": reason}
    question = (
        rendered(settings.prompt, state, **variables)
        if settings.prompt
        else fragment("escalate", "general", state, **variables)
    )
    answer = await ctx.ask(question, only=not settings.prompt)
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
