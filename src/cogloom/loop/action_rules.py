"""The rules for a verdict on a proposed action. They can only put a call to a person, and never let one through."""

from collections.abc import Sequence

from cogloom.core.transcript import Item, ProposedCall, Round, Transcript
from cogloom.core.verdict import Proposal, Recommendation, Verdict
from cogloom.core.workspace import Workspace
from cogloom.loop.rules import without_none_words

REFUSALS_TO_ESCALATE = 3  # The rule `refused_thrice` and its reason say so too.


def rule_on_action(proposal: Proposal | None, work: Workspace) -> Verdict:
    """Returns the verdict on the action that waits. A proposal of None is one that could not be read."""
    choice: Recommendation = proposal.recommendation if proposal else "ESCALATE"
    reason = (proposal.feedback or proposal.progress_assessment) if proposal else ""
    rules = []
    if choice != "TERMINATE" and (before := refusal_of(work.action, work.transcript.items)):
        choice = "ESCALATE"
        reason = f"The agent asks again for a call that was stopped. {before}".strip()
        rules.append("repeated")
    elif proposal is None:
        reason = "The call could not be checked, because there was no readable verdict."
        rules.append("unreadable")
    elif choice == "REPLAN" and _refusals_in_a_row(work.transcript) + 1 >= REFUSALS_TO_ESCALATE:
        choice = "ESCALATE"
        reason = f"This is the third call in a row to be refused. {reason}".strip()
        rules.append("refused_thrice")
    return Verdict(
        recommendation=choice,
        proposed=proposal.recommendation if proposal else None,
        rules=rules,
        confidence=work.confidence,
        confidence_delta=0,
        progress_assessment=reason,
        consistency_check=None,
        contradictions=work.contradictions,
        action=work.action,
        wrong_actions=without_none_words(proposal.wrong_actions or [])
        if proposal and work.transcript.made_actions
        else [],
    )


def refusal_of(calls: list[ProposedCall], items: Sequence[Item]) -> str | None:
    """Returns why the calls were stopped before, if nothing has happened since that could change that."""
    has_news = False
    for item in reversed(items):
        if not isinstance(item, Round):
            has_news = has_news or item.kind == "answer"
        elif item.ruling and item.was_ruled("ESCALATE") and _failed_among(item, calls):
            return f"It was put to a person, and not made. {item.ruling.reason}"
        elif item.returned:
            has_news = True
        elif item.ruling and item.why_dropped and not has_news and all(a in calls for a in item.actions):
            return item.ruling.reason or "It was refused."
    return None


def _failed_among(earlier: Round, calls: list[ProposedCall]) -> bool:
    outcomes = zip(earlier.actions, earlier.action_results, strict=False)
    return any(call in calls and result.error for call, result in outcomes)


def _refusals_in_a_row(transcript: Transcript) -> int:
    """Counts back to the last action that was made, or to a person's last answer."""
    count = 0
    for item in reversed(transcript.items):
        if isinstance(item, Round):
            if any(not result.error for result in item.action_results):
                break
            count += item.was_ruled("REPLAN")
        elif item.kind == "answer":
            break
    return count
