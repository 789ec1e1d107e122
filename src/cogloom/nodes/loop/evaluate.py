"""`evaluate`: has the latest work judged, by a model or a function, and lets the rules decide the route."""

from pydantic import Field, ValidationError

from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.node import node
from cogloom.core.state import State, Update
from cogloom.core.verdict import ROUTES, EvaluationResult, Proposal
from cogloom.core.workspace import Workspace
from cogloom.loop import judge
from cogloom.loop.evidence import TOKENS, fair_length
from cogloom.loop.rules import Rule
from cogloom.loop.thread import background
from cogloom.nodes.loop import small_judge
from cogloom.nodes.prompt_settings import PromptSettings
from cogloom.util.concurrency import invoke
from cogloom.util.errors import UnreadableReply
from cogloom.util.frozen import summarise
from cogloom.util.imports import Function
from cogloom.util.signatures import leading_arguments
from cogloom.util.values import both_ends, to_json


class EvaluateSettings(PromptSettings):
    variables = ("work", "evidence", "conversation")
    checks = small_judge.MOST_CALLS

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
    traits=["judges"],
)
async def evaluate(state: State, ctx: Context, settings: EvaluateSettings) -> Update:
    work = Workspace.of(state)
    try:
        proposal = await _proposal(state, ctx, settings, work)
    except UnreadableReply as error:
        ctx.note(str(error))
        proposal = None
    off = [rule for rule, is_on in settings.rules.items() if not is_on]
    return judge(state, ctx, proposal, min_confidence=settings.min_confidence, off=off)


async def _proposal(state: State, ctx: Context, settings: EvaluateSettings, work: Workspace) -> Proposal:
    if settings.propose:
        proposed = await invoke(settings.propose, *(state, ctx)[: leading_arguments(settings.propose)])
        try:
            return Proposal.model_validate(to_json(proposed, fallback=str))
        except ValidationError as error:
            raise UnreadableReply(f"The propose function gave no valid proposal: {summarise(error)}.") from None
    if work.progress.barren and not work.new:
        # Nothing has changed since the last verdict, so that verdict stands and costs no second call.
        return Proposal(
            progress_assessment="The replan found no new step.",
            recommendation="REPLAN",
            consistency_check=not work.contradictions,
            missing=state.get("verdict", {}).get("missing", []),
        )
    known = background(state, ctx)
    is_checked = ctx.profile == "small" and settings.is_standard and not settings.instructions and work.new
    if is_checked and (proposal := await small_judge.proposal(state, ctx, work, known["conversation"])):
        return proposal
    evidence = _evidence(work, ctx)
    messages = settings.messages(ctx, "evaluate", state, work=work, evidence=evidence, **known)
    return Proposal(**dict(await ctx.model(messages, schema=EvaluationResult, may_cut=bool(evidence) or None)))


def _evidence(work: Workspace, ctx: Context) -> str:
    """Every step's calls and results, since the last verdict asks what was really done. Passages are judged once."""
    lines = []
    for at, finding in enumerate(work.findings):
        passages = [p for p in finding.evidence if at >= work.progress.judged and p.text not in finding.log]
        shown = [*finding.log, *(f"[{passage.source}] {passage.text}" for passage in passages)]
        lines += [f"#{finding.step or at + 1}: {line}" for line in shown]
    length = fair_length(lines, TOKENS[ctx.profile])
    return "\n".join(both_ends(line, length) for line in lines)
