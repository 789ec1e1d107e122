"""The turns of a thread, each with its transcript."""

from dataclasses import asdict, replace
from typing import Any

from cogloom.core.events import RunStarted
from cogloom.stores.record import Record, RunFilter, RunListing
from cogloom.stores.threads import room_of
from cogloom.util.errors import InputError
from cogloom.util.values import cut_middle, digest, map_strings
from cogloom.viewer.paging import paged
from cogloom.viewer.story.heading import read_given
from cogloom.viewer.story.salvage import salvage_run
from cogloom.viewer.story.transcript import tell_transcript
from cogloom.viewer.story.visits import Story
from cogloom.viewer.wording import without_flags

TURNS = 20
_LONGEST_TEXT = 20_000  # Characters. The run's own page has all of a longer one.


def thread_for(
    record: Record, name: str, page: int = 0, known_stamp: str = "", *, ends_there: bool = False
) -> dict[str, Any]:
    """Returns one page of the turns of a run's thread, oldest first.

    With no `page`, it is the page that has that run. With `ends_there`, it is the turns that lead to that run. If the
    caller has its stamp already, only the stamp is returned.
    """
    run_id = record.find(name)
    start = record.events(run_id)[0]
    if not isinstance(start, RunStarted) or start.thread is None:
        raise InputError("This run is in no thread, so it has no conversation but its own transcript.")
    everything = record.newest(None, RunFilter(room=room_of(start), of_evals=True))
    turns = [run for run in reversed(everything) if run.thread is not None]  # A fork is no part of it.
    position = [run.run_id for run in turns].index(run_id)
    paging = paged(page or position // TURNS + 1, len(turns), TURNS)
    if ends_there:
        turns = turns[: position + 1]
        paging = replace(paging, total=len(turns), skip=max(len(turns) - TURNS, 0))
    shown = paging.cut(turns)
    stamp = digest(len(turns), [asdict(run) for run in shown], record.lengths([run.run_id for run in shown]))
    if stamp == known_stamp:
        return {"stamp": stamp}
    read_turns = [_read_turn(record, run) for run in shown]
    return paging.as_json() | {"stamp": stamp, "thread": start.thread, "turns": read_turns}


def _read_turn(record: Record, listed: RunListing) -> dict[str, Any]:
    run = salvage_run(record, listed.run_id)
    story = Story(run.events, run.listed.status)
    lines = [line.as_json() for line in tell_transcript(story, read_given(run))]
    lines = map_strings(lines, lambda text: cut_middle(text, _LONGEST_TEXT))
    reason = None
    if run.unreadable:
        reason = "The record of this turn is damaged."
    elif story.end and not story.end.pending:
        reason = without_flags(story.end.reason)
    return asdict(run.listed) | {"lines": lines, "reason": reason}
