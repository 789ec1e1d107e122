"""The context that nodes and tools are given during a run. `core/context.py` says what each method does."""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import asdict, replace
from datetime import datetime
from itertools import compress
from typing import Any, Self, cast

from cogloom.core.approvals import Review, Who
from cogloom.core.events import Compacted, ToolFinished
from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import Message, Profile, Reply, ToolCall
from cogloom.core.onward import Onward
from cogloom.core.profiles import PROFILES
from cogloom.core.record_reading import READ_RECORD
from cogloom.core.state import State, Values
from cogloom.core.stored_thread import NOTES, ThreadNotes
from cogloom.core.tool_result import SHOWN, ToolResult
from cogloom.core.transcript import Entry, ProposedCall
from cogloom.core.user_functions import call_with_state
from cogloom.engine.calls import Calls
from cogloom.engine.frame import Visit
from cogloom.engine.journal import VisitJournal
from cogloom.engine.record_tool import RecordTool
from cogloom.engine.resources import find_tool
from cogloom.models.base import Model
from cogloom.models.call import chance, chat, text
from cogloom.models.request import Request
from cogloom.models.typed import typed
from cogloom.spec.onward import onward_of
from cogloom.tools.attached_files import read_attachment
from cogloom.tools.base import Tool
from cogloom.tools.conditions import is_action
from cogloom.tools.gate import Gate, call_tool
from cogloom.util.concurrency import in_parallel, running_loop
from cogloom.util.errors import CallRefused, NodeError, ToolError, WrongArguments, describe, suggest
from cogloom.util.schemas import schema_of
from cogloom.util.values import as_text, shorten, to_json


