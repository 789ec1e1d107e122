"""Turns a request of a chat client or an AG-UI client into a new run, a run that is there already, or a decision."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection

from cogloom.core.approvals import Choice, Pending, describe_conflict
from cogloom.core.attachments import attachments_in
from cogloom.core.events import ChatTurn, Noted
from cogloom.core.messages import Message, text_of
from cogloom.core.replay import ReplayIndex
from cogloom.engine.run import new_run_id
from cogloom.hooks.chat import ASKED_AGAIN, Conversation, reply_in
from cogloom.server.auth import Caller
from cogloom.server.job_service import Accepted, JobService
from cogloom.server.redaction import REVIEWING, is_unapproved
from cogloom.server.schemas import ChatMessage, Refusal, Resume, RunView, Start
from cogloom.stores import chats
from cogloom.stores.record import RunListing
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
    speaker: str | None = None  # The name on the last message.
    chat_id: str | None = None  # The client's own name for the conversation.
    idempotency_key: str | None = None
    is_retry: bool = False
    tags: dict[str, str] | None = None
    context: list[Message] = field(default_factory=list)  # For this turn alone, so no part of the conversation.
    inputs: dict[str, Any] = field(default_factory=dict)  # State keys besides the text.
    client_run_id: str | None = None  # An AG-UI client's name for the request. Only such a client answers questions.

    @property
    def fingerprint(self) -> str:
        """The digest that a repeat of this request shares."""
        said = [self.speaker, self.text] if self.speaker else self.text
        given = [self.context, self.inputs] if self.context or self.inputs else []
        return digest(self.turn.caller, self.graph, self.earlier, said, *given)

    @property
    def turn(self) -> ChatTurn:
        """The digests by which the other runs of this conversation are found."""
        caller = None
        if self.user or self.chat_id:
            caller = digest(self.graph, self.user, self.chat_id)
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
        return ChatTurn(caller=caller, opening=opening, turns=turns[1:] or turns, speaker=self.speaker)


def conversation_in(said: Sequence[ChatMessage], caller: Caller) -> tuple[list[Message], str]:
    """Returns the messages that a run begins with, and its input."""
    *earlier, last = said
    if last.role != "user":
        raise InputError("The last message must be the user's.")
    roles = ("user", "assistant") if caller.user else ("user", "assistant", "system", "developer")
    messages: list[Message] = []
    for message in earlier:
        if message.role in roles and message.content:
            content = message.content if attachments_in(dict(message)) else text_of(message.content)
            messages.append(_with_content(message, content))
    if attachments := attachments_in(dict(last)):
        messages.append(_with_content(last, attachments))
    return messages, text_of(last.content)


def _with_content(message: ChatMessage, content: object) -> Message:
    speaker = {"name": message.speaker} if message.speaker else {}
    return {"role": message.role, **speaker, "content": content}


class ChatService:
    """Finds or starts the run that answers a chat request, and words its reply. Its methods block."""

    def __init__(self, jobs: JobService) -> None:
        self._jobs = jobs
        self._record = jobs.record

    def accept(self, caller: Caller, request: ChatRequest) -> Accepted:
        return self._decide(request) or self.start(caller, request)

    def start(self, caller: Caller, request: ChatRequest) -> Accepted:
        """Starts the run of a request, or joins the one that it repeats."""
        turn = request.turn
        fingerprint = request.fingerprint

        def choose_run(connection: Connection, _: bool) -> str:
            run_id = _run_to_join(connection, request, fingerprint) or new_run_id()
            chats.add(connection, run_id, request.user or chats.guest_for(run_id), turn, fingerprint)
            return run_id

        run_id = self._record.database.write(choose_run, turn="chats")
        conversation = Conversation(turn, request.earlier, chats.related_runs(self._record, turn, run_id))
        start = Start(
            graph=request.graph,
            input={**request.inputs, "input": request.text} if request.inputs else request.text,
            user=request.user or chats.guest_for(run_id),
            run_id=run_id,
            tags=request.tags,
            unattended=request.client_run_id is None,
        )
        return self._jobs.start(caller, start, [*request.earlier, *request.context], conversation.turn_with_notices())

    def find_waiting_runs(self, request: ChatRequest) -> list[str]:
        """Returns the runs of a request's conversation that wait for a person, but for one that it would join."""
        turn = request.turn
        with self._record.database.reading() as connection:
            joined = _run_to_join(connection, request, request.fingerprint)
        conversation = Conversation(turn, request.earlier, chats.related_runs(self._record, turn))
        waiting = list(dict.fromkeys(run_id for run_id, _ in conversation.waiting()))
        return [run_id for run_id in waiting if run_id != joined]

    def _decide(self, request: ChatRequest) -> Accepted | None:
        """Takes a plain yes or no as the user's decision on what the last reply showed them, and on nothing else."""
        is_yes = yes_or_no(request.text)
        if is_yes is None or not request.earlier or request.earlier[-1].get("role") != "assistant":
            return None
        last_reply = text_of(request.earlier[-1]["content"])
        run = self._find_run_named_in(last_reply, request)
        if run is None:
            return None
        self._require_no_other_decision(run.run_id, last_reply, "approve" if is_yes else "reject")
        undecided = self._record.undecided(run.run_id)
        ids = [pending.id for pending in undecided if _is_for_user(pending) and pending.id in last_reply]
        job = self._jobs.jobs.get(run.run_id)
        if not ids or (job and job.outcome is None):
            return Accepted(run.run_id)
        decision = Resume(approve=ids) if is_yes else Resume(reject=ids)
        return Accepted(run.run_id, self._jobs.resume(Caller(run.user), run.run_id, decision))

    def _require_no_other_decision(self, run_id: str, reply: str, choice: Choice) -> None:
        """Raises Refusal if a call that a reply put to the user has since been decided the other way."""
        accepted = self._jobs.jobs.accepted_decisions(run_id)
        past = ReplayIndex(self._record.events_of_types(run_id, ["asked", "run_resumed"]))
        for id, decision in (accepted | past.decided).items():
            if id in reply and _is_for_user(past.asked[id]) and decision.choice != choice:
                raise Refusal(409, "bad-status", describe_conflict(decision))

    def _find_run_named_in(self, reply: str, request: ChatRequest) -> RunListing | None:
        """Returns the run that a reply says is waiting, if it is of the request's graph and belongs to its caller."""
        run_ids = re.findall(rf"{_WAITS} ([\w.:-]+): ", reply)
        if not run_ids:
            return None
        run = self._record.listing(run_ids[-1])
        if run is None or run.graph != request.graph:
            return None
        return run if self._belongs_to(run, request.user) else None

    def _belongs_to(self, run: RunListing, user: str | None) -> bool:
        if user:
            return run.user == user
        return chats.is_unnamed(self._record, run.run_id)

    def reply_of(self, view: RunView) -> str:
        """Returns what the user is told of a run that has ended.

        Raises Refusal if it has no answer. That is no 5xx, since clients would then ask again.
        """
        has_answer = view.status in ("completed", "escalated") or (view.status == "limit" and view.answer)
        if not has_answer:
            message = f"The run {view.run_id} gave no answer. {view.reason or ''}".strip()
            raise Refusal(424, f"run-{view.status}", message)
        if is_unapproved(self._record.events_of_types(view.run_id, REVIEWING), self._jobs.program(view.graph)):
            return "An operator did not approve the answer."
        return reply_in(view.answer, view.output) + self._reminder_for(view.run_id)

    def _reminder_for(self, run_id: str) -> str:
        """Returns the question of another run, if this one was refused a call because that waits there."""
        notes = [event for event in self._record.events_of_types(run_id, ["noted"]) if isinstance(event, Noted)]
        for note in reversed(notes):
            if not note.text.startswith(ASKED_AGAIN):
                continue
            other_run, _, pending_id = note.text.removeprefix(ASKED_AGAIN).partition(" ")
            undecided = self._record.undecided(other_run)
            waiting = [pending for pending in undecided if pending.id == pending_id and _is_for_user(pending)]
            if waiting:
                return f"\n\n{words_for_waiting(other_run, waiting)}"
        return ""


