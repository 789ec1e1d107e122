"""Finds the run that an AG-UI request is about: a new one, one that it picks up again, or one that it resumes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ag_ui.core import Interrupt, ResumeEntry

from cogloom.core.approvals import Decision, Pending
from cogloom.core.events import ENDED, Asked, RunFinished, RunStarted
from cogloom.core.replay import ReplayIndex
from cogloom.server.agui.ids import make_id, name_in, run_named_by
from cogloom.server.agui.interrupts import Answer, make_interrupt, read_answer
from cogloom.server.agui.request import RunInput
from cogloom.server.auth import Caller
from cogloom.server.chats import ChatRequest, ChatService
from cogloom.server.job_service import Accepted, JobService
from cogloom.server.schemas import Resume, RunView
from cogloom.util.errors import InputError
from cogloom.util.values import shorten


class ThreadWaits(InputError):
    """A request brings a new message to a thread that has open interrupts."""

    def __init__(self, interrupts: Sequence[Interrupt]) -> None:
        ids = ", ".join(interrupt.id for interrupt in interrupts)
        super().__init__(f"This thread waits for {ids}. Answer or cancel each in `resume` first.", "thread-waits")
        self.interrupts = interrupts


@dataclass(frozen=True)
class Resumption:
    """What a request's `resume` asks of a run."""

    run_id: str
    after: int  # The number of the event at which the client was interrupted.
    decisions: Resume | None = None  # None if it has no new ones.
    cancels: bool = False


class Thread:
    """One client's conversation with a graph. Its methods block."""

    def __init__(self, jobs: JobService, chats: ChatService, request: ChatRequest) -> None:
        self._jobs = jobs
        self._chats = chats
        self._request = request
        # An operator's key that names a user speaks for them, and so sees and decides only what they may.
        self.viewer = Caller(request.user)

    def accept(self, caller: Caller, body: RunInput) -> Accepted:
        """Returns the run that answers the last message. Raises ThreadWaits if another run has open interrupts."""
        run_id = self._find_run_to_pick_up(body)
        if run_id:
            return Accepted(run_id)
        for waiting_id in self._chats.find_waiting_runs(self._request):
            view = self._jobs.view(self.viewer, waiting_id)
            if view.status == "waiting":
                raise ThreadWaits(self.list_interrupts(view))
        return self._chats.start(caller, self._request)

    def _find_run_to_pick_up(self, body: RunInput) -> str | None:
        """Returns the run that wrote the last message, as after a dropped connection, unless it came to nothing."""
        run_id = run_named_by(body.messages[-1].id)
        if run_id is None or self._read_start(run_id) is None:
            return None
        status = self._jobs.view(self.viewer, run_id).status
        return None if status in ("failed", "cancelled", "interrupted", "limit") else run_id

    def _read_start(self, run_id: str) -> RunStarted | None:
        """Returns a run's first event, if the run is of this graph, user and thread."""
        for start in self._jobs.record.events_of_types(run_id, ["run_started"]):
            if isinstance(start, RunStarted) and start.chat and start.chat.caller == self._request.turn.caller:
                return None if start.fork_of else start
        return None

    def list_interrupts(self, view: RunView) -> list[Interrupt]:
        asked = self._jobs.record.events_of_types(view.run_id, ["asked"])
        calls = {event.pending.id: event.call for event in asked if isinstance(event, Asked)}
        return [make_interrupt(view.run_id, pending, calls[pending.id], self.viewer) for pending in view.pending]

    def find_interrupted_run(self, entries: Sequence[ResumeEntry]) -> str:
        """Returns the run that `resume` answers. Raises InputError if there is none, or a message comes with it."""
        run_id = run_named_by(entries[0].interrupt_id)
        start = self._read_start(run_id) if run_id else None
        if start is None or start.chat is None:
            name = shorten(entries[0].interrupt_id, 200)
            fix = "Send the `threadId` and the user of the request that was interrupted."
            raise InputError(f'This thread has no interrupt "{name}". {fix}', "bad-resume")
        text = self._request.text
        if text and text != start.values.get("input") and self._request.turn.turns != start.chat.turns:
            raise InputError("A new message cannot come with `resume`. Send it in the next request.", "bad-resume")
        return start.run_id

    def read_resumption(self, run_id: str, entries: Sequence[ResumeEntry]) -> Resumption:
        """Returns what is new in `resume`. Raises InputError unless it answers each interrupt of one stop, once."""
        events = self._jobs.record.events_of_types(run_id, ["asked", "run_resumed", "run_finished"])
        stops = [event for event in events if isinstance(event, RunFinished)]
        stop = _find_stop(run_id, stops, entries)
        past = ReplayIndex(events)
        view = self._jobs.view(self.viewer, run_id)
        shown = past.asked | {pending.id: pending for pending in view.pending}
        answers = {}
        for entry in entries:
            pending = shown[name_in(entry.interrupt_id)]
            decision = past.decided.get(pending.id)
            if decision:
                self._check_repeat(entry, pending, decision)
            else:
                answers[pending.id] = read_answer(entry, pending, self.viewer)
        choices = {answer.choice for answer in answers.values()}
        if view.status in ENDED or choices <= {"wait"}:
            return Resumption(run_id, stop.seq)
        if "cancel" in choices:
            return Resumption(run_id, stop.seq, cancels=True)
        return Resumption(run_id, stop.seq, _as_decisions(answers))

    def _check_repeat(self, entry: ResumeEntry, pending: Pending, decision: Decision) -> None:
        """Raises InputError if an entry contradicts a decision that was made before, by anyone."""
        if entry.status == "cancelled":
            return
        answer = read_answer(entry, pending, self.viewer)
        made = Answer(decision.choice, decision.text)
        if decision.arguments:
            made = Answer("edit", decision.arguments)
        if answer.choice == "wait" or answer == made or answer.choice == made.choice == "reject":
            return
        fix = "Cancel the interrupt to see how the run went on."
        raise InputError(f"{entry.interrupt_id} was already decided ({made.choice}). {fix}", "bad-resume")


def _find_stop(run_id: str, stops: Sequence[RunFinished], entries: Sequence[ResumeEntry]) -> RunFinished:
    """Returns the event at which a run stopped with just these interrupts."""
    given = sorted(entry.interrupt_id for entry in entries)
    ids: list[str] = []
    for stop in stops:
        if not stop.pending:
            continue
        ids = sorted(make_id(run_id, pending.id) for pending in stop.pending)
        if ids == given:
            return stop
    raise InputError(f"`resume` must have one entry for each interrupt, and no other: {', '.join(ids)}.", "bad-resume")


def _as_decisions(answers: Mapping[str, Answer]) -> Resume:
    def values_of(choice: str) -> dict[str, str]:
        return {id: answer.value for id, answer in answers.items() if answer.choice == choice}

    return Resume(
        answer=values_of("answer"),
        give_up=list(values_of("give_up")),
        approve=list(values_of("approve")),
        reject=values_of("reject"),
        edit=values_of("edit"),
    )
