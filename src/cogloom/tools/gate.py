"""The gate that every tool call passes, whoever makes it.

`Gate.admit` answers the call from the record, refuses it, has it wait for a person, or records that it begins.
`Gate.finish` records how it ended. `call_tool` does both around one of a graph's own tools, and
`hooks/apps/tools.py` does so around a LangChain tool.
"""

import asyncio
import subprocess
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from langchain_core.tools import ToolException

from cogloom.core.action import Action, current_action
from cogloom.core.approvals import Decision, Pending
from cogloom.core.calls import Ask, Refuse, Substitute, ToolOutcome
from cogloom.core.context import Context
from cogloom.core.events import ToolFinished, ToolStarted
from cogloom.core.journal import Journal
from cogloom.core.replay import ReplayIndex
from cogloom.core.unknown_outcomes import Unsettled
from cogloom.tools.base import Bound, Tool, ToolRequest, describe_call
from cogloom.tools.conditions import is_action
from cogloom.tools.results import as_data
from cogloom.util.concurrency import run_off_loop, set_during
from cogloom.util.errors import CallRefused, OutcomeUnknown, ToolError, WrongArguments, describe
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text, digest, to_json


class ToolJournal(Journal, Protocol):
    """What the gate needs from the run."""

    past: ReplayIndex
    unsettled: Unsettled
    used_fixture: set[str]  # The ids of the calls that read an eval case's fixture.

    def decision(self, pending: Pending, call: str, repeats: str | None = None) -> Decision:
        """Returns what a person decided. Raises Waiting if nobody has."""

    async def objections_to(self, request: ToolRequest) -> list[Ask | Refuse]: ...

    def substitute_outcome(self, request: ToolRequest) -> Substitute | None: ...

    async def act_through_hooks(self, tool: Tool, arguments: dict[str, Any], act: Callable[[], Awaitable[Any]]) -> Any:
        """Runs a tool, in sight of the run's hooks."""

    def report_outcome(self, request: ToolRequest, outcome: ToolOutcome) -> None:
        """Tells the run's hooks how a call that was really made has ended."""


