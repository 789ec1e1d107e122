"""Takes a call of a LangChain tool through the gate, whether a ToolNode or a node's own code makes it."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphBubbleUp, is_invalid_resume
from langgraph.prebuilt import ToolRuntime

from cogloom.core.calls import PAUSED_THE_APP, ToolOutcome
from cogloom.core.context import Context
from cogloom.core.messages import ToolInfo
from cogloom.core.tool_result import SHOWN
from cogloom.engine.caller import Caller, caller
from cogloom.hooks.apps import outcomes
from cogloom.hooks.apps.places import journal_of_calling_node
from cogloom.hooks.apps.storing import stand_ins_for
from cogloom.tools.base import Bound, Tool
from cogloom.tools.gate import Gate
from cogloom.tools.langchain_tool import names_the_fixture, only_reads, only_steers_its_app
from cogloom.tools.spec import ToolSpec
from cogloom.util.concurrency import running_loop, set_during, wait_on_loop, work_on_loop
from cogloom.util.errors import CallRefused, Halt, StoreError, WrongArguments, blame_call, describe
from cogloom.util.values import to_json

ToolInput = str | dict[str, Any]
_TEXT_INPUT = "input"  # The record's name for the one argument of a tool that is given bare text.


class _CalledTool(Tool):
    """A LangChain tool as the gate sees it in one call. LangChain runs it."""

    has_callbacks = True

    def __init__(self, tool: BaseTool, by: Caller, bind: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        visit = by.journal.visit
        declared = visit.frame.program.declaration_of(tool)
        harmless = (*visit.node.read_only, *visit.frame.session.options.case.read_only)
        if declared:
            super().__init__(declared.spec)
        else:
            self.only_steers = only_steers_its_app(tool)
            read_only = self.only_steers or tool.name in harmless or only_reads(tool)
            super().__init__(ToolSpec(use=tool, read_only=read_only))
        self.info = ToolInfo(declared.info.name if declared else tool.name, tool.description, {})
        self.names_the_fixture = visit.node.foreign is not None and names_the_fixture(tool)
        self._bind = bind

    def bind(self, arguments: dict[str, Any]) -> Bound:
        return Bound(self._bind(arguments), _never)

    def can_replay(self, outcome: ToolOutcome) -> bool:
        return outcome.is_whole and not outcomes.has_lost_attributes(outcome)


async def _never(ctx: Context) -> None:
    raise AssertionError("LangChain runs its own tools.")


class LangChainCall:
    """One call of a LangChain tool, on its way through the gate.

    The tool runs in its caller's own thread or task. Only the steps before and after it go to the run's loop.
    """

    def __init__(self, by: Caller, tool: BaseTool, given: ToolInput, call_id: str | None) -> None:
        self._by = by
        self._tool = tool
        self._given = given
        self._call_id = call_id
        self._loop = by.journal.calls.loop
        self._journal = journal_of_calling_node(by.journal)
        self._session = by.journal.visit.frame.session
        self._stand_ins = stand_ins_for(self._session.tool_context)
        self._validation_error: Exception | None = None
        self._gate: Gate
        self._inner: Caller
        self._ended: asyncio.Future[None] | None = None

    def run(self, run_tool: Callable[[ToolInput], Any]) -> Any:
        """Makes a blocking call. Returns or raises what the tool does, or did when the same call was made before."""
        try:
            outcome = wait_on_loop(self._loop, self._admit())
        except CallRefused as refusal:
            return self._pass_on_refusal(refusal)
        if outcome is not None:
            return self._replay(outcome)
        with self._running():
            try:
                with set_during(caller, self._inner):
                    returned = run_tool(self._input)
            except Exception as error:
                outcome = wait_on_loop(self._loop, self._finish(self._outcome_of_error(error)))
                return self._pass_on_error(error, outcome)
            outcome = wait_on_loop(self._loop, self._finish(self._outcome_of(returned)))
            return self._pass_on_result(returned, outcome)

    async def arun(self, run_tool: Callable[[ToolInput], Awaitable[Any]]) -> Any:
        """Does what `run` does, for an async call."""
        try:
            outcome = await work_on_loop(self._loop, self._admit())
        except CallRefused as refusal:
            return self._pass_on_refusal(refusal)
        if outcome is not None:
            return self._replay(outcome)
        with self._running():
            try:
                with set_during(caller, self._inner):
                    returned = await run_tool(self._input)
            except Exception as error:
                outcome = await work_on_loop(self._loop, self._finish(self._outcome_of_error(error)))
                return self._pass_on_error(error, outcome)
            outcome = await work_on_loop(self._loop, self._finish(self._outcome_of(returned)))
            return self._pass_on_result(returned, outcome)

    async def _admit(self) -> ToolOutcome | None:
        """Asks the gate about the call. Returns its outcome if it has one already, and None if the tool is to run."""
        by = self._by
        self._ended = by.journal.calls.expect()
        arguments = self._strip_injected(self._given)
        is_an_apps_call = by.is_an_app and self._call_id is not None  # Its id is in the app's stored state.
        tool = _CalledTool(self._tool, by, self._validate)
        gate = Gate(
            tool,
            arguments,
            self._journal,
            by.ctx.for_tool,
            shown=SHOWN if is_an_apps_call else None,
            known_as=self._call_id if is_an_apps_call else None,
        )
        self._gate = gate
        self._ended.add_done_callback(lambda _: gate.abandon())
        self._inner = by.within(self._tool, arguments)
        try:
            outcome = await gate.admit()
        except BaseException as error:
            self._end(error)
            raise
        if outcome is not None:
            self._end()
        elif tool.names_the_fixture and self._session.options.case.fixture is not None:
            by.journal.used_fixture.add(gate.id)
        return outcome

    async def _finish(self, outcome: ToolOutcome) -> ToolOutcome:
        """Records the outcome of a tool that has run, and returns the outcome that stands."""
        if self._ended and self._ended.cancelled():  # Its visit was given up on, and the outcome stays unknown.
            return outcome
        request = self._gate.request
        if outcome.error and outcome.error != PAUSED_THE_APP and self._inner.acted and not request.is_idempotent:
            error = f"{outcome.error} It had already called {self._inner.acted[0]}."
            outcome = outcome.model_copy(update={"error": error, "outcome_unknown": True})
        self._by.acted.extend(self._inner.acted)
        if request.is_action and (outcome.outcome_unknown or not outcome.error):
            self._by.acted.append(request.name)
        scrubbed = ToolOutcome.model_validate(self._session.secrets.scrub(outcome.model_dump()))
        return await self._gate.finish(scrubbed)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        finally:
            if running_loop() is self._loop:
                self._end()
            elif not self._loop.is_closed():
                self._loop.call_soon_threadsafe(self._end)

    def _end(self, error: BaseException | None = None) -> None:
        self._gate.abandon()
        if self._ended is None or self._ended.done():
            return
        if isinstance(error, Halt | StoreError):  # So that the visit stops even if its code swallows that.
            self._ended.set_exception(error)
        else:
            self._ended.set_result(None)

    def _strip_injected(self, given: ToolInput) -> dict[str, Any]:
        """Returns the arguments without those that LangGraph injects, such as the state."""
        if not isinstance(given, dict):
            return {next(iter(self._tool.args), _TEXT_INPUT): given}
        arguments = self._tool._filter_injected_args(given)
        return {name: value for name, value in arguments.items() if not isinstance(value, ToolRuntime)}

    def _build_input(self, arguments: dict[str, Any]) -> ToolInput:
        """Returns the tool's input with other arguments, and with whatever LangGraph had injected."""
        if isinstance(self._given, dict):
            not_injected = self._strip_injected(self._given)
            injected = {name: value for name, value in self._given.items() if name not in not_injected}
            return arguments | injected
        return next(iter(arguments.values())) if len(arguments) == 1 else dict(arguments)

    @property
    def _input(self) -> ToolInput:
        return self._build_input(self._gate.arguments) if self._gate.was_edited else self._given

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Has LangChain parse the arguments, since an error from the call itself would not tell whether it began."""
        try:
            positional, named = self._tool._to_args_and_kwargs(self._build_input(arguments), self._call_id)
        except Exception as error:
            self._validation_error = error
            raise ValueError(describe(error)) from error
        return self._strip_injected(positional[0] if positional else named)

    def _outcome_of(self, returned: Any) -> ToolOutcome:
        return outcomes.outcome_of(returned, self._stand_ins, was_for_a_model=self._call_id is not None)

    def _outcome_of_error(self, error: Exception) -> ToolOutcome:
        if isinstance(error, GraphBubbleUp) or is_invalid_resume(error):  # After a refused reply, it asks again.
            return ToolOutcome(error=PAUSED_THE_APP)
        return outcomes.with_exception(self._gate.outcome_of_failure(error), error, to_json(str(error)))

    def _pass_on_result(self, returned: Any, outcome: ToolOutcome) -> Any:
        return self._replay(outcome) if outcome.from_record else returned

    def _pass_on_error(self, error: Exception, outcome: ToolOutcome) -> Any:
        if outcome.from_record:
            return self._replay(outcome)
        blame_call(error, self._gate.id)
        raise error

    def _replay(self, outcome: ToolOutcome) -> Any:
        """Returns or raises what the tool did when it had this outcome."""
        if self._gate.id in self._by.returned:
            return self._by.returned[self._gate.id]
        if outcomes.has_returned(outcome):
            return outcomes.value_in(outcome, self._stand_ins, self._tool.name, self._call_id)
        error = outcomes.exception_in(outcome)
        if isinstance(error, ToolException) and self._tool.handle_tool_error:
            return self._reply_with_error(str(error))
        blame_call(error, self._gate.id)
        raise error

    def _pass_on_refusal(self, refusal: CallRefused) -> Any:
        """Tells a model why its call was not made. Code gets an exception instead."""
        if isinstance(refusal, WrongArguments) and self._validation_error:
            if not self._tool.handle_validation_error:
                raise self._validation_error from None
        elif self._call_id is None and not self._tool.handle_tool_error:
            raise ToolException(str(refusal)) from None
        return self._reply_with_error(str(refusal))

    def _reply_with_error(self, error: str) -> Any:
        if self._call_id is None:
            return error
        return ToolMessage(error, tool_call_id=self._call_id, name=self._tool.name, status="error")
