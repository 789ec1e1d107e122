"""Models propose, code decides: the rules that turn a proposal into a verdict."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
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


@dataclass
class _RuleLog:
    """The rules that have changed a proposal, in the order that they did."""

    off: Collection[Rule]
    fired: list[str] = field(default_factory=list)

    def fires(self, rule: Rule) -> bool:
        """Notes a rule whose condition holds, and returns True. A rule that is switched off gives False."""
        if rule in self.off:
            return False
        self.fired.append(rule)
        return True


def decide(proposal: Proposal | None, work: Workspace, policy: Policy) -> tuple[Verdict, Progress]:
    """Returns the verdict on the findings since the last one, and the run's counters after it.

    `proposal` is what the evaluator said, or None if that could not be read. It stands unless a rule changes it.
    """
    rules = _RuleLog(policy.off)
    said = proposal or Proposal(recommendation="CONTINUE", consistency_check=False)
    choice: Recommendation = said.recommendation
    if proposal is None and rules.fires("unreadable"):
        choice = "ESCALATE"

    unsupported = _positions_of_unsupported(said, work)
    work = _with_unsupported(work, unsupported)

    delta = said.confidence_delta if said.confidence is None else said.confidence - work.confidence
    if proposal is not None and _has_weak_evidence(work, unsupported, delta) and rules.fires("weak_evidence"):
        delta = min(delta, 0)
    if not policy.rates:
        rules.fired.append(UNRATED)
        delta = 0
    confidence = round(min(1.0, max(0.0, work.confidence + delta)), 6)

    contradictions = _open_contradictions(said, work.contradictions)
    is_confident = confidence >= policy.min_confidence or not policy.rates
    is_settled = is_confident and not contradictions
    stalls = _count_stalls(work)
    choice = _overrule(choice, said, work, rules, is_settled=is_settled, stalls=stalls)
    if choice == "REPLAN" and _are_replans_spent(work.progress, policy) and rules.fires("replans_spent"):
        choice = "ESCALATE"

    verdict = Verdict(
        recommendation=choice,
        proposed=proposal.recommendation if proposal else None,
        proposed_delta=proposal.confidence_delta if proposal else None,
        rules=rules.fired,
        confidence=confidence,
        confidence_delta=round(confidence - work.confidence, 6),
        progress_assessment=said.progress_assessment,
        consistency_check=proposal.consistency_check if proposal else None,
        contradictions=contradictions,
        unsupported=[_name_of_finding(work, at) for at in unsupported],
        missing=without_none_words(said.missing),
        question=said.question,
        verified=said.verified,
        feedback=said.feedback,
        wrong_actions=_wrong_actions(said, work),
    )
    return verdict, _progress_after(verdict, said, work, unsupported, stalls)


def _overrule(
    choice: Recommendation, said: Proposal, work: Workspace, rules: _RuleLog, *, is_settled: bool, stalls: int
) -> Recommendation:
    """Returns the recommendation that is left when each rule has had its turn at what the last one left.

    The work `is_settled` if confidence is high enough and no contradiction is open.
    """
    is_unverified = not said.verified  # A proposal is verified if the user's own code has checked the work.
    has_nothing_to_run = bool(work.plan or work.reply) and not work.ready
    has_missing_parts = bool(without_none_words(said.missing))
    if choice == "TERMINATE" and is_unverified and not is_settled and rules.fires("premature"):
        choice = "CONTINUE"
    if choice == "CONTINUE" and stalls >= STALLS_TO_REPLAN and rules.fires("no_progress"):
        choice = "REPLAN"
    if choice == "CONTINUE" and has_nothing_to_run and rules.fires("plan_exhausted"):
        choice = "TERMINATE" if is_settled else "REPLAN"
    if choice == "TERMINATE" and is_unverified and has_missing_parts and rules.fires("unanswered"):
        choice = "CONTINUE" if work.ready else "REPLAN"
    if choice in ("CONTINUE", "REPLAN") and is_unverified and _fails_again(work) and rules.fires("dead_end"):
        choice = "ESCALATE"
    return choice


def _are_replans_spent(progress: Progress, policy: Policy) -> bool:
    """Tells whether the limit on replans is reached, or the last replan found no new step."""
    allowed = policy.max_replans + progress.answers  # Each answer from a person grants one more.
    return progress.replans >= allowed or progress.barren


def _progress_after(verdict: Verdict, said: Proposal, work: Workspace, unsupported: list[int], stalls: int) -> Progress:
    """Returns the run's counters after a verdict. The step of a finding that is `rejected` in them may run again."""
    before = work.progress
    all_unsupported = list(dict.fromkeys([*before.unsupported, *unsupported]))
    rejected = list(before.rejected)
    # Code that has checked the work and sends it back has turned down every new finding.
    if said.recommendation == "REPLAN" and (said.verified or said.feedback is not None):
        rejected += range(before.judged, len(work.findings))
    replans = before.replans
    if verdict.recommendation == "REPLAN":
        rejected += all_unsupported
        replans += 1
        stalls = 0
    return before.model_copy(
        update={
            "is_answered": False,
            "judged": len(work.findings),
            "stalls": stalls,
            "replans": replans,
            "rejected": list(dict.fromkeys(rejected)),
            "unsupported": all_unsupported,
            "wrong_actions": list(dict.fromkeys([*before.wrong_actions, *verdict.wrong_actions])),
        }
    )


