"""`escalate`: stops to ask a person, with what is known and what is not."""

from pydantic import Field

from cogloom.core.context import Context
from cogloom.core.node import Settings, node
from cogloom.core.state import State, Update
from cogloom.core.tool_result import Passage
from cogloom.core.verdict import verdict_doubt
from cogloom.core.workspace import Finding, Workspace
from cogloom.loop.view import remark_on
from cogloom.nodes.prompt_settings import fragment, render_own_template
from cogloom.util.templates import Text

PERSON = "a person's answer"


class EscalateSettings(Settings):
    variables = ("work", "reason")

    prompt: Text | None = Field(None, description="Replaces the question that the person is asked.")


@node(writes=["escalation", "findings", "contradictions", "progress"], routes=["answered", "give_up"], model_calls=0)
async def escalate(state: State, ctx: Context, settings: EscalateSettings) -> Update:
    """Asks a person how to go on. An answer becomes a finding, and with none the node takes the route `give_up`."""
    work = Workspace.of(state)
    failure = state["error"]["message"] if "error" in state else None
    reason = verdict_doubt(state) or failure or "The graph asked for a person."
    variables = {"work": work, "reason": reason}
    if settings.prompt:
        question = render_own_template(settings.prompt, state, **variables)
    else:
        question = fragment("escalate", "general", state, **variables)
    # The built-in wording may change between releases, and an answer to the older wording still counts.
    answer = await ctx.ask(question, only=not settings.prompt)
    if answer is None:
        unanswered = remark_on(work, "note", f"Nobody has answered this question: {question}")
        return {"escalation": reason, "cogloom_transcript": [unanswered], "route": "give_up"}
    finding = Finding(
        step=f"person{work.progress.answers + 1}",
        goal=f"A person was asked: {question.strip()}",
        text=answer,
        sources=[PERSON],
        evidence=[Passage(source=PERSON, text=answer)],
    )
    # The answer gives the loop a fresh start, and one more replan.
    cleared = {"stalls": 0, "barren": False, "answers": work.progress.answers + 1, "is_answered": True}
    return {
        "findings": [finding],
        "cogloom_transcript": [
            remark_on(work, "question", question),
            remark_on(work, "answer", answer, finding=finding.step),
        ],
        "contradictions": [],
        "progress": work.progress.model_copy(update=cleared),
        "route": "answered",
    }
