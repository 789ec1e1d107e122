"""`evaluate`: has the latest work judged, by a model or a function, and lets the rules decide the route."""

from __future__ import annotations

from pydantic import Field, ValidationError

from cogloom.core.concurrency import invoke
from cogloom.core.errors import UnreadableReply
from cogloom.core.frozen import summarise
from cogloom.core.imports import Function
from cogloom.core.inner_context import InnerContext
from cogloom.core.node import node
from cogloom.core.parameters import leading_arguments
from cogloom.core.rules import Policy, Rule, decide
from cogloom.core.schemas import schema_of
from cogloom.core.state import State, Update
from cogloom.core.values import to_json
from cogloom.core.verdict import ROUTES, EvaluationResult, Proposal
from cogloom.core.work import Workspace
from cogloom.models.asking import TYPED_ATTEMPTS
from cogloom.nodes.prompting import PromptSettings


class EvaluateSettings(PromptSettings):
    variables = ("work",)

    min_confidence: float = Field(0.7, ge=0, le=1)
    propose: Function | None = Field(None, description="file.py:name of a function that judges in place of the model.")
    rules: dict[Rule, bool] = Field({}, description="Set a rule to false to switch it off.")


def _model_calls(settings: EvaluateSettings) -> int | None:
    if settings.propose is None:
        return TYPED_ATTEMPTS
    return None if leading_arguments(settings.propose) == 2 else 0


@node(
    reads=lambda settings: [] if settings.propose else settings.reads,
    writes=["verdict", "confidence", "contradictions", "progress"],
    routes=ROUTES,
    model_calls=_model_calls,
)
async def evaluate(state: State, ctx: InnerContext, settings: EvaluateSettings) -> Update:
    work = Workspace.of(state)
    try:
        proposal = await _proposal(state, ctx, settings, work)
    except UnreadableReply as error:
        ctx.note(str(error))
        proposal = None
    off = [rule for rule, is_on in settings.rules.items() if not is_on]
    verdict, progress = decide(proposal, work, Policy(settings.min_confidence, ctx.limits.replans, off))
    return {
        "verdict": verdict,
        "confidence": verdict.confidence,
        "contradictions": verdict.contradictions,
        "progress": progress,
        "route": verdict.recommendation.lower(),
    }


async def _proposal(state: State, ctx: InnerContext, settings: EvaluateSettings, work: Workspace) -> Proposal:
    if settings.propose:
        proposed = await invoke(settings.propose, *(state, ctx)[: leading_arguments(settings.propose)])
        try:
            return Proposal.model_validate(to_json(proposed, fallback=str))
        except ValidationError as error:
            raise UnreadableReply(f"The propose function gave no valid proposal: {summarise(error)}.") from None
    if work.progress.barren and not work.new:
        last = state.get("verdict", {"rules": []})
        if "unanswered" in last["rules"] or ("echo" in last["rules"] and last["proposed"] == "TERMINATE"):
            return Proposal(progress_assessment="The planner found nothing more to ask.", recommendation="TERMINATE")
        # Nothing has changed since the last verdict, so that verdict stands and costs no second call.
        return Proposal(
            progress_assessment="The replan found no new step.",
            recommendation="REPLAN",
            consistency_check=not work.contradictions,
        )
    result = await ctx.typed(settings.messages("evaluate", state, work=work), schema_of(EvaluationResult))
    return Proposal(**dict(result))
