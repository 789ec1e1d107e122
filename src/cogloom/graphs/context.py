"""The context that nodes and tools are given during a run."""

from __future__ import annotations

import asyncio
import copy
from collections import Counter
from collections.abc import Callable, Coroutine, Sequence
from datetime import datetime
from itertools import compress
from typing import TYPE_CHECKING, Any, TypeVar

from cogloom.core.chat import Message, Profile, Reply, ToolInfo
from cogloom.core.concurrency import in_parallel, invoke, running_loop
from cogloom.core.decisions import Decision, Pending
from cogloom.core.errors import NodeError, ToolError, Waiting, describe
from cogloom.core.events import Asked, Event, Noted, Probed
from cogloom.core.inner_context import Asking, InnerContext
from cogloom.core.limits import Budget, Limits
from cogloom.core.parameters import leading_arguments
from cogloom.core.run import Run
from cogloom.core.schemas import Schema
from cogloom.core.state import State, Values
from cogloom.core.values import digest, well_formed
from cogloom.graphs import probing
from cogloom.graphs.attending import pass_on
from cogloom.graphs.calls import Calls
from cogloom.graphs.frame import Frame
from cogloom.graphs.remembering import turn_of
from cogloom.graphs.toolbox import named, store_for
from cogloom.models import asking
from cogloom.models.base import Model
from cogloom.models.dialect import Request
from cogloom.tools.calling import Invocation

if TYPE_CHECKING:
    from cogloom.memory.memory import Memory
    from cogloom.memory.store import Store
    from cogloom.memory.turn import Turn

T = TypeVar("T")


