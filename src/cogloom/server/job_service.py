"""Accepts work and says how it stands. Nothing here knows of HTTP but the statuses of its refusals."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from sqlalchemy import Connection, delete, select

from cogloom.core.approvals import (
    Decision,
    ResumeInput,
    Who,
    as_resume_input,
    decisions_in,
    describe_conflict,
    is_recorded_as,
)
from cogloom.core.events import ENDED, ChatTurn, RunStarted
from cogloom.core.items import DEFAULT_USER
from cogloom.core.replay import ReplayIndex
from cogloom.core.scores import make_feedback
from cogloom.core.state import Values
from cogloom.engine import inputs
from cogloom.engine.options import Options, check_options
from cogloom.engine.resume import parse_raised_limits
from cogloom.engine.run import new_run_id
from cogloom.server.auth import Caller
from cogloom.server.executor import cancel_in_record, end_as_cancelled
from cogloom.server.redaction import WITHHELD, Withholder, scores_for_user, without_drafts
from cogloom.server.schemas import Feedback, Refusal, Resume, RunView, Start
from cogloom.spec.program import Program
from cogloom.stores import jobs, tables
from cogloom.stores.agents import Standing, StoredAgent
from cogloom.stores.database import Database
from cogloom.stores.jobs import Job, Jobs
from cogloom.stores.record import Record
from cogloom.stores.scores import Scores
from cogloom.util.errors import InputError, suggest
from cogloom.util.secrets import without_secrets
from cogloom.util.values import to_json

_USERS_SHARE = 4  # So that one user cannot keep the others out.


@dataclass(frozen=True)
class Accepted:
    """The run that answers a request."""

    run_id: str
    job: Job | None = None  # What to dispatch. None if there is no new work.


class JobService:
    """Checks requests, stores their jobs and reads their runs. Its methods block."""

    def __init__(self, database: Database, programs: Mapping[str, Program], most_runs: int, is_local: bool) -> None:
        self.programs = programs
        self.most_runs = most_runs
        self._is_local = is_local
        self.record = Record(database)
        self.jobs = Jobs(database)

    def program(self, name: str | None) -> Program:
        if name is None and len(self.programs) > 1:
            raise InputError(f"Name the `graph`: {', '.join(self.programs)}.")
        if name is not None and name not in self.programs:
            raise Refusal(404, "no-graph", f'No graph "{name}" is served here. {suggest(name, self.programs)}')
        if name:
            return self.programs[name]
        return next(iter(self.programs.values()))

    def standing_of(self, program: Program) -> Standing | None:
        if not program.is_agent:
            return None
        return StoredAgent(self.record.database, (program.character or program).name).read()

    def start(self, caller: Caller, body: Start, earlier: Sequence[Any] = (), chat: ChatTurn | None = None) -> Accepted:
        """Stores the job that starts a run, unless the same request has started that run already."""
        program = self.program(body.graph)
        named_user = caller.acting_for(body.user)
        user = named_user or DEFAULT_USER
        values = _checked_input(caller, body, program, user)
        standing = self.standing_of(program)
        if standing and not standing.enabled:
            raise Refusal(409, "agent-unavailable", f'The agent "{standing.name}" is disabled.')

        run_id = body.run_id or new_run_id()
        request = {
            **body.model_dump(include={"thread", "world", "tags", "unattended"}),
            "input": values,
            "earlier": list(earlier),  # As it is read back, to tell a repeat by.
            "chat": chat.model_dump() if chat else None,
            "has_own_memory": named_user is None,
            "tool_context": self._storable_context(body.tool_context),
        }
        job = Job(run_id, user, program.name, "start", request)
        if self._add(job, caller):
            return Accepted(run_id, job)
        if not self._is_repeat(job):
            raise Refusal(409, "run-id-taken", f'The run id "{run_id}" was used for something else. Choose another.')
        return Accepted(run_id)

    def _storable_context(self, tool_context: Mapping[str, Any] | None) -> Any:
        stored = without_secrets(tool_context)
        if stored != tool_context and not self._is_local:
            raise InputError(
                "A secret in `tool_context` is not stored, so no worker would get it. Put it in their environment."
            )
        return to_json(stored)

    def _add(self, job: Job, caller: Caller) -> bool:
        """Stores a job, and tells whether it did. It does not if another job or run has the same id."""

        def add(connection: Connection, _: bool) -> bool:
            earlier = jobs.find(connection, job.id)
            has_run = job.kind == "start" and connection.scalar(select(tables.runs.c.run_id).filter_by(run_id=job.id))
            if has_run or (earlier and not _may_replace(earlier, job)):
                # If the write is being tried again, the earlier job may be this one.
                return earlier is not None and earlier.ticket == job.ticket
            self._require_capacity(connection, caller)
            connection.execute(delete(tables.jobs).filter_by(id=job.id))
            jobs.add(connection, replace(job, created=time.time()))
            return True

        return self.jobs.database.write(add, turn="jobs")

    def _require_capacity(self, connection: Connection, caller: Caller) -> None:
        if jobs.count_open(connection, self.programs) >= self.most_runs:
            raise Refusal(429, "overloaded", f"{self.most_runs:,} runs are under way already. Try again soon.")
        share = max(self.most_runs // _USERS_SHARE, 1)
        if caller.user and jobs.count_open(connection, self.programs, caller.user) >= share:
            raise Refusal(429, "overloaded", f"This user has {share:,} runs under way already. Try again soon.")

    def _is_repeat(self, job: Job) -> bool:
        """Tells whether a job asks for the same as the job or the run that already has its id."""
        earlier = self.jobs.get(job.id)
        if earlier and earlier.kind == "start":
            return _work_asked_by(earlier) == _work_asked_by(job)
        start = self.record.events(job.id)[0]
        assert isinstance(start, RunStarted)
        is_alike = all(start.values.get(key) == value for key, value in job.request["input"].items())
        place = job.owner, job.graph, job.request["thread"], job.request["world"]
        return is_alike and (start.user, start.graph, start.thread, start.world) == place

    def _find(self, caller: Caller, run_id: str) -> tuple[Job | None, bool]:
        """Returns a run's job, and whether the run has begun. Raises Refusal if the caller may not see it.

        To a user, another's run is as one that is not there. So is an operator's fork of their own, or an eval's run.
        """
        job = self.jobs.get(run_id)
        listed = self.record.listing(run_id)
        if listed:
            is_hidden = caller.user is not None and self.record.is_an_experiment(run_id)
            is_visible = self._may_see(caller, listed.graph, listed.user) and not is_hidden
        else:
            is_visible = job is not None and self._may_see(caller, job.graph, job.owner)
        if not is_visible:
            raise Refusal(404, "no-run", f'There is no run "{run_id}" here.')
        return job, listed is not None

    def _may_see(self, caller: Caller, graph: str, owner: str) -> bool:
        return graph in self.programs and caller.user in (None, owner)

    def view(self, caller: Caller, run_id: str) -> RunView:
        """Returns a run as it stands, with only what the caller may see of it."""
        view = self._read_view(caller, run_id)
        if caller.user and view.status in ("failed", "interrupted"):
            return view.model_copy(update={"reason": WITHHELD})
        return view

    def _read_view(self, caller: Caller, run_id: str) -> RunView:
        job, has_begun = self._find(caller, run_id)
        if job and not has_begun:
            return _view_before_start(job)
        run = self.record.run(run_id)
        if caller.user:
            run = run.model_copy(update={"scores": scores_for_user(run.scores)})
        data = run.model_dump()
        if caller.user:
            data = Withholder(run.events).applied_to(data)
            data = without_drafts(data, run.events, self.programs[run.graph])
        view = RunView.model_validate(data)
        if job is None:
            return view
        if not job.outcome:
            return view.model_copy(update={"status": "running", "reason": None, "pending": []})
        if view.status == "interrupted":
            return view.model_copy(update={"reason": job.outcome["refusal"]})
        return view

    def resume(self, caller: Caller, run_id: str, body: Resume) -> Job | None:
        """Stores the job that resumes a run, and returns it. Returns None if every decision was given before."""
        earlier_job, has_begun = self._find(caller, run_id)
        caller.require_operator(name for name in ("tool_context", "limits") if getattr(body, name))
        if not has_begun:
            raise Refusal(409, "not-begun", "The run has not begun, so there is nothing to resume.")

        run = self.record.run(run_id)
        resume_input = body.model_dump(include={"answer", "give_up", "approve", "reject", "edit"})
        past = ReplayIndex(run.events)
        by: Who = "user" if caller.user else "operator"
        waiting = run.pending or past.undecided
        decisions = decisions_in(ResumeInput(**resume_input), waiting, past.decided, past.asked, by)
        if not decisions and any(resume_input.values()):
            return None
        if run.status in ENDED:
            raise Refusal(409, "bad-status", f"The run is {run.status}, and cannot be resumed.")
        self._require_no_accepted_conflict(run_id, decisions)
        if run.status == "running" or (earlier_job and earlier_job.outcome is None):
            raise Refusal(409, "bad-status", "The run is running, and cannot be resumed.")

        request = {
            "said": asdict(as_resume_input(decisions)),
            "decisions": [decision.model_dump(mode="json") for decision in decisions],
            "limits": parse_raised_limits(body.limits),
            "after": len(run.events),
            "as_user": caller.user,
            "unattended": body.unattended,
            "tool_context": self._storable_context(body.tool_context),
        }
        job = Job(run_id, run.user, run.graph, "resume", request)
        if not self._add(job, caller):
            self._require_no_accepted_conflict(run_id, decisions)
            raise Refusal(409, "bad-status", "The run is being resumed by another request.")
        return job

    def _require_no_accepted_conflict(self, run_id: str, decisions: Sequence[Decision]) -> None:
        accepted = self.jobs.accepted_decisions(run_id)
        for decision in decisions:
            if accepted.get(decision.id, decision) != decision:
                raise Refusal(409, "bad-status", describe_conflict(accepted[decision.id]))

    def require_not_overtaken(self, job: Job) -> None:
        """Raises InputError if another process recorded a different decision just as this job was accepted."""
        recorded = self.record.decisions(job.id)
        for id, decision in job.decisions.items():
            if id in recorded and not is_recorded_as(decision, recorded[id]):
                raise InputError(describe_conflict(recorded[id]))

    def cancel(self, caller: Caller, run_id: str) -> None:
        job, has_begun = self._find(caller, run_id)
        if job and job.outcome is None:
            self.jobs.change(job, is_cancelled=True)
            lease = self.jobs.lease(run_id)
            if lease.try_to_take():  # No worker has begun the job.
                try:
                    end_as_cancelled(self.record, job)
                finally:
                    lease.release()
        elif has_begun:
            cancel_in_record(self.record, run_id)

    def give_feedback(self, caller: Caller, run_id: str, body: Feedback) -> None:
        self._find(caller, run_id)
        feedback = make_feedback(run_id, body.score, body.comment or "", is_by_its_user=caller.user is not None)
        if not Scores(self.record.database).save(feedback):
            raise Refusal(409, "not-begun", "The run has not begun, so there is nothing to rate.")


def _checked_input(caller: Caller, body: Start, program: Program, user: str) -> Values:
    """Returns the state that a run begins with. Raises Refusal or InputError if the caller cannot start it so."""
    if isinstance(body.input, dict):
        caller.require_operator(key for key in body.input if key not in ("input", *program.spec.inputs))
    caller.require_operator(name for name in ("tool_context", "world") if getattr(body, name))
    check_options(Options(user=user, thread=body.thread, world=body.world, tags=body.tags))
    values = inputs.accepted(program, body.input)
    from_thread: Values = {}
    if body.thread is not None:
        from_thread = {name: None for name, key in program.keys.items() if key.scope == "thread"}
    inputs.require_inputs(program, values | from_thread)
    return values


def _may_replace(earlier: Job, job: Job) -> bool:
    """Tells whether the earlier job was refused, and its owner is asking again."""
    was_refused = earlier.outcome is not None and earlier.outcome["code"] != "cancelled"
    return was_refused and earlier.owner == job.owner


def _work_asked_by(job: Job) -> list[Any]:
    return [job.owner, job.graph, *(job.request.get(key) for key in ("thread", "world", "input", "earlier"))]


def _view_before_start(job: Job) -> RunView:
    thread = job.request.get("thread")
    tags = job.request.get("tags") or {}
    view = partial(RunView, run_id=job.id, graph=job.graph, user=job.owner, thread=thread, tags=tags)
    if not job.outcome:
        return view(status="queued", reason=None)
    if job.outcome["code"] == "cancelled":
        return view(status="cancelled", reason=job.outcome["refusal"])
    return view(status="failed", reason=job.outcome["refusal"])
