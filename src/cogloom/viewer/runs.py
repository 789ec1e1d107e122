"""A run as the page reads it. Of a damaged record, it gives what there is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cogloom.core.events import RunStarted
from cogloom.engine.past_run import history_of
from cogloom.stores.record import Record
from cogloom.stores.scores import Scores
from cogloom.viewer.blocks import count
from cogloom.viewer.diagram import diagram_of
from cogloom.viewer.page import picture_for
from cogloom.viewer.run_path import count_path
from cogloom.viewer.story.causes import find_cause
from cogloom.viewer.story.heading import choose_key_visit, read_given, show_heading
from cogloom.viewer.story.rows import show_visit
from cogloom.viewer.story.salvage import Salvaged, salvage_run
from cogloom.viewer.story.states import show_states
from cogloom.viewer.story.transcript import Call, tell_transcript
from cogloom.viewer.story.visits import Story, Visit
from cogloom.viewer.threads import TURNS


def run_for(
    record: Record, name: str, after: int = 0, known_stamp: str = "", *, is_saved: bool = False
) -> dict[str, Any]:
    """Returns all that the page shows of a run, or only its stamp if the page has that one already.

    The visits that had ended by the event numbered `after` are left out, and so is an unchanged picture.
    """
    run_id = record.find(name)
    listed = record.listing(run_id)
    if listed and known_stamp == _stamp_of(listed.status, record.lengths([run_id]).get(run_id, 0)):
        return {"stamp": known_stamp}
    run = salvage_run(record, run_id)
    story = Story(run.events, run.listed.status)
    lines = tell_transcript(story, read_given(run))
    calls = [line for line in lines if isinstance(line, Call)]
    history = _read_history(record, run.start, is_saved=is_saved)
    key_visit = choose_key_visit(story, calls)
    packed = {
        "visits": _show_visits(run, story, calls, history, after),
        "transcript": run.texts.pack([line.as_json() for line in lines]),
    }
    return {
        **asdict(run.listed),
        **packed,
        **_show_path(run, after),
        "texts": run.texts.needed_by(packed),
        "stamp": _stamp_of(run.listed.status, run.last),
        "last": run.last,
        "has_file": bool(run.start and run.start.origin),
        "heading": show_heading(run, story, calls, Scores(record.database).of_runs([run_id])[run_id]),
        "key_visit": key_visit.scope if key_visit else None,
        "blame": find_cause(record, run, story),
        "pending": [pending.id for pending in story.pending],
    }


def _stamp_of(status: str, last: int) -> str:
    return f"{status} {last}"


def _show_visits(
    run: Salvaged, story: Story, calls: Sequence[Call], history: list[Any], after: int
) -> list[dict[str, Any]]:
    states = show_states(run, story, history)
    calls_by_visit: dict[Visit | None, list[Call]] = defaultdict(list)
    for call in calls:
        for visit in {call.proposed_at, call.ruled_at, call.made_at}:
            calls_by_visit[visit].append(call)
    escalating = {call.ruled_at for call in calls if call.pending}  # What they show depends on a later decision.
    changed = [visit for visit in story.visits if visit.last_seq > after or not visit.finished or visit in escalating]
    return [show_visit(visit, story, run, states[visit.scope], calls_by_visit[visit]) for visit in changed]


def _show_path(run: Salvaged, after: int) -> dict[str, Any]:
    """Returns how often a run passed each box and arrow. A LangGraph app may take an edge that its picture lacked."""
    diagram = diagram_of(run.sketch)
    shown: dict[str, Any] = {"counts": count_path(diagram, run.events)}
    if not after or run.sketch != run.sketch_after([event for event in run.events if event.seq <= after]):
        shown["picture"] = picture_for(diagram)
    return shown


def _read_history(record: Record, start: RunStarted | None, *, is_saved: bool) -> list[Any]:
    """Returns the thread's messages from before a run. A saved page has only those of the turns that it shows."""
    if start is None or start.is_wrapped:
        return []
    try:
        history = history_of(record, start)
    except (LookupError, ValueError):
        return [_remark("The thread's earlier messages could not be read.")]
    openings = [at for at, message in enumerate(history) if message.get("role") == "user"]
    if not is_saved or len(openings) < TURNS:
        return history
    first_kept = openings[1 - TURNS]
    return [_remark(f"This saved page leaves out {count(first_kept, 'earlier message')}."), *history[first_kept:]]


def _remark(text: str) -> dict[str, str]:
    return {"role": "note", "content": text}
