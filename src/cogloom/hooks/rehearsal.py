"""Keeps runs that only try something out from acting for real.

`Rehearsal` is brought by `blame`, `tune` and a scenario that was made from a run. `ForkHook` stands for a fork, in
which a person can be asked.
"""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cogloom.core.calls import Ask, Refuse, Substitute, ToolOutcome
from cogloom.core.events import RunStarted
from cogloom.core.record_reading import READ_RECORD
from cogloom.core.recorded_calls import RecordedCall, RecordedCalls, calls_in
from cogloom.core.state import Update
from cogloom.engine.caller import caller
from cogloom.engine.frame import Visit
from cogloom.engine.hook import Hook, StandingHook
from cogloom.tools.base import ToolRequest, describe_call
from cogloom.util.concurrency import run_off_loop
from cogloom.util.errors import LimitReached


def is_named(tool: str, names: Collection[str]) -> bool:
    """An MCP server's key names all of its tools."""
    return tool in names or tool.partition("__")[0] in names


@dataclass(eq=False)
class Rehearsal(Hook):
    """Runs an action on the fixture that it reads, or answers it from the record. Failing that, it stops the run."""

    recorded: RecordedCalls
    live_tools: Collection[str] = ()
    fixture_tools: Collection[str] = ()  # Those that were seen to read the fixture, though their code does not name it.
    answers_reads: bool = False  # Whether the record answers read-only calls too, where it has them.
    stops_new_reads: bool = False  # Whether one that it lacks stops the run, since it would read today's data.
    fake_results: Mapping[str, str] = field(default_factory=dict)  # By tool, what it says to any call, without running.
    blocked: str | None = None  # The action that stopped it.
    blocked_tool: str | None = None
    has_blocked_a_read: bool = False
    answered: set[str] = field(default_factory=set)  # The tools whose actions the record answered.

    holds_actions = True

    def lets_run(self, name: str, *, names_the_fixture: bool, has_fixture: bool) -> bool:
        reads_the_fixture = has_fixture and (names_the_fixture or name in self.fixture_tools)
        return reads_the_fixture or is_named(name, self.live_tools)

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        if request.name in self.fake_results:
            return Substitute(ToolOutcome(result=self.fake_results[request.name]))
        has_fixture = visit.frame.session.options.case.fixture is not None
        if self.lets_run(request.name, names_the_fixture=request.tool.names_the_fixture, has_fixture=has_fixture):
            return None
        if request.tool.always_runs or not (request.is_action or self.answers_reads):
            return None
        if outcome := self.recorded.take(request.name, request.arguments):
            if request.is_action:
                self.answered.add(request.name)
            return Substitute(outcome)
        if request.is_action:
            self.blocked = f"{describe_call(request.name, request.arguments, 200)} is an action with no recorded result"
            self.blocked_tool = request.name
            self.before_sending()
        if self.stops_new_reads and not _reads_only_the_project(request):
            self.blocked = (
                f"The scenario's `tool_results` have no {describe_call(request.name, request.arguments, 200)}"
            )
            self.blocked_tool = request.name
            self.has_blocked_a_read = True
            self.before_sending()
        return None

    async def around_node(self, visit: Visit, run: Callable[[], Awaitable[Update]]) -> Update:
        self.before_sending()
        return await run()

    def before_sending(self) -> None:
        if self.blocked:
            raise LimitReached(f"{self.blocked}.")

    @property
    def complaint(self) -> str | None:
        """Why it stopped, and what to do about that."""
        if self.blocked is None:
            return None
        if self.has_blocked_a_read:
            return (
                f'{self.blocked}. Add its result there, or name "{self.blocked_tool}" under `live_tools` to let it run'
            )
        return (
            f'{self.blocked}, so it was not made. If "{self.blocked_tool}" changes nothing, mark it `read_only`. '
            "Otherwise let it read the suite's `fixture`, or name it under `live_tools` to let it act for real"
        )


def _reads_only_the_project(request: ToolRequest) -> bool:
    """Tells whether a call reads the graph's documents or the run's own record, and no system of a user's."""
    return request.tool.spec.use == "search_documents" or request.name == READ_RECORD.name


class ForkHook(StandingHook):
    """Answers an action from the run that was forked. Any other action waits for approval.

    It also stands in for a `Rehearsal` whose run is resumed by hand.
    """

    def applies(self) -> bool:
        start = self.session.start
        is_held_already = any(hook.holds_actions for hook in self.session.options.hooks)
        return (start.fork_of is not None or start.holds_actions) and not is_held_already

    async def object_to(self, visit: Visit, request: ToolRequest) -> Ask | None:
        if not self._holds(request) or self._recorded.has(request.name, request.arguments):
            return None
        return Ask(f"This run only tries something out, and has no result for {request}. Run it for real?")

    def before_tool(self, visit: Visit, request: ToolRequest) -> Substitute | None:
        outcome = self._recorded.take(request.name, request.arguments) if self._holds(request) else None
        return Substitute(outcome) if outcome else None

    async def before_run(self) -> None:
        self._originals = await run_off_loop(self._calls_of_originals)

    def _holds(self, request: ToolRequest) -> bool:
        return request.is_action and not is_named(request.name, self.session.start.live_tools)

    @cached_property
    def _recorded(self) -> RecordedCalls:
        recorded = RecordedCalls(call for call in self._originals if not call.outcome.outcome_unknown)
        recorded.skip(call for call in calls_in(self.session.events) if not call.outcome.outcome_unknown)
        return recorded

    def _calls_of_originals(self) -> list[RecordedCall]:
        """Returns the calls of the run that was forked, and those that only the runs before that one made."""
        record = self.session.record
        origin = self.session.start.fork_of
        calls: list[RecordedCall] = []
        seen = {self.session.start.run_id}
        while origin and origin.run_id not in seen and record.has(origin.run_id):
            seen.add(origin.run_id)
            start, *events = record.events(origin.run_id)
            assert isinstance(start, RunStarted)
            nearer = RecordedCalls(calls)
            calls += [call for call in calls_in(events) if not nearer.has(call.tool, call.arguments)]
            origin = start.fork_of
        return calls


class InnerRunHook(StandingHook):
    """Keeps a run from acting if the code that started it is part of a run that only tries something out."""

    def applies(self) -> bool:
        by = caller.get()
        if by is None:
            return False
        outer = by.journal.visit.frame.session
        self._live_tools = [*outer.start.live_tools, *outer.options.live_tools]
        return any(hook.holds_actions or isinstance(hook, ForkHook | InnerRunHook) for hook in outer.hooks)

    async def object_to(self, visit: Visit, request: ToolRequest) -> Refuse | None:
        if not request.is_action or is_named(request.name, self._live_tools):
            return None
        return Refuse("the run around this one only tries something out. Make this graph a subgraph of that one.")
