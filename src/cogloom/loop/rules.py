"""Models propose, code decides: the rules that turn a proposal into a verdict."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from cogloom.core.transcript import ProposedCall
from cogloom.core.verdict import UNRATED, Proposal, Recommendation, Verdict
from cogloom.core.workspace import OUT_OF_ROUNDS, Finding, Progress, Workspace
from cogloom.util.words import same_wording

Rule = Literal[
    "unreadable",
    "weak_evidence",
    "premature",
    "no_progress",
    "plan_exhausted",
    "unanswered",
    "dead_end",
    "replans_spent",
]
STALLS_TO_REPLAN = 2
_NOTHING = re.compile(r"(none|nothing|n/a|no|no (known )?(contradictions?|conflicts?))( (were |was )?found)?|")
_REQUEST_ID = re.compile(r"\b(?=[\w-]*\d)[\w-]{12,}")


@dataclass(frozen=True)
class Policy:
    min_confidence: float
    max_replans: int
    off: Collection[Rule] = ()
    rates: bool = True  # Whether the evaluator can tell how likely the work is to be right.


def decide(proposal: Proposal | None, work: Workspace, policy: Policy) -> tuple[Verdict, Progress]:
    """The verdict on the new findings, and the counters after it. `None` is an unreadable proposal."""
    fired: list[str] = []

    def fires(rule: Rule, condition: bool) -> bool:
        if condition and rule not in policy.off:
            fired.append(rule)
            return True
        return False

    said = proposal or Proposal(recommendation="CONTINUE", consistency_check=False)
    choice: Recommendation = "ESCALATE" if fires("unreadable", proposal is None) else said.recommendation
    # A graph may judge its own nodes' work and keep no plan. Rules about steps say nothing there.
    has_steps = bool(work.plan or work.findings)

    named = {name.strip().lstrip("#") for name in said.unsupported}
    unsupported = [at for at, each in enumerate(work.findings) if (each.step or str(at + 1)) in named]
    work = replace(
        work, findings=[f.as_unsupported() if at in unsupported else f for at, f in enumerate(work.findings)]
    )
    missing = without_none_words(said.missing)

    delta = said.confidence_delta if said.confidence is None else said.confidence - work.confidence
    is_weak = all(map(_is_weak, work.new)) if work.new else has_steps and delta > 0
    if work.reply:  # The evaluator was told of any trouble, and has judged the reply for what it is.
        is_weak = len(work.findings) - 1 in unsupported
    if fires("weak_evidence", proposal is not None and is_weak):
        delta = min(delta, 0)
    if not policy.rates:
        fired.append(UNRATED)
        delta = 0
    contradictions = _still_open(said, work.contradictions)
    confidence = round(min(1.0, max(0.0, work.confidence + delta)), 6)
    settled = (confidence >= policy.min_confidence or not policy.rates) and not contradictions
    stalls = _stalls(work) if has_steps and not work.reply else 0

    if fires("premature", choice == "TERMINATE" and not said.verified and not settled):
        choice = "CONTINUE"
    if fires("no_progress", choice == "CONTINUE" and stalls >= STALLS_TO_REPLAN):
        choice = "REPLAN"
    if fires("plan_exhausted", choice == "CONTINUE" and bool(work.plan or work.reply) and not work.ready):
        choice = "TERMINATE" if settled else "REPLAN"
    before = work.progress
    if fires("unanswered", not said.verified and choice == "TERMINATE" and bool(missing)):
        choice = "CONTINUE" if work.ready else "REPLAN"
    if fires("dead_end", not said.verified and choice in ("CONTINUE", "REPLAN") and _fails_again(work)):
        choice = "ESCALATE"
    if fires(
        "replans_spent", choice == "REPLAN" and (before.replans >= policy.max_replans + before.answers or before.barren)
    ):
        choice = "ESCALATE"

    # Code that has checked the work and sends it back has turned those steps down, so they may run again.
    turned_down = said.recommendation == "REPLAN" and (said.verified or said.feedback is not None)
    doubted = list(dict.fromkeys([*before.unsupported, *unsupported]))
    rejected = [*range(before.judged, len(work.findings))] if turned_down else []
    if choice == "REPLAN":
        rejected += doubted
    wrong_actions = _wrong_actions(said, work)
    progress = before.model_copy(
        update={
            "is_answered": False,
            "judged": len(work.findings),
            "stalls": 0 if choice == "REPLAN" else stalls,
            "replans": before.replans + (choice == "REPLAN"),
            "rejected": list(dict.fromkeys([*before.rejected, *rejected])),
            "unsupported": doubted,
            "wrong_actions": list(dict.fromkeys([*before.wrong_actions, *wrong_actions])),
        }
    )
    verdict = Verdict(
        recommendation=choice,
        proposed=proposal.recommendation if proposal else None,
        proposed_delta=proposal.confidence_delta if proposal else None,
        rules=fired,
        confidence=confidence,
        confidence_delta=round(confidence - work.confidence, 6),
        progress_assessment=said.progress_assessment,
        consistency_check=proposal.consistency_check if proposal else None,
        contradictions=contradictions,
        unsupported=[work.findings[at].step or str(at + 1) for at in unsupported],
        missing=missing,
        question=said.question,
        verified=said.verified,
        feedback=said.feedback,
        wrong_actions=wrong_actions,
    )
    return verdict, progress


def _is_weak(finding: Finding) -> bool:
    """A step whose rounds ran out may have finished all the same. The evaluator was told, and has judged that."""
    return finding.problem not in (None, OUT_OF_ROUNDS)


def without_none_words(texts: list[str]) -> list[str]:
    """Some models write "none" for an empty list."""
    return [text for text in texts if not _NOTHING.fullmatch(same_wording(text))]


def _wrong_actions(said: Proposal, work: Workspace) -> list[str]:
    """If a model finds fault with work and does not say whether its actions were wrong, they may have been."""
    if said.wrong_actions is not None:
        return without_none_words(said.wrong_actions)
    if not said.unsupported and (said.recommendation in ("CONTINUE", "TERMINATE") or without_none_words(said.missing)):
        return []
    doubted = {name.strip().lstrip("#") for name in said.unsupported} & {step.id for step in work.plan}
    rounds = [each for each in work.transcript.rounds if each.findings >= work.progress.judged]
    made = [r for each in rounds if not doubted or each.step in doubted for r in each.action_results if not r.error]
    calls = [ProposedCall(tool=each.tool, arguments=each.arguments).brief for each in made]
    return [f"{call} was made, and may be wrong. {said.progress_assessment}".strip() for call in calls]


def _fails_again(work: Workspace) -> bool:
    """Whether no call has worked since a replan, and the error is the one that came before it."""

    def error_of(finding: Finding) -> str | None:
        return _REQUEST_ID.sub("", finding.quality or "") if finding.failed and not finding.calls else None

    before = work.earlier and error_of(work.earlier[-1])
    return bool(work.progress.replans and work.new and before) and all(error_of(each) == before for each in work.new)


def _still_open(said: Proposal, open_before: list[str]) -> list[str]:
    """A contradiction closes when the evaluator finds the evidence consistent and no longer lists it."""
    named = without_none_words(said.contradictions)
    return list(dict.fromkeys(named if said.consistency_check else open_before + named))


def _stalls(work: Workspace) -> int:
    if any(finding.stalled for finding in work.new):
        return STALLS_TO_REPLAN
    return 0 if any(_is_news(finding, work.earlier) for finding in work.new) else work.progress.stalls + 1


def _is_news(finding: Finding, earlier: list[Finding]) -> bool:
    if finding.failed or finding.relevance == 0:
        return False
    new_words = all(same_wording(finding.text) != same_wording(other.text) for other in earlier)
    if not finding.calls:
        return new_words
    new_call = bool(set(finding.calls) - {call for other in earlier for call in other.calls})
    new_result = bool(set(finding.results) - {result for other in earlier for result in other.results})
    return new_call and (new_words or new_result)
