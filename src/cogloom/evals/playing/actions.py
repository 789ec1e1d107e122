"""Keeps a case from making an action that it must not: one of a real run's, or one that it has made already."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from cogloom.core.calls import Ask, Substitute, ToolOutcome
from cogloom.core.recorded_calls import RecordedCall, RecordedCalls, calls_in
from cogloom.core.run import Run
from cogloom.core.unknown_outcomes import Unsettled
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.evals.suites.scenarios import Scenario
from cogloom.hooks.rehearsal import Rehearsal, is_named
from cogloom.hooks.replay import Recording
from cogloom.stores.connect import open_database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.tools.base import ToolRequest
from cogloom.tools.gate import doubts_about


def rehearsal_of(
    scenario: Scenario,
    live_tools: Collection[str],
    calls: Sequence[RecordedCall] = (),
    fixture_tools: Collection[str] = (),
) -> Rehearsal:
    """Returns the hook for one try at a scenario. It answers from `calls`, and else from the scenario's results."""
    known = RecordedCalls(calls)
    answers = list(calls)
    for call in scenario.tool_results or ():
        if not known.has(call.tool, call.arguments):
            outcome = ToolOutcome(result=call.result, error=call.error, native=call.native)
            answers.append(RecordedCall(call.tool, call.arguments, outcome))
    is_from_a_run = scenario.tool_results is not None
    return Rehearsal(RecordedCalls(answers), live_tools, fixture_tools, answers_reads=is_from_a_run)


def calls_of(runs: Iterable[Run]) -> list[RecordedCall]:
    return [call for run in runs for call in calls_in(run.events)]


def fixture_tools_in(calls: Iterable[RecordedCall]) -> set[str]:
    """Returns the names of the tools that were seen to read the fixture."""
    return {call.tool for call in calls if call.outcome.used_fixture}


@dataclass
class ActingRuns:
    """The runs in which a case has made an action since it last ended well."""

    eval_id: str
    key: str
    owner: str
    digest: str  # Of its scenario.
    run_ids: list[str]

    def add(self, run_id: str) -> None:
        """Stores a run's id at once, since the process may be killed before the case is saved."""
        if run_id not in self.run_ids:
            self.run_ids.append(run_id)
            self.save()

    def save(self) -> None:
        row = {"digest": self.digest, "run_ids": self.run_ids}
        StoredEval(open_database(), self.eval_id).acting_runs.save_now(self.key, self.owner, row)


class EarlierAttempts(Hook):
    """Answers from the record the actions that a case made before it failed or was cut short, and began again."""

    def __init__(
        self, runs: ActingRuns, name: str, live_tools: Collection[str] = (), recording: Recording | None = None
    ) -> None:
        """`name` is that of this attempt. Its own runs go on from their record, as any run does."""
        self._runs = runs
        self._recording = recording
        self._unsettled = Unsettled({})
        self._earlier_calls: list[RecordedCall] = []
        self._fixture_tools: set[str] = set()
        self._live_tools = live_tools
        self.answered: list[str] = []
        record = Record(open_database())
        earlier = [run_id for run_id in runs.run_ids if not run_id.startswith(f"{name}-") and record.has(run_id)]
        for events in map(record.events, earlier):
            calls = calls_in(events)
            self._earlier_calls += [call for call in calls if not (call.outcome.error or call.outcome.from_record)]
            self._fixture_tools |= fixture_tools_in(calls)
            for event in events:
                self._unsettled.follow(event)
        self._unsettled.running.clear()
        self.holds_actions = any(call.is_action for call in self._earlier_calls)

    async def object_to(self, visit: Visit, request: ToolRequest) -> Ask | None:
        if not self._could_double(visit, request):
            return None
        if doubts := doubts_about(request, self._unsettled):
            return doubts[0]
        if self._find_same_call(request) is None and any(call.tool == request.name for call in self._earlier_calls):
            question = f"An earlier attempt at this case called {request.name}, and may have done this. Run {request}?"
            return Ask(question, "unknown_outcome")
        return None

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        if not self._could_double(visit, request):
            return None
        if earlier := self._find_same_call(request):
            self._earlier_calls.remove(earlier)
            self.answered.append(request.name)
            if self._recording:
                self._recording.add_tool_call(request, earlier.outcome)
            return Substitute(earlier.outcome.model_copy(update={"from_record": True}))
        self._runs.add(visit.frame.session.start.run_id)
        return None

    def _could_double(self, visit: Visit, request: ToolRequest) -> bool:
        """Tells whether a call could repeat an effect. What a call did to a fixture went with that fixture."""
        if visit.frame.session.options.case.fixture is None:
            return not request.is_idempotent
        reads_the_fixture = request.tool.names_the_fixture or request.name in self._fixture_tools
        return not (request.is_idempotent or reads_the_fixture or is_named(request.name, self._live_tools))

    def _find_same_call(self, request: ToolRequest) -> RecordedCall | None:
        for call in self._earlier_calls:
            if call.outcome.is_whole and request.is_same_as(call.tool, call.arguments):
                return call
        return None
