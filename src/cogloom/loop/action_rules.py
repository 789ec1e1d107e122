"""The rules for a verdict on a proposed action. They can only put a call to a person, and never let one through."""

from collections.abc import Sequence

from cogloom.core.transcript import Item, ProposedCall, Round, Transcript
from cogloom.core.verdict import Proposal, Recommendation, Verdict
from cogloom.core.workspace import Workspace
from cogloom.loop.rules import without_none_words

REFUSALS_TO_ESCALATE = 3  # The rule `refused_thrice` and its reason say so too.


def rule_on_action(proposal: Proposal | None, work: Workspace) -> Verdict:
    """Returns the verdict on the action that waits. A proposal of None is one that could not be read.

    The proposal stands, unless a rule turns it into ESCALATE, which puts the call to a person.
    """
    choice: Recommendation = "ESCALATE"
    reason = ""
    wrong_actions = []
    if proposal:
        choice = proposal.recommendation
        reason = proposal.feedback or proposal.progress_assessment
        if work.transcript.made_actions:  # Only an action that was made can have been wrong.
            wrong_actions = without_none_words(proposal.wrong_actions or [])

    rules = []
    earlier_refusal = why_refused_before(work.action, work.transcript.items)
    if earlier_refusal and choice != "TERMINATE":
        choice = "ESCALATE"
        reason = f"The agent asks again for a call that was stopped. {earlier_refusal}".strip()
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
        wrong_actions=wrong_actions,
    )


def why_refused_before(calls: list[ProposedCall], items: Sequence[Item]) -> str | None:
    """Returns why these calls were stopped earlier in the transcript, if that refusal still holds.

    An evaluator's refusal holds until a tool's result or a user's answer brings news. A person's always holds.
    """
    has_news = False
    for item in reversed(items):
        if not isinstance(item, Round):
            if item.kind == "answer":
                has_news = True
        elif item.ruling and item.was_ruled("ESCALATE") and _has_failed_on_any(item, calls):
            return f"It was put to a person, and not made. {item.ruling.reason}"
        elif item.returned:
            has_news = True
        elif item.ruling and item.why_dropped:
            is_asked_again = all(action in calls for action in item.actions)
            if is_asked_again and not has_news:
                return item.ruling.reason or "It was refused."
    return None


def _has_failed_on_any(earlier: Round, calls: list[ProposedCall]) -> bool:
    """Tells whether an earlier round has an error as the result of one of these calls."""
    outcomes = zip(earlier.actions, earlier.action_results, strict=False)
    return any(call in calls and result.error for call, result in outcomes)


def _refusals_in_a_row(transcript: Transcript) -> int:
    """Counts the actions that were refused since the last one that was made, or since a person's last answer."""
    count = 0
    for item in reversed(transcript.items):
        if isinstance(item, Round):
            if any(not result.error for result in item.action_results):
                break
            if item.was_ruled("REPLAN"):
                count += 1
        elif item.kind == "answer":
            break
    return count
