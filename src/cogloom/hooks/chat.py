"""Gives a conversation over the chat API the guards of a thread, through retries, edits and regenerations."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cached_property

from cogloom.core.approvals import Pending
from cogloom.core.calls import Ask, Refuse
from cogloom.core.events import ENDED, ChatTurn, RunFinished, ToolStarted
from cogloom.core.messages import Message, text_of
from cogloom.core.recorded_calls import RecordedCall, calls_in
from cogloom.core.replay import ReplayIndex
from cogloom.core.unknown_outcomes import Unsettled
from cogloom.engine.frame import Visit
from cogloom.engine.hook import StandingHook
from cogloom.engine.threads import ThreadLock
from cogloom.hooks.approval import refusal_if_waiting
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import Program
from cogloom.stores.chats import ChatRun, related_runs, unnamed_runs
from cogloom.tools.base import ToolRequest, describe_call
from cogloom.tools.gate import doubts_about
from cogloom.util.concurrency import loop_is_held, run_off_loop
from cogloom.util.values import as_text, shorten

ASKED_AGAIN = "The model asked for a call that waits in another run: "
_EDIT_SECONDS = 3600  # For this long, a new first message is told what another first message led to.
_MOST_NOTICES = 20


@dataclass(frozen=True)
class Conversation:
    """What the other runs of a conversation have done."""

    chat: ChatTurn
    messages: Sequence[Message]  # Those before the last, as the client sent them.
    runs: Sequence[ChatRun]

    def waiting(self) -> list[tuple[str, Pending]]:
        """Returns what waits for a person, each with the id of its run."""
        unended = (run for run in self.runs if getattr(run.events[-1], "status", None) not in ENDED)
        return [(run.run_id, pending) for run in unended for pending in ReplayIndex(run.events).undecided]

    def unheard_actions(self) -> list[RecordedCall]:
        """Returns the actions of the runs whose replies the conversation lacks, as after an edit or a failure."""
        calls = (call for run in self.runs if not self._was_heard(run) for call in calls_in(run.events))
        return [call for call in calls if call.is_action and not call.outcome.error]

    def unsettled(self) -> Unsettled:
        unsettled = Unsettled({})
        for event in sorted((event for run in self.runs for event in run.events), key=lambda event: event.time):
            unsettled.follow(event)
        unsettled.running.clear()
        return unsettled

    def turn_with_notices(self) -> ChatTurn:
        """Returns the turn with what its run is to be told. An unnamed caller is told nothing: it may be another's."""
        if self.chat.caller is None:
            return self.chat
        near = Conversation(self.chat, self.messages, [run for run in self.runs if self._is_near(run)])
        notices = [
            f"Earlier I called {describe_call(call.tool, call.arguments, 500)}. That is done, and need not be done "
            f"again. It gave: {shorten(as_text(call.outcome.result), 500)}"
            for call in near.unheard_actions()
        ]
        notices += [f"Earlier I made a call that did not end. {doubt}" for doubt in near.unsettled().unresolved]
        waiting = [pending for _, pending in near.waiting() if pending.tool]
        return self.chat.model_copy(update={"notices": notices[-_MOST_NOTICES:], "waiting": waiting})

    def _is_near(self, run: ChatRun) -> bool:
        if run.turn in self.chat.turns:
            return True
        if self.chat.opening:
            return run.opening == self.chat.opening
        return run.created > time.time() - _EDIT_SECONDS

    def _was_heard(self, run: ChatRun) -> bool:
        last = run.events[-1]
        if not isinstance(last, RunFinished) or last.status not in ENDED or run.turn not in self.chat.turns[:-1]:
            return False
        reply = reply_in(last.answer, last.output).strip()
        return bool(reply) and any(reply in text for text in self._replies)

    @cached_property
    def _replies(self) -> list[str]:
        return [text_of(message.get("content")) for message in self.messages if message["role"] == "assistant"]


def reply_in(answer: str | None, output: object) -> str:
    """Returns a run's reply in a chat: its answer, or else its output as text."""
    if answer:
        return answer
    return "" if output is None else as_text(output)


class ChatHook(StandingHook):
    def applies(self) -> bool:
        start = self.session.start
        if start.chat is None or start.fork_of:
            return False
        self._chat = start.chat
        name = start.chat.caller or start.chat.opening or start.chat.turns[0]
        self._lock = ThreadLock(self.session.record.database, name and f"chat {name}")
        self._has_turn = False
        self._asking = asyncio.Lock()
        return True

    @asynccontextmanager
    async def around_graph(self, program: Program, roles: Roles) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if program is self.session.program:
                await self._lock.release()

    async def object_to(self, visit: Visit, request: ToolRequest) -> Ask | Refuse | None:
        if not request.is_action:
            return None
        await self._take_turn()
        start = self.session.start
        runs = await run_off_loop(related_runs, self.session.record, self._chat, start.run_id)
        conversation = Conversation(self._chat, start.earlier, runs)
        for run_id, pending in conversation.waiting():
            if not self._is_callers(run_id):
                continue
            refusal = refusal_if_waiting(request, [pending])
            if refusal:
                request.ctx.note(f"{ASKED_AGAIN}{run_id} {pending.id}")
                return refusal
        if request.is_idempotent or self._has_made_call(request):
            return None
        doubted = conversation
        if self._chat.caller is None:  # Its client may have dropped the messages that tie it to its earlier turns.
            others = await run_off_loop(unnamed_runs, self.session.record, start.run_id)
            runs_by_id = {run.run_id: run for run in (*runs, *others)}
            doubted = Conversation(self._chat, start.earlier, list(runs_by_id.values()))
        doubts = doubts_about(request, doubted.unsettled())
        if doubts:
            return doubts[0]
        if any(request.is_same_as(call.tool, call.arguments) for call in conversation.unheard_actions()):
            return Ask(f"{request} seems to have been done already. Run it again?", by="user")
        return None

    async def _take_turn(self) -> None:
        """Takes the conversation's lock, unless this run has it.

        From its first action on, a run keeps the conversation's others from theirs, so that they see what it did.
        """
        if loop_is_held.get():  # Then it cannot wait. A call that another run has in flight is still asked about.
            return
        async with self._asking:
            if not self._has_turn:
                await self._lock.acquire()
                self._has_turn = True

    def _is_callers(self, run_id: str) -> bool:
        """Tells whether a run is this caller's. An unnamed caller's runs are those that their conversation names."""
        texts = (text_of(message.get("content")) for message in self.session.start.earlier)
        return self._chat.caller is not None or any(run_id in text for text in texts)

    def _has_made_call(self, request: ToolRequest) -> bool:
        """Tells whether this run has made the same call, so that any doubt about other runs is settled."""
        starts = (event for event in self.session.events if isinstance(event, ToolStarted))
        return any(request.is_same_as(start.tool, start.arguments) for start in starts)
