"""Keeps from users the texts of errors, which can name hosts and files, and answers that await an operator."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cogloom.core.approvals import Pending
from cogloom.core.events import Event
from cogloom.core.replay import ReplayIndex
from cogloom.core.scores import BY_ITS_USER, FEEDBACK, Score
from cogloom.spec.program import Program
from cogloom.util.values import map_strings

WITHHELD = "It could not go on. An operator can see why."
REVIEWING = ("asked", "run_resumed")  # The types of event that `is_unapproved` reads.
# The fields of events that can hold an answer before it is reviewed.
DRAFTS = frozenset({"reply", "update", "finding", "pending", "decisions", "answer", "output", "entry", "result"})
_OPENING = 30  # A finding may hold only the start of an error.


class Withholder:
    """Cuts the texts of errors out of what a user is shown.

    An error is known from the event that reports it, and is cut from wherever it is quoted afterwards.
    """

    def __init__(self, events: Iterable[Event]) -> None:
        self._openings: set[str] = set()
        for event in events:
            self.learn(event)

    def learn(self, event: Event) -> None:
        if error := getattr(event, "error", None):
            self._openings.add(error.strip().partition("\n")[0][:_OPENING])

    @property
    def knows_an_error(self) -> bool:
        return bool(self._openings)

    def applied_to(self, data: Any) -> Any:
        return map_strings(data, self._cut) if self._openings else data

    def _cut(self, text: str) -> str:
        starts = [text.index(opening) for opening in self._openings if opening in text]
        if not starts:
            return text
        return text[: min(starts)] + WITHHELD


def scores_for_user(scores: Mapping[str, Score]) -> dict[str, Score]:
    """Returns what a user may see of their run's scores: its feedback, with the comment only if they wrote that.

    A judge's reason may quote a tool's result, a prompt or a draft, and an operator's comment may too.
    """
    feedback = scores.get(FEEDBACK)
    if feedback is None or feedback.source != "feedback":
        return {}
    if feedback.stamp != BY_ITS_USER:
        feedback = replace(feedback, reason="")
    return {FEEDBACK: feedback}


def is_unapproved(events: Sequence[Event], program: Program) -> bool:
    """Tells whether an operator's last review of the run's answer is undecided, or did not approve it."""
    past = ReplayIndex(events)
    keys = {"answer", program.output}
    for pending in reversed(past.asked.values()):
        if _is_operators_review(pending) and keys & set(pending.arguments or ()):
            decision = past.decided.get(pending.id)
            return decision is None or decision.choice != "approve"
    return False


def without_drafts(run: dict[str, Any], events: Sequence[Event], program: Program) -> dict[str, Any]:
    """Returns a run's JSON without an answer that an operator has yet to approve, or has not approved."""
    if not is_unapproved(events, program):
        return run
    waiting = [_without_draft(pending) for pending in run["pending"]]
    return run | {"answer": None, "output": None, "findings": [], "pending": waiting}


def _without_draft(pending: dict[str, Any]) -> dict[str, Any]:
    if _is_operators_review(Pending(**pending)):
        return pending | {"question": "An operator has to review it.", "arguments": None}
    return pending


def _is_operators_review(pending: Pending) -> bool:
    return pending.kind == "review" and pending.by == "operator"
