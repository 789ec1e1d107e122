"""Keeps a case from making an action that it must not. An action is a tool call that changes something.

A scenario that was made from a real run must not repeat that run's actions, which `rehearsal_of` sees to. A case that
begins again must not repeat those of its own earlier attempts, which `EarlierAttempts` sees to.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from cogloom.core.calls import Ask, Substitute, ToolOutcome
from cogloom.core.events import Event
from cogloom.core.recorded_calls import RecordedCall, RecordedCalls, calls_in
from cogloom.core.run import Run
from cogloom.core.unknown_outcomes import Unsettled
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook
from cogloom.evals.suites.scenarios import Scenario
from cogloom.hooks.recording import Recording
from cogloom.hooks.rehearsal import Rehearsal, is_named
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
    """Returns the hook that answers a try's actions with known results, so that they are not made for real.

    A result comes from `calls`, which an earlier try made, or else from the scenario's `tool_results`. Only the
    `live_tools` and the `fixture_tools` may really act.
    """
    earlier_calls = RecordedCalls(calls)
    answers = list(calls)
    for call in scenario.tool_results or ():
        if not earlier_calls.has(call.tool, call.arguments):
            outcome = ToolOutcome(result=call.result, error=call.error, native=call.native)
            answers.append(RecordedCall(call.tool, call.arguments, outcome))
    # A scenario that was made from a run should read what that run read, and not what the tools would say today.
    is_from_a_run = scenario.tool_results is not None
    return Rehearsal(
        RecordedCalls(answers), live_tools, fixture_tools, answers_reads=is_from_a_run, stops_new_reads=is_from_a_run
    )


def calls_of(runs: Iterable[Run]) -> list[RecordedCall]:
    """Returns the tool calls of some runs, with their outcomes."""
    return [call for run in runs for call in calls_in(run.events)]


def fixture_tools_in(calls: Iterable[RecordedCall]) -> set[str]:
    """Returns the names of the tools that were seen to read the fixture."""
    return {call.tool for call in calls if call.outcome.used_fixture}


@dataclass
class ActingRuns:
    """The runs in which a case has made an action since it last ended well."""

    eval_id: str
    key: str  # The case's.
    owner: str  # The user with whose data the row is erased.
    digest: str  # Of the scenario's turns. If those change, the runs no longer count.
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
    """Keeps a case that begins again from repeating the actions of its attempts that failed or were cut short.

    A call that an earlier attempt finished is answered from the record. One that it may have made waits for a person.
    """

    def __init__(
        self,
        acting_runs: ActingRuns,
        attempt_name: str,
        live_tools: Collection[str] = (),
        recording: Recording | None = None,
    ) -> None:
        """Reads from the record the calls that the earlier attempts made in `acting_runs`."""
        self._acting_runs = acting_runs
        self._recording = recording
        self._live_tools = live_tools
        self._unsettled = Unsettled({})  # The earlier calls that may or may not have taken effect.
        self._earlier_calls: list[RecordedCall] = []  # Those that did take effect, and have not answered a call yet.
        self._fixture_tools: set[str] = set()
        self.answered: list[str] = []  # The tool of each call that was answered from the record.

        record = Record(open_database())
        for run_id in acting_runs.run_ids:
            is_of_this_attempt = run_id.startswith(f"{attempt_name}-")  # Such a run goes on from its own record.
            if not is_of_this_attempt and record.has(run_id):
                self._read_earlier_run(record.events(run_id))
        self._unsettled.running.clear()  # Those runs have stopped, so a call that they never finished is in doubt.
        self.holds_actions = any(call.is_action for call in self._earlier_calls)

    def _read_earlier_run(self, events: Sequence[Event]) -> None:
        """Notes which of a run's calls took effect, which may have, and which tools read the fixture."""
        calls = calls_in(events)
        for call in calls:
            took_effect = not call.outcome.error and not call.outcome.from_record
            if took_effect:
                self._earlier_calls.append(call)
        self._fixture_tools |= fixture_tools_in(calls)
        for event in events:
            self._unsettled.follow(event)

    async def object_to(self, visit: Visit, request: ToolRequest) -> Ask | None:
        """Returns a question for a person if a call may repeat an earlier action, and the record cannot answer it."""
        if not self._could_repeat_an_effect(visit, request):
            return None
        doubts = doubts_about(request, self._unsettled)
        if doubts:  # The same call was started before, and nobody knows how it ended.
            return doubts[0]
        if self._find_same_call(request):  # `before_tool` answers it.
            return None
        # A model may word the same action differently in a new attempt, so other arguments prove nothing.
        if any(call.tool == request.name for call in self._earlier_calls):
            question = f"An earlier attempt at this case called {request.name}, and may have done this. Run {request}?"
            return Ask(question, "unknown_outcome")
        return None

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        """Answers a call that an earlier attempt made. A new action is let through, once its run is noted as acting."""
        if not self._could_repeat_an_effect(visit, request):
            return None
        earlier_call = self._find_same_call(request)
        if earlier_call is None:
            self._acting_runs.add(visit.frame.session.start.run_id)
            return None
        self._earlier_calls.remove(earlier_call)  # It answers only once, since a case may rightly do a thing twice.
        self.answered.append(request.name)
        if self._recording:  # The recording sees only calls that are made, and a replay will need this one too.
            self._recording.add_tool_call(request, earlier_call.outcome)
        return Substitute(earlier_call.outcome.model_copy(update={"from_record": True}))

    def _could_repeat_an_effect(self, visit: Visit, request: ToolRequest) -> bool:
        """Tells whether making a call in two attempts could have its effect twice."""
        if request.is_idempotent:
            return False
        if visit.frame.session.options.case.fixture is None:
            return True
        # Each attempt has a new fixture, so an effect on the old one is gone. The suite vouches for its `live_tools`.
        acts_on_the_fixture = request.tool.names_the_fixture or request.name in self._fixture_tools
        return not acts_on_the_fixture and not is_named(request.name, self._live_tools)

    def _find_same_call(self, request: ToolRequest) -> RecordedCall | None:
        """Returns an earlier call with the same tool and arguments, if the record has all of what it returned."""
        for call in self._earlier_calls:
            if call.outcome.is_whole and request.is_same_as(call.tool, call.arguments):
                return call
        return None