class RunContext(InnerContext):
    def __init__(self, frame: Frame, name: str, scope: str) -> None:
        session, node = frame.session, frame.program.nodes[name]
        self.run_id, self.user, self.thread = session.start.run_id, session.start.user, session.start.thread
        self.world, self.is_catching_up = session.start.world, session.options.is_catching_up
        self.character, self.agent = frame.character, frame.runtime
        self.recalls, self.compacts = (session.program.anywhere_writes(key) for key in ("lessons", "compacted"))
        self.may_cut_prompt, self.wording = self.compacts, None
        self.node = frame.prefix + name
        self.tool_context = session.tool_context
        self.limits = frame.limits
        self.routes = list(node.routes)
        self._tools = session.toolbox.of(frame.program, node.spec.tools)
        self.tools = [tool.info for tool in self._tools.values()]
        self.idempotent = {tool.info.name for tool in self._tools.values() if tool.is_idempotent}
        self.scope, self.budget, self.secrets, self.past = scope, frame.budget, session.secrets, session.past
        self.tape, self.unsettled = session.options.tape, session.unsettled
        if node.spec.probe:  # What a probe spends is not the agent's.
            self.budget = Budget(Limits())
        self._frame, self._session, self._node = frame, session, node
        self.calls = Calls(node.most_calls(is_small=bool(node.checks) and self.profile == "small"))
        self._streams = session.options.streams and "/i" not in scope  # Items' texts would be interleaved.
        self._loop = asyncio.get_running_loop()
        self._named: Counter[str] = Counter()

    @property
    def memory(self) -> Memory:
        from cogloom.memory.memory import Memory

        return Memory(self.turn.store, self.turn.scope, is_hypothetical=self.turn.is_hypothetical, now=self.now)

    @property
    def turn(self) -> Turn:
        return turn_of(self._frame)

    @property
    def profile(self) -> Profile:
        if self.tape and "model" in self.tape.replays:
            return self.tape.profile_of(self.node)
        return "general" if self._node.model_calls == 0 else self._models()[0].profile

    @property
    def context_window(self) -> int | None:
        return getattr(self._frame.roles.of(self._node), "window", None)

    @property
    def seconds(self) -> float:
        return self._frame.budget.seconds

    @property
    def documents(self) -> Store:
        return store_for(self._frame.roles, self._session.record.database.folder)

    def now(self) -> datetime:
        return self._session.now()

    async def ask_a_fork(self, question: str, how: Asking) -> Run:
        return await probing.ask_a_fork(self._frame, question, how)

    def stand_in(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        session, names = self._session, (tool, tool.partition("__")[0])
        if session.options.asking and not set(names) & set(session.options.asking.tools):
            return {"error": f'The tool "{tool}" was not run, because this is only a question about the run.'}
        for name in names if session.has_probes else ():
            if (probe := probing.armed(session.events, tool=name)) and probe.arms:
                failure = probe.arms.get("error") and f'The tool "{tool}" failed: {probe.arms["error"]}'
                return {"result": probe.arms.get("result"), "error": failure, "injected_by": probe.probe}
        if self.tape is None or "tool" not in self.tape.replays:
            return None
        try:
            return self.tape.replay("tool", {"tool": tool, "arguments": arguments}, self.node)
        except ToolError as miss:
            return {"error": str(miss)}

    def scrubbed(self, data: Any) -> Any:
        return self.secrets.scrub(data)

    async def offer_tools(self, values: Values) -> None:
        """Withholds, for this visit, the tools whose `validate` says no or fails."""

        async def is_offered(name: str) -> bool:
            if (validate := self._tools[name].spec.validator) is None:
                return True
            try:
                async with asyncio.timeout(self._tools[name].spec.timeout):
                    arguments = (State(values), self._for_tool(name))[: leading_arguments(validate)]
                    return bool(await invoke(validate, *arguments))
            except Exception as error:
                self.note(f'The tool "{name}" is withheld, because its validate failed: {describe(error)}')
                return False

        if self._node.takes == 2 and any(tool.spec.validator for tool in self._tools.values()):
            names = list(self._tools)
            offered = await in_parallel(is_offered, names, len(names))
            self._tools = {name: self._tools[name] for name in compress(names, offered)}
            self.tools = [tool.info for tool in self._tools.values()]

    def branch(self, name: str) -> RunContext:
        branch = copy.copy(self)
        branch.scope, branch._named, branch._streams = f"{self.scope}/{name}", Counter(), False
        return branch

    def emit(self, event: Event) -> None:
        if isinstance(event, Probed) and (marks := self._node.spec.probe):
            arms = event.arms and event.arms | ({"node": marks.node} if "route" in event.arms else {})
            event = event.model_copy(update={"probe": marks.name, "arms": arms})
        if running_loop() is self._loop:
            self._session.emit(event, self.node, self.scope)
            pass_on(self._frame, event)
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.emit, event)

    async def saved(self) -> None:
        await self._session.writer.saved()

    def note(self, text: str) -> None:
        self.emit(Noted(text=well_formed(str(text))))

    def name_call(self, *content: Any) -> str:
        name = digest(self.scope, content)
        self._named[name] += 1
        return digest(self.run_id, name, self._named[name])

    def count_call(self) -> None:
        self.calls.count_model_call()

    def decision(self, pending: Pending, call: str) -> Decision:
        if decision := self.past.decided.get(pending.id):
            return decision
        # What is shown stays what was first shown, since that is what a decision will be about.
        pending = self.past.asked.get(pending.id, pending.model_copy(update={"node": self.node}))
        self.emit(Asked(pending=pending, call=call))
        self._session.pending[pending.id] = pending
        raise Waiting

    def refuse_if_pending(self, tool: str, arguments: dict[str, Any]) -> None:
        for pending in self._session.start.waiting:
            if (pending.tool, pending.arguments) == (tool, self.secrets.scrub(arguments)):
                raise ToolError(
                    f'The tool "{tool}" was not run: the same call already waits for a person ({pending.id}).'
                )

    async def typed(self, messages: list[Message], schema: Schema, check: Callable[[Any], Any] | None = None) -> Any:
        return await self._run(asking.typed(self._models(), Request(messages, self._settings()), schema, self, check))

    async def chance(self, messages: list[Message]) -> float | None:
        return await self._run(asking.chance(self._models(), Request(messages, self._settings()), self))

    async def converse(
        self,
        messages: list[Message],
        *,
        tools: Sequence[ToolInfo] = (),
        choice: str = "auto",
        stream: bool = False,
        thinks: bool = False,
    ) -> Reply:
        request = Request(list(messages), self._settings(), None, tools, choice, stream and self._streams, thinks)
        return await self._run(asking.converse(self._models(), request, self))

    async def use_tool(
        self, tool: str, arguments: dict[str, Any], shown: int | None = None
    ) -> tuple[Any, dict[str, Any] | None]:
        call = Invocation(named(tool, self._tools), arguments, self, self._for_tool, shown)
        return await self._run(call.make()), call.arguments if call.was_edited else None

    async def ask_person(self, question: str, *, is_only: bool = False) -> str | None:
        async def answer() -> str | None:
            call = (is_only and self.past.questions.get(self.scope)) or self.name_call(question)
            if self.past.unattended and call[:8] not in self.past.decided:
                return None
            return self.decision(Pending(id=call[:8], kind="question", question=question, by="user"), call).text

        return await self._run(answer())

    def _for_tool(self, call: str) -> RunContext:
        context = copy.copy(self)
        context.idempotency_key = call
        return context

    async def _run(self, call: Coroutine[Any, Any, T]) -> T:
        if self.idempotency_key:
            call.close()
            raise NodeError("A tool cannot call models, tools or people through its context. Do that in a node.")
        return await self.calls.run(call)

    def _models(self) -> list[Model]:
        return list(map(self._session.model, self._frame.roles.in_turn(self._node)))

    def _settings(self) -> dict[str, Any]:
        how = self._session.options.asking
        length = {"max_tokens": how.max_tokens} if how and how.max_tokens else {}
        return {**(self._node.spec.request.body() if self._node.spec.request else {}), **length}
