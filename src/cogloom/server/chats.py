"""Turns a request over the chat API into a new run, a run that is there already, or a decision on one that waits."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from cogloom.core.approvals import Pending
from cogloom.core.attachments import attachments_in
from cogloom.core.events import ChatTurn, Noted
from cogloom.core.messages import Message, text_of
from cogloom.engine.run import new_run_id
from cogloom.hooks.chat import ASKED_AGAIN, Conversation, reply_in
from cogloom.server.auth import Caller
from cogloom.server.job_service import JobService
from cogloom.server.redaction import REVIEWING, is_unapproved
from cogloom.server.schemas import Chat, Resume, RunView, Start
from cogloom.stores import chats
from cogloom.stores.jobs import Job
from cogloom.util.errors import InputError
from cogloom.util.values import digest
from cogloom.util.words import yes_or_no

_RETRY_SECONDS = 3600
_WAITS = "This is not done yet. It waits for a decision, as the run"


@dataclass(frozen=True)
class ChatRequest:
    graph: str
    user: str | None
    earlier: list[Message]
    text: str
    chat_id: str | None = None  # The client's own name for the conversation.
    idempotency_key: str | None = None
    is_retry: bool = False

    @property
    def turn(self) -> ChatTurn:
        caller = digest(self.graph, self.user, self.chat_id) if self.user or self.chat_id else None
        turns = [digest(self.graph, caller)]
        opening = None
        for message in [*self.earlier, {"role": "user", "content": self.text}]:
            text = text_of(message["content"]).strip()
            if message["role"] == "user" and text:
                turns.append(digest(turns[-1], text))
            elif message["role"] == "assistant" and opening is None and len(turns) > 1:
                opening = digest(turns[1], text)
        if opening is None and len(turns) > 2:  # The first turn failed, and so has no reply.
            opening = digest(turns[1])
        return ChatTurn(caller=caller, opening=opening, turns=turns[1:] or turns)


def conversation_in(asked: Chat, caller: Caller) -> tuple[list[Message], str]:
    """Returns the messages that a run begins with, and its input."""
    *earlier, last = asked.messages
    if last.role != "user":
        raise InputError("The last message must be the user's.")
    roles = ("user", "assistant") if caller.user else ("user", "assistant", "system", "developer")
    messages = [
        {"role": each.role, "content": each.content if attachments_in(dict(each)) else text_of(each.content)}
        for each in earlier
        if each.role in roles and each.content
    ]
    if parts := attachments_in(dict(last)):
        messages.append({"role": "user", "content": parts})
    return messages, text_of(last.content)


class ChatService:
    """Its methods block."""

    def __init__(self, jobs: JobService) -> None:
        self._jobs = jobs
        self._record = jobs.record

    def accept(self, caller: Caller, request: ChatRequest) -> tuple[str, Job | None]:
        """Returns the id of the run that answers the request, and the job to dispatch if there is new work."""
        return self._decide(request) or self._start(caller, request)

    def _start(self, caller: Caller, request: ChatRequest) -> tuple[str, Job | None]:
        turn = request.turn
        whole = digest(turn.caller, request.graph, request.earlier, request.text)

        def choose_run(connection: Connection, _: bool) -> str:
            run_id = _run_to_join(connection, request, whole) or new_run_id()
            chats.add(connection, run_id, request.user or chats.guest_for(run_id), turn, whole)
            return run_id

        run_id = self._record.database.write(choose_run, turn="chats")
        told = Conversation(turn, request.earlier, chats.related_runs(self._record, turn, run_id)).as_told()
        user = request.user or chats.guest_for(run_id)
        start = Start(graph=request.graph, input=request.text, user=user, run_id=run_id, unattended=True)
        return self._jobs.start(caller, start, request.earlier, told)

    def _decide(self, request: ChatRequest) -> tuple[str, Job | None] | None:
        """Takes a plain yes or no as the user's decision on what the last reply showed them, and on nothing else."""
        is_yes = yes_or_no(request.text)
        last = request.earlier[-1] if request.earlier else {}
        if is_yes is None or last.get("role") != "assistant":
            return None
        shown = text_of(last["content"])
        named = re.findall(rf"{_WAITS} ([\w.:-]+): ", shown)
        listed = self._record.listing(named[-1]) if named else None
        if listed is None or listed.graph != request.graph:
            return None
        is_own = listed.user == request.user if request.user else chats.is_unnamed(self._record, listed.run_id)
        if not is_own:
            return None
        ids = [each.id for each in self._record.undecided(listed.run_id) if _is_for_user(each) and each.id in shown]
        job = self._jobs.jobs.get(listed.run_id)
        if not ids or (job and job.outcome is None):
            return listed.run_id, None
        decision = Resume(approve=ids) if is_yes else Resume(reject=ids)
        return listed.run_id, self._jobs.resume(Caller(listed.user), listed.run_id, decision)

    def reply_of(self, view: RunView) -> str:
        """Returns what the user is told of a run that has an answer."""
        if is_unapproved(self._record.events_of_types(view.run_id, REVIEWING), self._jobs.program(view.graph)):
            return "An operator did not approve the answer."
        return reply_in(view.answer, view.output) + self._reminder_for(view.run_id)

    def _reminder_for(self, run_id: str) -> str:
        """Returns the question of another run, if this one was refused a call because that waits there."""
        notes = [event for event in self._record.events_of_types(run_id, ["noted"]) if isinstance(event, Noted)]
        for note in (note for note in reversed(notes) if note.text.startswith(ASKED_AGAIN)):
            other, _, pending_id = note.text.removeprefix(ASKED_AGAIN).partition(" ")
            waiting = [each for each in self._record.undecided(other) if each.id == pending_id and _is_for_user(each)]
            if waiting:
                return f"\n\n{words_for_waiting(other, waiting)}"
        return ""


def _run_to_join(connection: Connection, request: ChatRequest, whole: str) -> str | None:
    if request.idempotency_key:
        return digest(request.user, request.graph, request.idempotency_key)
    if request.is_retry:
        return chats.last_run_for(connection, whole, time.time() - _RETRY_SECONDS)
    same = chats.last_run_for(connection, whole, 0) if request.user else None
    return same if same and chats.is_unfinished(connection, same) else None


def _is_for_user(pending: Pending) -> bool:
    return pending.by == "user" and pending.kind in ("approval", "review")


def words_for_waiting(run_id: str, waiting: Sequence[Pending]) -> str:
    """Returns the reply of a run that waits. A later yes or no finds the run, and each question, by their ids."""
    lines = []
    for pending in waiting:
        if _is_for_user(pending):
            lines.append(f"{pending.question} Reply yes or no. ({pending.id})")
        elif pending.kind == "review":
            lines.append("An operator has to review it.")
        else:
            lines.append(f"{pending.question} An operator has to decide that.")
    return f"{_WAITS} {run_id}: " + "\n".join(lines)