class Gate:
    """One tool call on its way through the gate. `admit` sets `bound`, `request` and `idempotency_key`."""

    bound: Bound
    request: ToolRequest
    idempotency_key: str

    def __init__(
        self,
        tool: Tool,
        arguments: dict[str, Any],
        journal: ToolJournal,
        context_for: Callable[[str], Context],
        *,
        shown: int | None = None,
        known_as: str | None = None,
        doubt: str | None = None,
    ) -> None:
        """Gives the call its id, by which a resumed run finds what the record has of it.

        `context_for` makes the tool's context from an idempotency key. `shown` is how many characters of the result a
        model sees. `known_as` identifies the call in place of its arguments. A `doubt` is the caller's reason for
        having an operator approve the call.
        """
        self.tool = tool
        self.arguments = arguments  # A person may change them on the way.
        self.was_edited = False
        self.journal = journal
        self.context_for = context_for
        new_id = journal.name_call(tool.info.name, known_as or self._arguments_as_json)
        # A run that paused under an earlier release may have this call under another id.
        self.id = journal.past.find_recorded_id(journal.scope, tool.info.name, self._arguments_as_json, new_id)
        self._name = tool.info.name
        self._shown_characters = shown
        self._doubt = doubt
        self._earlier_attempts = journal.past.attempts[self.id]  # How often it was begun before the run stopped.
        self._substitute: Substitute | None = None
        self._began = 0.0

    async def admit(self) -> ToolOutcome | None:
        """Returns the call's outcome if the tool is not to run, and None once the record says that it is running.

        Raises CallRefused, or Waiting if a person has to decide.
        """
        journal = self.journal
        past = journal.past
        past.claim(journal.scope, self._name, self.id)  # The node has come back to this call, if it made it before.
        for earlier in self._earlier_decisions():
            self._apply_edit(earlier)
        # Before any validation, since a call may have made its own arguments wrong, as by deleting a file.
        finished = past.results.get(self.id)
        if finished and self.tool.can_replay(finished):
            return ToolOutcome.of(finished)

        decision = await self._validate_and_get_decision()
        if decision and decision.choice == "answer":  # A person has given the result, in place of the tool.
            return ToolOutcome(result=decision.text)
        if decision:  # A person has approved the call, perhaps with other arguments.
            self._apply_edit(decision)
            await self._validate()  # Again, since the arguments may now be others.
        return await self._begin()

    async def finish(self, outcome: ToolOutcome) -> ToolOutcome:
        """Records what the tool did, and returns the outcome for its caller."""
        seconds = round(time.monotonic() - self._began, 3)
        if self.id in self.journal.used_fixture:
            outcome = outcome.model_copy(update={"used_fixture": True})
        self.journal.report_outcome(self.request, outcome)
        if self._substitute:  # A hook had the call made, but wants the caller to get its own outcome.
            return await self._record(self._substitute.outcome, 0)
        return await self._record(outcome, seconds)

    def abandon(self) -> None:
        """Marks that nobody waits for the call any more. Until it ends, a call like it has to ask."""
        self.journal.unsettled.running.discard(self.id)

    def outcome_of_failure(self, error: Exception, *, timed_out: bool = False) -> ToolOutcome:
        """Returns the outcome of a tool that raised or timed out, which is unknown if the call may have had effect."""
        timeout = self.tool.spec.timeout if timed_out else None
        outcome = outcome_of_failure(self._name, error, is_idempotent=self.request.is_idempotent, timeout=timeout)
        return outcome.model_copy(update={"error": self.journal.secrets.scrub(outcome.error)})

    @property
    def _arguments_as_json(self) -> dict[str, Any]:
        return dict(to_json(self.arguments, fallback=str))

    def _pending_id(self, attempt: int) -> str:
        """Returns the id of the question about one attempt at this call. Each attempt may need a decision."""
        return digest(self.id, attempt)[:8]

    def _earlier_decisions(self) -> list[Decision]:
        """Returns what people decided about the attempts at this call that were begun before the run stopped."""
        decided = self.journal.past.decided
        return [decided[id] for id in map(self._pending_id, range(self._earlier_attempts)) if id in decided]

    def _apply_edit(self, decision: Decision) -> None:
        if decision.arguments is not None:
            self.arguments = self.arguments | decision.arguments
            self.was_edited = True

    async def _validate(self) -> None:
        """Binds the arguments to the tool, and sets `bound` and `request`. Raises WrongArguments if they do not fit."""
        try:
            if self.was_edited and MASK in as_text(self._arguments_as_json):
                raise ValueError("a secret in the edit was not stored")
            self.bound = self.tool.bind(self.arguments)
        except ValueError as error:
            message = f'The tool "{self._name}" was not run, because its arguments are wrong: {error}'
            raise WrongArguments(message) from None
        ctx = self.context_for(self.id)
        masked = self.journal.secrets.scrub(self._arguments_as_json)
        # Calling a sub-agent is no action in itself. Its own calls pass the gate.
        acts = not self.tool.graph and await is_action(self.tool, self.bound.arguments, ctx)
        self.request = ToolRequest(self.id, self.tool, masked, self.bound.arguments, ctx, acts)

    async def _validate_and_get_decision(self) -> Decision | None:
        """Returns a person's approval or answer, or None if the call is valid and there is nothing to ask.

        Raises Waiting if a person has yet to decide, and CallRefused if they or a hook say no.
        """
        pending_id = self._pending_id(self._earlier_attempts)
        pending = self.journal.past.asked.get(pending_id)  # A question that was asked before the run stopped stands.
        repeated_key = None  # The idempotency key of the earlier call that a question is about.
        if pending is None:
            ask = self._doubt_about_last_attempt()
            if ask is None:
                await self._validate()
                ask = await self._find_question()
            if ask is None:
                return None
            arguments = self._arguments_as_json if ask.arguments is None else ask.arguments
            pending = Pending(
                id=pending_id, kind=ask.kind, question=ask.question, by=ask.by, tool=self._name, arguments=arguments
            )
            repeated_key = ask.idempotency_key
        decision = self.journal.decision(pending, self.id, repeated_key)
        if decision.choice not in ("approve", "answer"):
            how = "rejected it, so it was not run" if pending.kind == "approval" else "chose not to run it again"
            raise CallRefused(f'The tool "{self._name}" was held, and a person {how}. {decision.text or ""}'.strip())
        return decision

    def _doubt_about_last_attempt(self) -> Ask | None:
        """Returns a question if this call was begun before the run stopped, and making it again could do it twice."""
        past = self.journal.past
        if not self._earlier_attempts or self.id in past.without_effect:
            return None
        if self.tool.is_idempotent or past.starts[self.id].read_only:
            return None
        call = describe_call(self._name, self.journal.secrets.scrub(self._arguments_as_json))
        if self.id in past.results:
            question = f"{call} has run, and what it returned could not be stored. Run it again?"
        else:
            question = f"The run stopped during {call}, which may or may not have taken effect. Run it again?"
        return Ask(question, "unknown_outcome")

    async def _find_question(self) -> Ask | None:
        """Returns one question that stands for every reason to ask. Raises CallRefused if a hook refuses the call."""
        asks = doubts_about(self.request, self.journal.unsettled)
        if not self._earlier_decisions():  # An approval of an earlier attempt still holds.
            if self._doubt is not None:
                asks.append(Ask(f"{self._doubt}\nRun {self.request}?".strip()))
            asks += await self._ask_the_hooks()
        replaces_a_call = self._claim_call_with_other_arguments()
        if replaces_a_call and not self.request.is_idempotent:
            asks.append(Ask(f"Run {self.request}?", "unknown_outcome"))
        if not asks:
            return None
        ask = asks[0]
        if any(each.by == "operator" for each in asks):  # One decision answers them all, so a user's is not enough.
            ask = replace(ask, by="operator")
        if self._doubt and self._doubt not in ask.question:  # Whatever is asked, the person has to hear the doubt.
            ask = replace(ask, question=f"{self._doubt}\n{ask.question}")
        if replaces_a_call:
            why = f"Before it stopped, this node called {self._name} with other arguments."
            fix = "If they change every time, work them out in an earlier node."
            ask = replace(ask, question=f"{why} {fix}\n{ask.question}")
        return ask

    def _claim_call_with_other_arguments(self) -> bool:
        """Tells whether this new call may stand for one that the node made before it stopped, and claims that one.

        A node that works out an argument afresh, such as a time, comes back to the same call with another id.
        """
        if self._earlier_attempts:
            return False
        return self.journal.past.claim(self.journal.scope, self._name)

    async def _ask_the_hooks(self) -> list[Ask]:
        """Returns the hooks' questions about the call. Raises CallRefused if one of them refuses it."""
        asks = []
        for objection in await self.journal.objections_to(self.request):
            if isinstance(objection, Refuse):
                raise CallRefused(f'The tool "{self._name}" was not run: {objection.reason}')
            asks.append(objection)
        return asks

    async def _begin(self) -> ToolOutcome | None:
        """Records that the call begins. Returns a hook's substitute outcome, or None if the tool is to run."""
        journal = self.journal
        key = self._choose_idempotency_key()
        self.idempotency_key = key
        if self.tool.graph and self._earlier_attempts:  # It goes on from where it stopped, so this is no second call.
            self._began = time.monotonic()
            return None
        self._substitute = journal.substitute_outcome(self.request)
        journal.emit(
            ToolStarted(
                call=self.id,
                tool=self._name,
                arguments=self._arguments_as_json,
                idempotent=self.request.is_idempotent,
                read_only=not self.request.is_action,
                only_steers=self.tool.only_steers,
                shown=self._shown_characters,
                repeats=None if key == self.id else key,
            )
        )
        # A tool with a substitute may still run, for its effect on a fixture. `finish` then returns the substitute.
        if self._substitute and not self._substitute.is_also_made:
            return await self._record(self._substitute.outcome, 0)
        await journal.saved()  # Before the tool runs, so that a crash during it leaves a trace.
        self._began = time.monotonic()
        return None

    def _choose_idempotency_key(self) -> str:
        """Returns the call's own id, unless it repeats an earlier call, whose key lets a service see the repeat."""
        known_keys = self.journal.unsettled.keys
        if self.id in known_keys:  # This very call was begun before.
            return known_keys[self.id]
        # A person may have been asked whether to repeat another call, whose outcome was unknown.
        question = self._pending_id(0)
        return self.journal.past.repeats.get(question) or known_keys.get(question) or self.id

    async def _record(self, outcome: ToolOutcome, seconds: float) -> ToolOutcome:
        self.journal.emit(ToolFinished(call=self.id, tool=self._name, seconds=seconds, **dict(outcome)))
        await self.journal.saved()
        return outcome


