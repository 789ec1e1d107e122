"""`evaluate`: has a proposed action or the latest work judged, and lets the rules decide the route."""

from pydantic import Field, ValidationError

from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS
from cogloom.core.node import Trait, node
from cogloom.core.state import State, Update
from cogloom.core.user_functions import call_with_state, takes_context
from cogloom.core.verdict import NOTHING_TO_JUDGE, PLAN_REQUESTED, ROUTES, TURN_ENDED, EvaluationResult, Proposal
from cogloom.core.workspace import Workspace
from cogloom.loop import judge
from cogloom.loop.action_rules import why_refused_before
from cogloom.loop.evidence import fair_length
from cogloom.loop.rules import Rule
from cogloom.loop.verdicts import unjudged_verdict
from cogloom.loop.view import View
from cogloom.nodes.prompt_settings import PromptSettings, fragment
from cogloom.nodes.standard import small_judge
from cogloom.util.errors import UnreadableReply
from cogloom.util.frozen import summarise
from cogloom.util.imports import Function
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
    if takes_context(settings.propose):
        return None  # It may call a model any number of times.
    return 0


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
    """Gives a verdict on the action that waits, or else on the latest work, and takes the route that it names."""
    view = View(state, ctx)
    work = view.work
    if work.ending:
        return unjudged_verdict(work, "TERMINATE", TURN_ENDED, f"The tool {work.ending.tool} has ended the turn.")
    request = work.transcript.last_remark("plan_request")
    requests_so_far = sum(remark.kind == "plan_request" for remark in work.transcript.remarks)
    if request and requests_so_far == 1:  # The first is granted. A later one counts against the limit on replans.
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
    # A model that cannot judge actions cannot say how likely work with actions is to be right.
    rates = not (has_actions and _cannot_judge_actions(ctx, settings))
    return judge(state, ctx, proposal, min_confidence=settings.min_confidence, off=off, rates=rates)


def _cannot_judge_actions(ctx: Context, settings: EvaluateSettings) -> bool:
    """Tells whether the evaluator is a small model, and the graph has not said whether it is to judge actions."""
    return settings.propose is None and settings.needs_a_capable_model and not ctx.model_profile.can_judge


async def _propose(state: State, ctx: Context, settings: EvaluateSettings, view: View) -> Proposal | None:
    """Returns what the evaluator recommends, before the rules see it. None has the rules escalate.

    It comes from code where no judgement is needed, and otherwise from the `propose` function or the model.
    """
    work = view.work
    if work.action and (why_refused_before(work.action, work.transcript.items) or _cannot_judge_actions(ctx, settings)):
        return None  # It goes to a person. Asked often enough, a model would let anything through.
    request = work.transcript.last_remark("plan_request")
    if request:
        return Proposal(progress_assessment=request.text, recommendation="REPLAN")
    if settings.propose:
        proposed = await call_with_state(settings.propose, state, ctx)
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
    return await _ask_about_work(state, ctx, settings, view)


async def _ask_about_work(state: State, ctx: Context, settings: EvaluateSettings, view: View) -> Proposal:
    """Has the model judge the findings. A small one is asked questions of yes or no, where those can settle it."""
    work = view.work
    has_own_criteria = not settings.is_standard or settings.instructions  # The fixed questions would ignore them.
    if work.new and not ctx.model_profile.can_judge and not has_own_criteria:
        proposal = await small_judge.propose_by_checks(state, ctx, work, view.conversation)
        if proposal:
            return proposal
    evidence = _evidence(work, ctx)
    messages = settings.messages(ctx, "evaluate", state, view=view, evidence=evidence, tools=ctx.tools)
    may_cut = True if evidence else None  # Evidence may be cut to fit the model. Otherwise the graph's default holds.
    return Proposal(**dict(await ctx.model(messages, schema=EvaluationResult, may_cut=may_cut)))


async def _ask_about_action(state: State, ctx: Context, settings: EvaluateSettings, view: View) -> Proposal:
    """Has the model judge the calls that wait. Nothing may be cut from the request, since they are at its end."""
    opening = settings.opening(ctx, "evaluate", state, view=view, evidence=_evidence(view.work, ctx), tools=ctx.tools)
    calls = list(map(str, view.work.action))
    step = view.work.transcript.proposed.step if view.work.transcript.proposed else ""
    question = fragment("action", ctx.profile, state, calls=calls, step=step, today=f"{ctx.now():%A %Y-%m-%d}")
    messages = [*opening, *view.as_account(), {"role": "user", "content": question}]
    return Proposal(**dict(await ctx.model(messages, schema=EvaluationResult, may_cut=False)))


def _evidence(work: Workspace, ctx: Context) -> str:
    """Returns a prompt's `evidence`: every step's calls and results, and the passages that have had no verdict yet."""
    lines = []
    for at, finding in enumerate(work.findings):
        shown = list(finding.log)
        if at >= work.progress.judged:
            shown += [f"[{each.source}] {each.text}" for each in finding.evidence if each.text not in finding.log]
        lines += [f"#{finding.step or at + 1}: {line}" for line in shown]
    length = fair_length(lines, ctx.model_profile.evidence_tokens)
    return "\n".join(cut_middle(line, length) for line in lines)