class RunContext(InnerContext):
    """The `ctx` of one try of a visit. A tool gets a copy, from `for_tool`, through which nothing can be called."""

    journal: VisitJournal

    def __init__(self, visit: Visit) -> None:
        frame = visit.frame
        node = visit.node
        session = frame.session
        self._frame = frame
        self._node = node
        self._session = session
        self.run_id = session.start.run_id
        self.user = session.start.user
        self.thread = session.start.thread
        self.world = session.start.world
        self.tool_context = session.tool_context
        self.is_catching_up = session.options.is_catching_up
        self.limits = frame.limits
        self.character = frame.character
        self.routes = list(node.routes)
        self.graph_traits = session.program.traits
        self.context_window = getattr(frame.roles.of(node), "window", None)
        self._set_tools(session.resources.tools_of(frame.program, node.spec.tools))
        self._visit = visit
        self._streams = session.options.host.streams and visit.may_stream
        # A small model judges by several short checks, so a node that has those may make more calls with one.
        is_small = bool(node.checks) and not self.model_profile.can_judge
        self.journal = VisitJournal(visit, Calls(node.most_calls(is_small=is_small)))

    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: Any = None,
        system: str | None = None,
        check: Callable[[Any], Any] | None = None,
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> Any:
        """Asks the node's model. Async code gets something to await, and blocking code gets the reply."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if system:
            messages.insert(0, {"role": "system", "content": system})
        streams = stream and schema is None  # Typed data is not for the user to read as it arrives.
        request = self._make_request(messages, streams, may_cut)
        if schema is None:
            return self._run_as_call(text(self._models_in_turn(), request, self.journal))
        return self._run_as_call(typed(self._models_in_turn(), request, schema_of(schema), self.journal, check))

    async def chat(
        self, messages: Sequence[Message], *, stream: bool = False, may_cut: bool | None = None, **options: Any
    ) -> Reply:
        request = self._make_request(messages, stream, may_cut, **options)
        return cast(Reply, await self._run_as_call(chat(self._models_in_turn(), request, self.journal)))

    async def chance(self, messages: Sequence[Message]) -> float | None:
        work = chance(self._models_in_turn(), self._make_request(messages), self.journal)
        return cast(float | None, await self._run_as_call(work))

    def call(self, tool: str, /, **arguments: Any) -> Any:
        async def make_call() -> Any:
            gate = Gate(find_tool(tool, self._tools), arguments, self.journal, self.for_tool)
            return await self._call_through_gate(gate)

        return self._run_on_loop(make_call())

    async def run_tool(
        self, tool: str, arguments: str | dict[str, Any], characters: int = SHOWN, *, doubt: str | None = None
    ) -> ToolResult:
        """Makes a call that a model asked for. A failure is returned in the result, so that the model can be told."""
        try:
            given = ToolCall(name=tool, arguments=arguments).parsed() if isinstance(arguments, str) else arguments
        except ValueError as error:
            why = f"Its arguments are not a JSON object ({error}): {shorten(str(arguments), 300)}"
            return ToolResult(tool, arguments, error=f'The tool "{tool}" was not run. {why}')
        try:
            chosen = self._tool_for_a_model(tool, characters)
            gate = Gate(chosen, given, self.journal, self.for_tool, shown=characters, doubt=doubt)
            result = await self._run_on_loop(self._call_through_gate(gate))
            return ToolResult(
                tool,
                gate.arguments,
                result,
                was_edited=gate.was_edited,
                ends_turn=chosen.ends_turn,
                is_report=chosen.graph is not None,
            )
        except ToolError as error:
            # Only a person's or a hook's no counts as a refusal. Wrong arguments are the model's to mend.
            was_refused = isinstance(error, CallRefused) and not isinstance(error, WrongArguments)
            return ToolResult(tool, given, error=str(error), was_refused=was_refused)

    def _tool_for_a_model(self, name: str, characters: int) -> Tool:
        """Returns the tool of a name. A model also has `read_record`, unless the graph has a tool that is so named."""
        if name == READ_RECORD.name and name not in self._tools:
            return RecordTool(self.journal.visit, characters)
        return find_tool(name, self._tools)

    async def pause(self, seconds: float) -> None:
        if not self._session.options.replays("tool"):  # A recorded result does not change by waiting.
            await asyncio.sleep(seconds)

    def ask(self, question: str, *, only: bool = False) -> Any:
        return self._run_as_call(self.journal.answer(question, only))

    async def review(self, key: str, value: Any, question: str, *, by: Who = "operator") -> Review:
        if key not in self._frame.program.keys:
            raise NodeError(f'"{key}" is not a state key. {suggest(key, self._frame.program.keys)}')
        return cast(Review, await self._run_as_call(self.journal.review(key, to_json(value), question, by)))

    def branch(self, name: str) -> Self:
        branch = copy.copy(self)
        branch.journal = VisitJournal(self.journal.visit.part(name), self.journal.calls)
        branch._streams = False  # Texts that are written side by side would mix.
        branch.journal.budget = self.journal.budget
        return branch

    @property
    def profile(self) -> Profile:
        return self._profile_at(self._visit)

    def _profile_at(self, visit: Visit) -> Profile:
        """Returns the profile of a visit's model, as the hooks leave it."""
        profile: Profile = "general"
        if visit.node.model_calls != 0:  # A node that calls no model must not need one to be set up.
            profile = self._session.model(self._frame.roles.of(visit.node)).profile
        for hook in self._session.hooks:
            profile = hook.profile_for(visit, profile)
        return profile

    @property
    def instructions(self) -> str:
        template = self._frame.program.spec.instructions
        return template.render(State(self._visit.branch.values)).rstrip("\n") if template else ""

    @property
    def onward(self) -> Onward:
        def is_small(name: str) -> bool:
            return not PROFILES[self._profile_at(replace(self._visit, name=name))].can_judge

        return onward_of(self._frame.program, self._visit.name, is_small)

    async def is_action(self, call: ToolCall) -> bool | None:
        try:
            tool = find_tool(call.name, self._tools)
        except ToolError:
            return False  # The call can only fail.
        if tool.is_read_only:
            return False
        try:
            arguments = tool.bind(call.parsed()).arguments
        except ValueError:
            return None  # It cannot be told yet: the arguments may be valid after another action.
        return await is_action(tool, arguments, self.for_tool(call.name))

    def keep_if_it_fails(self, step: str, entries: list[Entry]) -> None:
        self._visit.unfinished[step] = entries

    def has_begun(self, call: ToolCall) -> bool:
        call_id = self.journal.next_name(call.name, ProposedCall.of(call).arguments)
        return self.journal.past.knows(call_id)

    @property
    def fixture(self) -> Any:
        case = self._session.options.case
        if case.fixture is not None and self.action:  # A tool is asking, and its call's event will say so.
            self._session.used_fixture.add(self.action.id)
        return case.fixture

    def now(self) -> datetime:
        return self._session.now()

    def note(self, text: str) -> None:
        self.journal.note(text)

    def record_notes(self, event: Compacted, notes: ThreadNotes | None) -> None:
        if notes is None or notes.budget in self._session.noted_budgets:
            self.journal.emit(event)
            return
        self._session.noted_budgets.add(notes.budget)
        self.journal.emit(event, {NOTES: asdict(notes)})

    def tool_texts(self) -> list[str]:
        ends = (event for event in self._session.events if isinstance(event, ToolFinished))
        return [end.error or as_text(end.result) for end in ends]

    def provided(self, name: str) -> Any:
        for hook in self._session.hooks:
            if name in hook.provides:
                return hook.provides[name](self.journal.visit)
        return None

    async def withhold_unavailable_tools(self, values: Values) -> None:
        """Withholds, for this visit, the tools whose `validate` says no or fails."""

        async def is_offered(name: str) -> bool:
            validate = self._tools[name].spec.validator
            if validate is None:
                return True
            try:
                async with asyncio.timeout(self._tools[name].spec.timeout):
                    return bool(await call_with_state(validate, State(values), self.for_tool(name)))
            except Exception as error:
                self.note(f'The tool "{name}" is withheld, because its validate failed: {describe(error)}')
                return False

        if self._node.takes_context and any(tool.spec.validator for tool in self._tools.values()):
            offered = await in_parallel(is_offered, list(self._tools), len(self._tools))
            self._set_tools(dict(compress(self._tools.items(), offered)))

    def _set_tools(self, tools: dict[str, Tool]) -> None:
        self._tools = tools
        self.tools = [
            replace(tool.info, idempotent=tool.is_idempotent, read_only=tool.is_read_only) for tool in tools.values()
        ]

    def for_tool(self, key: str) -> RunContext:
        """Returns the context that a tool is given, with `key` as its idempotency key."""
        context = copy.copy(self)
        context.idempotency_key = key
        return context

    async def _call_through_gate(self, gate: Gate) -> Any:
        return await self.journal.calls.run(call_tool(gate), gate.abandon)

    def _run_as_call(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Runs a model call or a question as one of the visit's calls, which all end before the visit does."""
        self._refuse_if_in_a_tool(work)
        return self._run_on_loop(self.journal.calls.run(work))

    def _run_on_loop(self, work: Coroutine[Any, Any, Any]) -> Any:
        """Runs work on the run's event loop. Async code gets something to await, and blocking code gets the result."""
        self._refuse_if_in_a_tool(work)
        loop = self.journal.calls.loop
        if running_loop() is loop:
            return work
        future = asyncio.run_coroutine_threadsafe(work, loop)
        if running_loop():  # The caller is async, on a loop of its own.
            return asyncio.wrap_future(future)
        return future.result()

    def _refuse_if_in_a_tool(self, work: Coroutine[Any, Any, Any]) -> None:
        if self.idempotency_key:  # Only a tool's context has one.
            work.close()  # Or Python would warn that it was never awaited.
            raise NodeError("A tool cannot call models, tools or people through its context. Do that in a node.")

    def _models_in_turn(self) -> list[Model]:
        """Returns the node's model, and after it those to fall back on."""
        return list(map(self._session.model, self._frame.roles.in_turn(self._node)))

    def _make_request(
        self, messages: Sequence[Message], stream: bool = False, may_cut: bool | None = None, **options: Any
    ) -> Request:
        """Returns a request with the node's settings, as the hooks leave it.

        `may_cut` lets the last message be cut to fit the model. By default only a graph that compacts allows that.
        """
        if may_cut is None:
            may_cut = "compacts" in self.graph_traits
        settings = self._node.spec.request.body() if self._node.spec.request else {}
        stream = stream and self._streams
        request = Request(
            list(messages), settings, stream=stream, may_cut=may_cut, read_file=read_attachment, **options
        )
        for hook in self._session.hooks:
            request = hook.adapt_request(request)
        return request