def doubts_about(request: ToolRequest, unsettled: Unsettled) -> list[Ask]:
    """Returns a question for each earlier call that is the same as this one, and that may have taken effect."""
    question = f"An earlier call of {request} may or may not have taken effect. Run it again?"
    return [
        Ask(question, "unknown_outcome", arguments=twin.arguments, idempotency_key=twin.idempotency_key)
        for twin in unsettled.of(request.name)
        if request.is_same_as(twin.tool, twin.arguments)
    ]


def outcome_of_failure(
    tool: str, error: Exception, *, is_idempotent: bool, timeout: float | None = None
) -> ToolOutcome:
    """Returns the outcome of a tool that raised, or that ran into its `timeout`. Its secrets are not masked yet."""
    reason = f"failed: {describe(error)}" if timeout is None else f"timed out after {timeout:g} s."
    is_unknown = not is_idempotent and (timeout is not None or not _failed_for_certain(error))
    if is_unknown:
        reason = f"{reason.rstrip('.')}, and may still have taken effect."
    return ToolOutcome(error=to_json(f'The tool "{tool}" {reason}'), outcome_unknown=is_unknown)


def _failed_for_certain(error: Exception) -> bool:
    """Tells whether an error shows that the tool itself reported a failure, so that its outcome is known."""
    if isinstance(error, subprocess.CalledProcessError):
        return error.returncode > 0  # A process that a signal killed has no exit status.
    return isinstance(error, ToolError | ToolException) and not isinstance(error, OutcomeUnknown)


