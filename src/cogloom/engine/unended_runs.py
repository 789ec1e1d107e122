"""`check --waiting`: puts each of a graph's runs that could be resumed to the test that `resume` would."""

from dataclasses import dataclass, field
from pathlib import Path

from cogloom.core.events import ENDED, Event, RunStarted
from cogloom.core.replay import ReplayIndex
from cogloom.engine.past_run import program_of
from cogloom.engine.stranding import Stranded, require_fit
from cogloom.spec.program import Program
from cogloom.stores.record import Record
from cogloom.util.errors import InputError

# All that the test reads. A model's calls are most of a record, and are not among them.
_EVENT_TYPES = (
    *("run_started", "run_resumed", "run_finished", "visit_started", "visit_finished", "item_finished"),
    *("retried", "checkpointed", "asked", "tool_started", "tool_finished"),
)


@dataclass(frozen=True)
class StrandedRun:
    run_id: str
    status: str
    reason: str


@dataclass
class UnendedRuns:
    """What today's code would do to a graph's runs that have not ended."""

    checked: int = 0
    stranded: list[StrandedRun] = field(default_factory=list)
    other_folders: set[str] = field(default_factory=set)  # Where runs began that will go on with the code there.


def check_unended_runs(program: Program, record: Record) -> UnendedRuns:
    """Tests each run of a graph that waits, has stopped or is going on, and changes none of them.

    A run is the graph's if it has the graph's name or began from its file. Forks and evals' runs are left out, and so
    are those of a wrapped app, which `resume` never takes on.
    """
    found = UnendedRuns()
    programs = _Programs(program)
    is_ours = {program.name: True}  # By graph name.
    for listed in record.unended():
        if listed.graph not in is_ours:
            is_ours[listed.graph] = _began_from_file_of(program, record.events_of_types(listed.run_id, ["run_started"]))
        if not is_ours[listed.graph] or listed.status in ENDED:
            continue
        events = record.events_of_types(listed.run_id, _EVENT_TYPES)
        start = events[0] if events else None  # It may have been erased since it was listed.
        if not isinstance(start, RunStarted) or start.fork_of or start.is_wrapped:
            continue
        found.checked += 1
        try:
            its_program = programs.of(start)
            past = ReplayIndex(events)
            require_fit(its_program, events, past, past.undecided)
        except Stranded as error:
            found.stranded.append(StrandedRun(listed.run_id, listed.status, error.reason))
            continue
        if its_program.folder != program.folder:
            found.other_folders.add(str(its_program.folder))
    return found


def _began_from_file_of(program: Program, first_events: list[Event]) -> bool:
    """Tells whether a run of a graph with another name is really this graph's, from before it was renamed."""
    start = first_events[0] if first_events else None
    if not (isinstance(start, RunStarted) and start.origin and program.origin):
        return False
    if start.origin.file == program.origin.file:
        return True
    # One Python file may hold several apps, so the run is only this one's if its own is no longer there.
    python_file, _, _ = program.origin.file.rpartition(":")
    if not (Path(python_file).is_file() and start.origin.file.startswith(f"{python_file}:")):
        return False
    try:
        program_of(start, None)
    except InputError:
        return True
    return False


class _Programs:
    """Loads each version of a graph once, however many runs began with it."""

    def __init__(self, offered: Program) -> None:
        self._offered = offered
        self._loaded: dict[str, Program | str] = {}  # The graph, or why there is none.

    def of(self, start: RunStarted) -> Program:
        """Returns the graph that a run would go on with. Raises Stranded if there is none."""
        version = start.model_dump_json(include={"graph", "origin", "shape"})
        if version not in self._loaded:
            try:
                self._loaded[version] = program_of(start, self._offered)
            except Stranded as error:
                self._loaded[version] = error.reason
        loaded = self._loaded[version]
        if isinstance(loaded, str):
            raise Stranded(start.run_id, loaded)
        return loaded
