"""What a run has asked of people, and how each question stands."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from pydantic import ValidationError

from cogloom.core.approvals import Decision, Pending, describe_conflict, is_recorded_as
from cogloom.core.events import ENDED, Asked, Event, RunFinished, VisitFinished
from cogloom.core.replay import ReplayIndex
from cogloom.core.verdict import Verdict
from cogloom.stores.jobs import Jobs
from cogloom.stores.record import Record

# The events that ask, decide, judge a call, or end whatever was asking.
_TYPES = ("asked", "run_resumed", "run_finished", "visit_finished", "item_finished", "tool_finished")


@dataclass
class Queue:
    """The decisions that wait in the viewer for their run to pause, and why it refused earlier ones, by pending id."""

    decisions: dict[str, Decision] = field(default_factory=dict)
    refusals: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Question:
    pending: Pending
    state: Literal["open", "queued", "settled"]
    decision: Decision | None  # A settled question has none if the run went on, or ended, without it.
    refusal: str | None  # Why the run did not take a decision that was queued.
    escalation: Verdict | None  # The verdict that put this call to a person.


def read_questions(record: Record, run_id: str, queue: Queue) -> dict[str, Question]:
    """Returns all that a run has asked, by pending id. A decision in a server's job counts as queued too."""
    # The queues are read first, so that a decision which is being recorded just now is found in one place or both.
    queued = dict(queue.decisions) | Jobs(record.database).accepted_decisions(run_id)
    refusals = dict(queue.refusals)
    if not record.events_of_types(run_id, ["asked"]):
        return {}
    events = record.events_of_types(run_id, _TYPES)
    past = ReplayIndex(events)
    waiting = _list_waiting(events, past)
    escalations = dict(_find_escalations(events))

    questions = {}
    for id in dict.fromkeys([*waiting, *past.asked]):
        decision = past.decided.get(id)
        state: Literal["open", "queued", "settled"] = "settled"
        if id in waiting:
            decision = queued.get(id)
            state = "queued" if decision else "open"
        elif decision and id in queued and not is_recorded_as(queued[id], decision):
            refusals[id] = describe_conflict(decision)  # Another process got in first, and the queue will find that.
        questions[id] = Question(past.asked[id], state, decision, refusals.get(id), escalations.get(id))
    return questions


def _list_waiting(events: Sequence[Event], past: ReplayIndex) -> list[str]:
    last = events[-1]
    if isinstance(last, RunFinished) and last.status in ENDED:
        return []
    if isinstance(last, RunFinished) and last.pending:
        return [pending.id for pending in last.pending]
    return [pending.id for pending in past.undecided]


def _find_escalations(events: Sequence[Event]) -> Iterator[tuple[str, Verdict]]:
    """Yields the id of each question about a call whose latest verdict was to escalate, with that verdict."""
    newest_first: list[Verdict] = []
    for event in events:
        if isinstance(event, VisitFinished) and "verdict" in event.update:
            with suppress(ValidationError):  # A LangGraph app may have a key of that name.
                newest_first.insert(0, Verdict.model_validate(event.update["verdict"]))
        elif isinstance(event, Asked):
            verdict = next((each for each in newest_first if _is_on_call(each, event.pending)), None)
            if verdict and verdict.recommendation == "ESCALATE":
                yield event.pending.id, verdict


def _is_on_call(verdict: Verdict, pending: Pending) -> bool:
    return any(call.tool == pending.tool and call.arguments == pending.arguments for call in verdict.action)