def _name_of_finding(work: Workspace, position: int) -> str:
    """Returns what an evaluator calls a finding: its step's id or, if it has none, its number."""
    return work.findings[position].step or str(position + 1)


def _names_of_unsupported(said: Proposal) -> set[str]:
    return {name.strip().lstrip("#") for name in said.unsupported}


def _positions_of_unsupported(said: Proposal, work: Workspace) -> list[int]:
    """Returns the positions of the findings that, as the evaluator says, their evidence does not bear out."""
    names = _names_of_unsupported(said)
    return [at for at in range(len(work.findings)) if _name_of_finding(work, at) in names]


def _with_unsupported(work: Workspace, positions: list[int]) -> Workspace:
    findings = list(work.findings)
    for at in positions:
        findings[at] = findings[at].as_unsupported()
    return replace(work, findings=findings)


def _has_steps(work: Workspace) -> bool:
    """Tells whether rules about steps apply. A graph may judge its own nodes' work, with no plan and no findings."""
    return bool(work.plan or work.findings)


def _has_weak_evidence(work: Workspace, unsupported: list[int], delta: float) -> bool:
    """Tells whether nothing since the last verdict gives a reason for confidence to rise by `delta`."""
    if work.reply:  # The evaluator was told of any trouble, and has judged the reply for what it is.
        position_of_reply = len(work.findings) - 1
        return position_of_reply in unsupported
    if work.new:
        return all(map(_is_weak, work.new))
    return _has_steps(work) and delta > 0


def _is_weak(finding: Finding) -> bool:
    """Tells whether a finding has a problem that should keep it from raising confidence.

    Running out of rounds is no such problem: the step may have finished all the same, and the evaluator was told.
    """
    return finding.problem not in (None, OUT_OF_ROUNDS)


def without_none_words(texts: list[str]) -> list[str]:
    """Returns the texts without those such as "none" or "n/a", which some models write for an empty list."""
    return [text for text in texts if not _NOTHING.fullmatch(same_wording(text))]


def _wrong_actions(said: Proposal, work: Workspace) -> list[str]:
    """Returns what the user has to be told about actions that were made and turned out wrong.

    If the evaluator finds fault with the work and does not say which actions were wrong, each new one may have been.
    """
    if said.wrong_actions is not None:
        return without_none_words(said.wrong_actions)
    # Work that is sent back because a part is missing is unfinished, and not wrong.
    is_sent_back_as_wrong = said.recommendation in ("REPLAN", "ESCALATE") and not without_none_words(said.missing)
    if not said.unsupported and not is_sent_back_as_wrong:
        return []
    new_rounds = [each for each in work.transcript.rounds if each.findings >= work.progress.judged]
    doubted_steps = _names_of_unsupported(said) & {step.id for step in work.plan}
    if doubted_steps:
        new_rounds = [each for each in new_rounds if each.step in doubted_steps]
    made = [result for each in new_rounds for result in each.action_results if not result.error]
    calls = [ProposedCall(tool=result.tool, arguments=result.arguments).brief for result in made]
    return [f"{call} was made, and may be wrong. {said.progress_assessment}".strip() for call in calls]


def _fails_again(work: Workspace) -> bool:
    """Tells whether, after a replan, every new step has failed with the same error as the last judged one."""
    if not work.progress.replans or not work.earlier or not work.new:
        return False
    last_error = _error_of(work.earlier[-1])
    return bool(last_error) and all(_error_of(finding) == last_error for finding in work.new)


def _error_of(finding: Finding) -> str | None:
    """Returns the error of a step in which no call worked, without any request id, which differs each time."""
    if not finding.failed or finding.calls:
        return None
    return _REQUEST_ID.sub("", finding.quality or "")


def _open_contradictions(said: Proposal, open_before: list[str]) -> list[str]:
    """Returns the contradictions that are open now. One closes if the evaluator finds consistency, and omits it."""
    named = without_none_words(said.contradictions)
    return list(dict.fromkeys(named if said.consistency_check else open_before + named))


def _count_stalls(work: Workspace) -> int:
    """Returns how many verdicts in a row, with this one, have had nothing new to judge."""
    if not _has_steps(work) or work.reply:
        return 0
    if any(finding.stalled for finding in work.new):  # A step that repeated its calls is reason enough to replan.
        return STALLS_TO_REPLAN
    if any(_is_news(finding, work.earlier) for finding in work.new):
        return 0
    return work.progress.stalls + 1


def _is_news(finding: Finding, earlier: list[Finding]) -> bool:
    """Tells whether a finding adds to the earlier ones. If it made calls, new words for the same calls do not count."""
    if finding.failed or finding.relevance == 0:
        return False
    new_words = all(same_wording(finding.text) != same_wording(other.text) for other in earlier)
    if not finding.calls:
        return new_words
    new_call = bool(set(finding.calls) - {call for other in earlier for call in other.calls})
    new_result = bool(set(finding.results) - {result for other in earlier for result in other.results})
    return new_call and (new_words or new_result)
