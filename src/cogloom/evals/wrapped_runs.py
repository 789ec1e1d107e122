"""Reads the runs of a wrapped app, which has one for each invocation, as an app's runs under `eval` are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cogloom.core.events import Checkpointed, Event, RunFinished, RunStarted, VisitFinished, VisitStarted
from cogloom.core.run import Run
from cogloom.evals.scoring.observations import start_of
from cogloom.stores.record import Record, RunFilter
from cogloom.stores.threads import room_of


@dataclass(frozen=True)
class Invocation:
    given: Any  # Its input, or the Command that resumed it.
    state: Mapping[str, Any] = field(default_factory=dict)  # Of its thread, before it.
    is_whole: bool = True  # False if either could not be stored.


def read_whole_run(record: Record, run_id: str) -> Run:
    """Returns a run. A wrapped app's is joined with the invocations that it resumed, and those that resumed it."""
    return join_parts(read_all_parts(record, run_id))


def read_all_parts(record: Record, run_id: str) -> list[Run]:
    """Returns what `read_parts` does, and then any runs of a wrapped app that went on from there."""
    parts = read_parts(record, run_id)
    while went_on_in_another(parts[-1]) and (later := _find_resuming_run(record, start_of(parts[-1]))):
        parts.append(record.run(later))
    return parts


def _find_resuming_run(record: Record, earlier: RunStarted) -> str | None:
    in_its_thread = RunFilter(earlier.user, graphs=[earlier.graph], room=room_of(earlier), since=earlier.time)
    for listed in reversed(record.newest(None, in_its_thread)):
        for start in record.events_of_types(listed.run_id, ["run_started"]):
            if isinstance(start, RunStarted) and start.resumes == earlier.run_id:
                return start.run_id
    return None


def read_parts(record: Record, run_id: str) -> list[Run]:
    """Returns a run, after any runs of a wrapped app that it has resumed and that are still stored."""
    parts = [record.run(run_id)]
    while (earlier := start_of(parts[0]).resumes) and record.has(earlier):
        parts.insert(0, record.run(earlier))
    return parts


def went_on_in_another(run: Run) -> bool:
    """Tells whether a wrapped app's run was resumed. The run that resumed it has then given it a second end."""
    return start_of(run).is_wrapped and sum(isinstance(event, RunFinished) for event in run.events) > 1


def join_parts(parts: Sequence[Run]) -> Run:
    """Returns the parts as one run with the last one's id. A visit that an interrupt stopped is in it once."""
    *earlier, last = parts
    if not earlier:
        return last
    events: list[Event] = [start_of(parts[0]).model_copy(update={"run_id": last.run_id})]
    for part in earlier:
        finished = {event.scope for event in part.events if isinstance(event, VisitFinished)}
        for event in part.events[1:]:
            is_stopped_visit = isinstance(event, VisitStarted) and event.scope not in finished
            if not is_stopped_visit and not isinstance(event, RunFinished):
                events.append(event)
    joined = Run.of([*events, *last.events[1:]])
    usage = joined.usage.model_copy(update={"seconds": sum(part.usage.seconds for part in parts)})
    return joined.model_copy(update={"status": last.status, "reason": last.reason, "usage": usage})


def read_invocations(run: Run, stand_ins: Mapping[str, str]) -> list[Invocation]:
    """Returns what each invocation in a wrapped app's run began with. `stand_ins` has the secrets to put back."""
    from cogloom.hooks.apps.storing import restored

    invocations: list[Invocation] = []
    for event in run.events:
        entry = event.entry if isinstance(event, Checkpointed) else {}
        if entry.get("input"):
            invocations.append(Invocation(restored(entry["input"], stand_ins)[0]))
        elif "input" in entry:
            invocations.append(Invocation(None, is_whole=False))
        elif entry.get("state"):
            invocations[-1] = replace(invocations[-1], state=restored(entry["state"], stand_ins)[0])
        elif "state" in entry:
            invocations[-1] = replace(invocations[-1], is_whole=False)
    return invocations


def with_outer_node(run: Run, name: str) -> Run:
    """Returns a wrapped app's run with another name for the node that stands for the app."""
    events = []
    for event in run.events:
        if event.node:
            _, slash, inner = event.node.partition("/")
            event = event.model_copy(update={"node": f"{name}{slash}{inner}"})
        events.append(event)
    return run.model_copy(update={"events": events})