def _run_to_join(connection: Connection, request: ChatRequest, request_digest: str) -> str | None:
    """Returns the id of the run that a repeat of this request shares, or None if the request needs a new one."""
    if request.idempotency_key:
        return digest(request.user, request.graph, request.idempotency_key)
    if request.is_retry:
        return chats.last_run_for(connection, request_digest, time.time() - _RETRY_SECONDS)
    if request.user or request.client_run_id:
        run_id = chats.last_run_for(connection, request_digest, 0)
        if run_id and chats.is_unfinished(connection, run_id):
            return run_id
    if request.client_run_id:
        return digest(request.user, request.graph, request.chat_id, request.client_run_id)
    return None


def _is_for_user(pending: Pending) -> bool:
    return pending.by == "user" and pending.kind in ("approval", "review")


def words_for_waiting(run_id: str, waiting: Sequence[Pending]) -> str:
    """Returns the reply of a run that waits. A later yes or no finds the run, and each question, by their ids."""
    lines = []
    for pending in waiting:
        if _is_for_user(pending):
            lines.append(f"{pending.question} Reply yes or no. ({pending.id})")
        else:
            lines.append(words_for_operators(pending))
    return f"{_WAITS} {run_id}: " + "\n".join(lines)


def words_for_operators(pending: Pending) -> str:
    """Returns what a user is told of something that waits for an operator."""
    if pending.kind == "review":
        return "An operator has to review it."
    return f"{pending.question} An operator has to decide that."
