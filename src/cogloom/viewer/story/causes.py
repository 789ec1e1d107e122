"""Finds what `blame` has said about a run, whether an eval made the run or a user had it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from cogloom.core.events import Event, ModelCalled, ToolStarted
from cogloom.evals.reports import blame_wording
from cogloom.evals.reports.blame_wording import Finding
from cogloom.evals.wrapped_runs import read_all_parts
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.util.errors import StoreError
from cogloom.viewer.blame_report import describe_rescue, name_place, name_rescued_run
from cogloom.viewer.evals import read_blame
from cogloom.viewer.story.salvage import Salvaged
from cogloom.viewer.story.visits import Story

Invocations = dict[str, Sequence[Event]]  # By their runs' ids, in order.


def find_cause(record: Record, run: Salvaged, story: Story) -> dict[str, Any] | None:
    """Returns where a run's failure began and what rescued it, or None if `blame` has found no cause in the run."""
    invocations = _read_invocations(record, run, story)
    blamed_as = list(invocations)[-1]
    for eval_id, finding in _read_findings(record, run, blamed_as):
        cause = finding["cause"]
        if not cause or blame_wording.find_blamed_run(finding) != blamed_as:
            continue
        shown = {
            "eval_id": eval_id,
            "place": name_place(finding),
            "rescue": describe_rescue(cause),
            "rescued_id": cause["run_id"],
            "compare": f"Compare with a {name_rescued_run(cause)}",
            "run_id": run.listed.run_id,
            "scope": str(cause["visit"]),
        }
        if "call" in cause:
            shown |= _locate_call(cause["call"], invocations)
        visit = story.visit_around(shown["scope"])
        if visit and shown["run_id"] == run.listed.run_id:  # A tool's own call has a scope within its visit's.
            shown["scope"] = visit.scope
        return shown
    return None


def _read_invocations(record: Record, run: Salvaged, story: Story) -> Invocations:
    """Returns a run's events, with those of the other runs that a wrapped app's interrupts have cut it into."""
    start = run.start
    if start and (start.resumes or story.went_on_in_another_run):
        with suppress(StoreError):
            return {part.run_id: part.events for part in read_all_parts(record, start.run_id)}
    return {run.listed.run_id: run.events}


def _read_findings(record: Record, run: Salvaged, run_id: str) -> Iterator[tuple[str, Finding]]:
    """Yields what was found about the cases that have a run, each with its eval's id. The newest comes first."""
    evals = StoredEval.with_blame_of(record.database, f"{run_id} #1")
    if run.start and run.start.eval_id:
        evals.append(StoredEval(record.database, run.start.eval_id))
    for stored in evals:
        for finding in read_blame(stored, run_id):
            yield stored.eval_id, finding


def _locate_call(number: int, invocations: Invocations) -> dict[str, Any]:
    """Returns the run, the scope and the event of an app's model or tool call, which count from 1."""
    calls = [
        {"run_id": run_id, "scope": event.scope, "seq": event.seq}
        for run_id, events in invocations.items()
        for event in events
        if isinstance(event, ModelCalled | ToolStarted)
    ]
    return calls[number - 1] if number <= len(calls) else {}
