"""What stands above a run's visits: its stopped actions, its input and answer, its scores and what it spent."""

from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.core.events import ModelCalled
from cogloom.core.run import starting_values, usage_of
from cogloom.core.scores import Score
from cogloom.viewer import wording
from cogloom.viewer.blocks import count, write_number
from cogloom.viewer.story.salvage import Salvaged
from cogloom.viewer.story.transcript import Call
from cogloom.viewer.story.visits import Story, Visit
from cogloom.viewer.wording import describe_input, without_flags


def read_given(run: Salvaged) -> dict[str, Any]:
    """Returns what a run began with. A wrapped app's input is recorded as JSON if it is data, and is put in words."""
    if run.start is None:
        return {}
    given = starting_values(run.events)
    if run.start.is_wrapped and isinstance(given.get("input"), str):
        given["input"] = wording.describe_json(given["input"])
    return given


def show_heading(run: Salvaged, story: Story, calls: Sequence[Call], scores: Mapping[str, Score]) -> dict[str, Any]:
    end = story.end
    seconds = wording.describe_seconds(end.seconds) if end else None
    usage = wording.describe_usage(usage_of(run.events, 0))
    given = describe_input(read_given(run))
    heading: dict[str, Any] = {
        "spent": wording.dotted(count(len(story.visits), "visit"), usage, seconds),
        "stops": [_show_stop(call) for call in calls if call.stop],
        "input": given,
        "scores": list(map(_show_score, scores.values())),
        "tags": [],
    }
    if run.unreadable:
        lost = count(run.unreadable, "event")
        heading["damage"] = f"The record is damaged: {lost} could not be read. This is what is left."
    start = run.start
    if start:
        heading["is_input_changed"] = bool(start.fork_of) and given != describe_input(start.values)
        heading["tags"] = [f"{key}: {value}" for key, value in start.tags.items()]
        heading["version"] = start.graph_version
        heading["fork_of"] = start.fork_of.run_id if start.fork_of else None
        heading["has_thread"] = start.thread is not None
        heading["eval_id"] = start.eval_id
        heading["resumes"] = start.resumes
        if story.status in ("interrupted", "failed") and start.origin and not start.eval_id:
            heading["how_to_go_on"] = "Go on with " if end else "Its process ended before it did. Go on with "
    return heading | _show_ending(story)


def _show_ending(story: Story) -> dict[str, Any]:
    end = story.end
    if end is None:
        return {}
    ending: dict[str, Any] = {}
    if not end.pending:  # What it waits for has cards of its own.
        result = end.output if end.answer is None else end.answer
        if result is not None:
            ending |= {"answer": wording.describe_value(result), "sources": end.sources}
        ending["reason"] = without_flags(end.reason)
        ending["reason_label"] = {"waiting": "Waiting", "completed": "Ended"}.get(story.status, "Stopped")
    if end.unresolved:
        ending["doubts"] = " ".join(doubt for doubt in end.unresolved if doubt != end.reason) or "See above."
    return ending


def _show_stop(call: Call) -> dict[str, Any]:
    stop = call.stop
    assert stop
    return {"call": call.brief, "how": stop.how, "reason": without_flags(stop.reason), "scope": stop.visit.scope}


def _show_score(score: Score) -> dict[str, Any]:
    value = "could not be scored" if score.score is None else write_number(score.score)
    if score.source == "label":
        value = "right" if score.passed else "wrong"
    outcome = {True: "passed", False: "failed", None: None}[score.passed]
    return {"name": score.name, "source": score.source, "value": value, "outcome": outcome, "reason": score.reason}


def _has_model_call(visit: Visit) -> bool:
    return any(isinstance(event, ModelCalled) for event in visit.events)


def choose_key_visit(story: Story, calls: Sequence[Call]) -> Visit | None:
    """Returns the visit that most needs explaining, on which the page opens."""
    if story.status not in ("completed", "escalated"):
        return story.where_it_stands
    stopped = [call.stopped_at for call in calls if call.stopped_at]
    verdicts = {visit: visit.verdict for visit in story.visits if visit.verdict}
    overridden = [visit for visit, verdict in verdicts.items() if verdict.proposed != verdict.recommendation]
    setbacks = [visit for visit in verdicts if visit.finished and visit.finished.route in ("replan", "escalate")]
    answering = [visit for visit in story.visits if visit.update.get("answer") and not visit.has_visits]
    # An app may end in middleware that does nothing.
    asking = [visit for visit in story.visits if visit.started.foreign and _has_model_call(visit)]
    candidates = stopped[:1] or overridden or setbacks or list(verdicts) or answering or asking
    return candidates[-1] if candidates else story.where_it_stands
