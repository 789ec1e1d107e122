"""Links the invocation that resumes an app to the run that stopped at the interrupt."""

import time

from cogloom.core.events import RunFinished, RunStarted
from cogloom.stores.record import Record, RunFilter
from cogloom.stores.threads import room_of


def take_over_waiting_run(record: Record, start: RunStarted) -> RunStarted:
    """Ends the thread's latest run if it waits, and returns `start` with that run's id under `resumes`."""
    latest = record.newest(1, RunFilter(start.user, graphs=[start.graph], room=room_of(start)))
    if not latest or latest[0].status != "waiting":
        return start
    earlier_start, *_, stopped = record.events_of_types(latest[0].run_id, ["run_started", "run_finished"])
    assert isinstance(earlier_start, RunStarted)
    assert isinstance(stopped, RunFinished)
    if not earlier_start.is_wrapped:  # It is of a graph of ours that has the same name.
        return start
    reason = f"The app was resumed, and went on in the run {start.run_id}."
    ended = stopped.model_copy(
        update={"seq": stopped.seq + 1, "time": time.time(), "status": "completed", "reason": reason}
    )
    record.append(earlier_start, [(ended, {})])
    return start.model_copy(update={"resumes": earlier_start.run_id})
