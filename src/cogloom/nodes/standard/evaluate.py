"""`evaluate`: has a proposed action or the latest work judged, and lets the rules decide the route."""

from pydantic import Field, ValidationError

from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.node import Trait, node
from cogloom.core.state import State, Update
from cogloom.core.verdict import NOTHING_TO_JUDGE, PLAN_REQUESTED, ROUTES, TURN_ENDED, EvaluationResult, Proposal
from cogloom.core.workspace import Workspace
from cogloom.loop import judge
from cogloom.loop.action_rules import refusal_of
from cogloom.loop.evidence import fair_length
from cogloom.loop.rules import Rule
from cogloom.loop.verdicts import unjudged_verdict
from cogloom.loop.view import View
from cogloom.nodes.prompt_settings import PromptSettings, fragment
from cogloom.nodes.standard import small_judge
from cogloom.util.concurrency import invoke
from cogloom.util.errors import UnreadableReply
from cogloom.util.frozen import summarise
from cogloom.util.imports import Function
from cogloom.util.signatures import leading_arguments
from cogloom.util.values import cut_middle, to_json


class EvaluateSettings(PromptSettings):
    variables = ("work", "evidence", "conversation", "tools")
    checks = small_judge.MOST_CALLS

    min_confidence: float = Field(0.7, ge=0, le=1)
    propose: Function | None = Field(None, description="file.py:name of a function that judges in place of the model.")
    rules: dict[Rule, bool] = Field({}, description="Set a rule to false to switch it off.")
    always: bool = Field(False, description="Ask the model even about a reply that follows no action.")
    actions: bool | None = Field(
        None, description="Whether it judges actions. By default a capable model does, and `propose` does not."
    )

    @property
    def needs_a_capable_model(self) -> bool:
        return self.actions is None


def _model_calls(settings: EvaluateSettings) -> int | None:
    if settings.propose is None:
        return TYPED_ATTEMPTS
    return None if leading_arguments(settings.propose) == 2 else 0


def _traits(settings: EvaluateSettings) -> list[Trait]:
    traits: list[Trait] = ["judges"]
    if settings.actions or (settings.actions is None and settings.propose is None):
        traits.append("judges_actions")
    if not settings.always and settings.propose is None:
        traits.append("passes_replies")
    return traits


@node(
    reads=lambda settings: [] if settings.propose else settings.reads,
    writes=["verdict", "confidence", "contradictions", "progress"],
    routes=ROUTES,
    model_calls=_model_calls,
    traits=_traits,
)
async def evaluate(state: State, ctx: Context, settings: EvaluateSettings) -> Update:
    view = View(state, ctx)
    work = view.work
    if work.ending:
        return unjudged_verdict(work, "TERMINATE", TURN_ENDED, f"The tool {work.ending.tool} has ended the turn.")
    request = work.transcript.last_remark("plan_request")
    if request and sum(remark.kind == "plan_request" for remark in work.transcript.remarks) == 1:
        return unjudged_verdict(work, "REPLAN", PLAN_REQUESTED, request.text)
    if "passes_replies" in _traits(settings) and work.reply and work.is_plain_turn:
        return unjudged_verdict(work, "TERMINATE", NOTHING_TO_JUDGE, "The reply follows no action.")
    try:
        proposal = await _propose(state, ctx, settings, view)
    except UnreadableReply as error:
        ctx.note(str(error))
        proposal = None
    off = [rule for rule, is_on in settings.rules.items() if not is_on]
    has_actions = any(each.action_results for each in work.transcript.rounds)
    rates = not (has_actions and _cannot_judge_actions(ctx, settings))
    return judge(state, ctx, proposal, min_confidence=settings.min_confidence, off=off, rates=rates)


def _cannot_judge_actions(ctx: Context, settings: EvaluateSettings) -> bool:
    return settings.propose is None and settings.needs_a_capable_model and not ctx.model_profile.can_judge


async def _propose(state: State, ctx: Context, settings: EvaluateSettings, view: View) -> Proposal | None:
    work = view.work
    if work.action and (refusal_of(work.action, work.transcript.items) or _cannot_judge_actions(ctx, settings)):
        return None  # It goes to a person. Asked often enough, a model would let anything through.
    if request := work.transcript.last_remark("plan_request"):
        return Proposal(progress_assessment=request.text, recommendation="REPLAN")
    if settings.propose:
        proposed = await invoke(settings.propose, *(state, ctx)[: leading_arguments(settings.propose)])
        try:
            return Proposal.model_validate(to_json(proposed, fallback=str))
        except ValidationError as error:
            raise UnreadableReply(f"The propose function gave no valid proposal: {summarise(error)}.") from None
    if work.action:
        return await _ask_about_action(state, ctx, settings, view)
    if work.progress.barren and not work.new:
        # Nothing has changed since the last verdict, so that verdict stands and costs no second call.
        return Proposal(
            progress_assessment="The replan found no new step.",
            recommendation="REPLAN",
            consistency_check=not work.contradictions,
            missing=state.get("verdict", {}).get("missing", []),
        )
    if not ctx.model_profile.can_judge and settings.is_standard and not settings.instructions and work.new:
        proposal = await small_judge.proposal(state, ctx, work, view.conversation)
        if proposal:
            return proposal
    evidence = _evidence(work, ctx)
    messages = settings.messages(ctx, "evaluate", state, view=view, evidence=evidence, tools=ctx.tools)
    return Proposal(**dict(await ctx.model(messages, schema=EvaluationResult, may_cut=bool(evidence) or None)))


async def _ask_about_action(state: State, ctx: Context, settings: EvaluateSettings, view: View) -> Proposal:
    """Nothing may be cut from this request, since the call is at its end."""
    opening = settings.opening(ctx, "evaluate", state, view=view, evidence=_evidence(view.work, ctx), tools=ctx.tools)
    calls = list(map(str, view.work.action))
    step = view.work.transcript.proposed.step if view.work.transcript.proposed else ""
    question = fragment("action", ctx.profile, state, calls=calls, step=step, today=f"{ctx.now():%A %Y-%m-%d}")
    messages = [*opening, *view.as_account(), {"role": "user", "content": question}]
    return Proposal(**dict(await ctx.model(messages, schema=EvaluationResult, may_cut=False)))


def _evidence(work: Workspace, ctx: Context) -> str:
    """For a template: every step's calls and results, and the passages that have had no verdict yet."""
    lines = []
    for at, finding in enumerate(work.findings):
        passages = [p for p in finding.evidence if at >= work.progress.judged and p.text not in finding.log]
        shown = [*finding.log, *(f"[{passage.source}] {passage.text}" for passage in passages)]
        lines += [f"#{finding.step or at + 1}: {line}" for line in shown]
    length = fair_length(lines, ctx.model_profile.evidence_tokens)
    return "\n".join(cut_middle(line, length) for line in lines)