async def call_tool(gate: Gate) -> Any:
    """Takes a call of one of a graph's own tools through the gate, and returns its result. Raises ToolError."""
    cause = None
    try:
        outcome = await gate.admit()
        if outcome is None:
            outcome, cause = await _run_tool(gate)
            outcome = await gate.finish(outcome)
    finally:
        gate.abandon()  # If it was cancelled, it has no other end.
    if outcome.error:
        kind = OutcomeUnknown if outcome.outcome_unknown else ToolError
        raise kind(outcome.error).of(gate.id) from cause
    return outcome.result


async def _run_tool(gate: Gate) -> tuple[ToolOutcome, Exception | None]:
    """Runs an admitted call within its timeout, and returns its outcome with the exception behind any failure."""
    journal = gate.journal
    name = gate.request.name
    ctx = gate.context_for(gate.idempotency_key)
    outer = current_action.get()
    ctx.action = Action(name, gate.id, ctx.run_id, time.time(), outer.id if outer else None)
    # A sub-agent is bounded by its graph's limits, and not by a timeout.
    timer = asyncio.timeout(None if gate.tool.graph else gate.tool.spec.timeout)
    try:
        async with timer:
            with set_during(current_action, ctx.action):
                result = await journal.act_through_hooks(
                    gate.tool, gate.request.arguments, partial(gate.bound.act, ctx)
                )
    except Exception as error:
        if gate.tool.graph and not isinstance(error, ToolError):
            raise  # A sub-agent words its own failures as ToolError. Anything else is a fault of the whole run.
        return gate.outcome_of_failure(error, timed_out=timer.expired()), error

    def convert_result() -> Any:
        return journal.secrets.scrub(as_data(result, lambda text: ctx.note(f'The tool "{name}" has run. {text}')))

    return ToolOutcome(result=await run_off_loop(convert_result)), None
