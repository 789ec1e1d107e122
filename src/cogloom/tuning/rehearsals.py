"""Keeps the cases that `tune` runs from acting. Their actions are answered from what the suite has on record."""

from collections.abc import Sequence

from cogloom.core.recorded_calls import RecordedCall, calls_in
from cogloom.evals.playing.actions import fixture_tools_in, rehearsal_of
from cogloom.evals.playing.recordings import RecordingFile
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.hooks.rehearsal import Rehearsal
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.util.errors import InputError


class Rehearsals:
    def __init__(self, suite: Suite, record: Record, live_tools: Sequence[str]) -> None:
        self._live_tools = live_tools
        self._calls = _calls_by_scenario(suite, record)
        self._under_way: list[Rehearsal] = []
        self.fixture_tools = fixture_tools_in(call for calls in self._calls.values() for call in calls)

    def make_for(self, scenario: Scenario) -> Rehearsal:
        """Returns the hook for one case. Raises InputError if an earlier case was blocked."""
        self.require_none_blocked()
        rehearsal = rehearsal_of(scenario, self._live_tools, self._calls[scenario.id], self.fixture_tools)
        self._under_way.append(rehearsal)
        return rehearsal

    def require_none_blocked(self) -> None:
        for rehearsal in self._under_way:
            if rehearsal.complaint:
                raise InputError(
                    f"Tuning runs each scenario many times, so it has stopped: {rehearsal.complaint}. Then give the "
                    "same command to go on."
                )

    def end_batch(self) -> None:
        """Raises InputError if a case came to an action that nothing could answer."""
        self.require_none_blocked()
        self._under_way.clear()


def _calls_by_scenario(suite: Suite, record: Record) -> dict[str, list[RecordedCall]]:
    """Returns each scenario's calls in the suite's last eval, or else in its recording."""
    last = next((stored for stored in StoredEval.of_suite(record.database, suite.name) if stored.has_ended), None)
    cases = last.cases().values() if last else ()
    run_ids = {(case["id"], case["digest"]): case["run_ids"] for case in cases if not case["without"]}
    recording = RecordingFile(suite.recording, ("tool",)) if suite.recording.is_file() else None
    by_scenario = {}
    for scenario in suite.scenarios:
        runs = filter(record.has, run_ids.get((scenario.id, scenario.fingerprint), ()))
        calls = [call for run_id in runs for call in calls_in(record.events(run_id))]
        if recording and not calls:
            calls = recording.tool_calls_of(f"{scenario.id} #1", suite.setting_of(scenario))
        by_scenario[scenario.id] = calls
    return by_scenario
