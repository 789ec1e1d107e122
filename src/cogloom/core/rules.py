"""Models propose, code decides: the rules that turn a proposal into a verdict."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from cogloom.core import signs
from cogloom.core.verdict import Proposal, Recommendation, Verdict
from cogloom.core.words import same_wording
from cogloom.core.work import Finding, Progress, Workspace

Rule = Literal[
    "unreadable",
    "weak_evidence",
    "conflict",
    "premature",
    "no_progress",
    "plan_exhausted",
    "echo",
    "unanswered",
    "dead_end",
    "replans_spent",
]
STALLS_TO_REPLAN = 2
_NO_CONTRADICTION = re.compile(r"(none|n/a|no|no (known )?(contradictions?|conflicts?))( (were |was )?found)?|")


@dataclass(frozen=True)
class Policy:
    min_confidence: float
    max_replans: int
    off: Collection[Rule] = ()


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

    delta = said.confidence_delta
    is_weak = all(finding.problem for finding in work.new) if work.new else has_steps and delta > 0
    if fires("weak_evidence", proposal is not None and is_weak):
        delta = min(delta, 0)
    contradictions = _still_open(said, work.contradictions)
    is_unchecked = not said.verified and choice != "ESCALATE"
    if fires("conflict", is_unchecked and bool(conflicts := signs.conflicts(work))):
        contradictions = list(dict.fromkeys([*work.contradictions, *contradictions, *conflicts]))
        choice, delta = "ESCALATE" if work.contradictions and work.progress.replans else "REPLAN", min(delta, 0)
    confidence = round(min(1.0, max(0.0, work.confidence + delta)), 6)
    settled = confidence >= policy.min_confidence and not contradictions
    stalls = _stalls(work) if has_steps else 0

    if fires("premature", choice == "TERMINATE" and not said.verified and not settled):
        choice = "CONTINUE"
    if fires("no_progress", choice == "CONTINUE" and stalls >= STALLS_TO_REPLAN):
        choice = "REPLAN"
    if fires("plan_exhausted", choice == "CONTINUE" and bool(work.plan) and not work.ready):
        choice = "TERMINATE" if settled else "REPLAN"
    before, feedback = work.progress, said.feedback
    # These two are only doubts. They ask the planner once, and never lead straight to a person.
    may_ask = is_unchecked and before.replans == 0 < policy.max_replans
    if fires("echo", may_ask and choice in ("CONTINUE", "TERMINATE") and signs.echoes(work)):
        choice, feedback = "REPLAN", "The last step only gave an earlier answer again."
    if fires("unanswered", may_ask and choice == "TERMINATE" and bool(unasked := signs.unasked(work))):
        choice, feedback = "REPLAN", f"No step has covered this part of the task: {', '.join(unasked[:12])}."
    if fires("dead_end", is_unchecked and choice in ("CONTINUE", "REPLAN") and signs.fails_again(work)):
        choice = "ESCALATE"
    if fires(
        "replans_spent", choice == "REPLAN" and (before.replans >= policy.max_replans + before.answers or before.barren)
    ):
        choice = "ESCALATE"

    # Code that has checked the work and sends it back has turned those steps down, so they may run again.
    turned_down = said.recommendation == "REPLAN" and (said.verified or said.feedback is not None)
    progress = before.model_copy(
        update={
            "is_answered": False,
            "judged": len(work.findings),
            "stalls": 0 if choice == "REPLAN" else stalls,
            "replans": before.replans + (choice == "REPLAN"),
            "rejected": before.rejected + [at for at in range(before.judged, len(work.findings)) if turned_down],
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
        verified=said.verified,
        feedback=feedback,
    )
    return verdict, progress


def _still_open(said: Proposal, open_before: list[str]) -> list[str]:
    """A contradiction closes when the evaluator finds the evidence consistent and no longer lists it."""
    listed = [text for text in said.contradictions if not _NO_CONTRADICTION.fullmatch(same_wording(text))]
    return list(dict.fromkeys(listed if said.consistency_check else open_before + listed))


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
