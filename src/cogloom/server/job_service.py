"""Accepts work and says how it stands. Nothing here knows of HTTP but the statuses of its refusals."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, delete, select

from cogloom.core.approvals import ResumeInput, decisions_in
from cogloom.core.events import ENDED, ChatTurn, RunStarted
from cogloom.core.items import DEFAULT_USER
from cogloom.core.replay import ReplayIndex
from cogloom.engine import inputs
from cogloom.engine.options import Options, check_options
from cogloom.engine.resume import raised_limits
from cogloom.engine.run import new_run_id
from cogloom.server.auth import Caller
from cogloom.server.executor import cancel_in_record, end_as_cancelled
from cogloom.server.redaction import WITHHELD, Withholder, without_drafts
from cogloom.server.schemas import Refusal, Resume, RunView, Start
from cogloom.spec.program import Program
from cogloom.stores import jobs, tables
from cogloom.stores.agents import Standing, StoredAgent
from cogloom.stores.database import Database
from cogloom.stores.jobs import Job, Jobs
from cogloom.stores.record import Record, Wanted
from cogloom.util.errors import InputError, suggest
from cogloom.util.secrets import without_secrets
from cogloom.util.values import to_json

_USERS_SHARE = 4  # So that one user cannot keep the others out.


class JobService:
    """Its methods block."""

    def __init__(self, database: Database, programs: Mapping[str, Program], most_runs: int, is_local: bool) -> None:
        self.programs, self.most_runs, self._is_local = programs, most_runs, is_local
        self.record, self.jobs = Record(database), Jobs(database)

    def program(self, name: str | None) -> Program:
        if name is None and len(self.programs) > 1:
            raise InputError(f"Name the `graph`: {', '.join(self.programs)}.")
        if name is not None and name not in self.programs:
            raise Refusal(404, "no-graph", f'No graph "{name}" is served here. {suggest(name, self.programs)}')
        return self.programs[name] if name else next(iter(self.programs.values()))

    def standing_of(self, program: Program) -> Standing | None:
        return (
            StoredAgent(self.record.database, (program.character or program).name).read() if program.is_agent else None
        )

    def start(
        self, caller: Caller, asked: Start, earlier: Sequence[Any] = (), chat: ChatTurn | None = None
    ) -> tuple[str, Job | None]:
        """The run's id, and its job unless the run was there already."""
        program, user = self.program(asked.graph), caller.acting_for(asked.user) or DEFAULT_USER
        keys = asked.input if isinstance(asked.input, dict) else ()
        caller.require_operator(key for key in keys if key not in ("input", *program.spec.inputs))
        caller.require_operator(name for name in ("tool_context", "world") if getattr(asked, name))
        check_options(Options(user=user, thread=asked.thread, world=asked.world))
        values = inputs.accepted(program, asked.input)
        inputs.require_inputs(
            program,
            values
            | ({} if asked.thread is None else {k: None for k, key in program.keys.items() if key.scope == "thread"}),
        )
        if (standing := self.standing_of(program)) and not standing.enabled:
            raise Refusal(409, "agent-unavailable", f'The agent "{standing.name}" is disabled.')
        request = asked.model_dump(include={"thread", "world", "unattended"})
        request |= {"input": values, "earlier": list(earlier)}  # As it is read back, to tell a repeat by.
        request |= {"chat": chat and chat.model_dump(), "has_own_memory": caller.acting_for(asked.user) is None}
        job = Job(
            asked.run_id or new_run_id(), user, program.name, "start", request | self._context(asked.tool_context)
        )
        if self._add(job, caller):
            return job.id, job
        if not self._is_repeat(job):
            raise Refusal(409, "run-id-taken", f'The run id "{job.id}" was used for something else. Choose another.')
        return job.id, None

    def _context(self, given: Mapping[str, Any] | None) -> dict[str, Any]:
        if (stored := without_secrets(given)) != given and not self._is_local:
            raise InputError(
                "A secret in `tool_context` is not stored, so no worker would get it. Put it in their environment."
            )
        return {"tool_context": to_json(stored)}

    def _add(self, job: Job, caller: Caller) -> bool:
        def add(connection: Connection, _: bool) -> bool:
            earlier = jobs.find(connection, job.id)
            exists = job.kind == "start" and connection.scalar(select(tables.runs.c.run_id).filter_by(run_id=job.id))
            stands = earlier and (earlier.outcome is None or earlier.outcome["code"] == "cancelled")
            if exists or stands or (earlier and earlier.owner != job.owner):
                return bool(earlier and earlier.ticket == job.ticket)
            if jobs.count_open(connection, self.programs) >= self.most_runs:
                raise Refusal(429, "overloaded", f"{self.most_runs:,} runs are under way already. Try again soon.")
            share = max(self.most_runs // _USERS_SHARE, 1)
            if caller.user and jobs.count_open(connection, self.programs, caller.user) >= share:
                raise Refusal(429, "overloaded", f"This user has {share:,} runs under way already. Try again soon.")
            connection.execute(delete(tables.jobs).filter_by(id=job.id))  # One that was refused can be asked again.
            jobs.add(connection, replace(job, created=time.time()))
            return True

        return self.jobs.database.write(add, turn="jobs")

    def _is_repeat(self, job: Job) -> bool:
        if (earlier := self.jobs.get(job.id)) and earlier.kind == "start":
            same = [
                (each.owner, each.graph, *map(each.request.get, ("thread", "world", "input", "earlier")))
                for each in (earlier, job)
            ]
            return same[0] == same[1]
        start = self.record.events(job.id)[0]
        assert isinstance(start, RunStarted)
        is_alike = all(start.values.get(key) == value for key, value in job.request["input"].items())
        place = job.owner, job.graph, job.request["thread"], job.request["world"]
        return is_alike and (start.user, start.graph, start.thread, start.world) == place

    def _find(self, caller: Caller, run_id: str) -> tuple[Job | None, bool]:
        """Its job, and whether it has begun. Another user's run is as one that is not there."""
        job, listed = self.jobs.get(run_id), self.record.listing(run_id)
        owner, graph = (listed.user, listed.graph) if listed else (job.owner, job.graph) if job else (None, None)
        if graph not in self.programs or caller.user not in (None, owner):
            raise Refusal(404, "no-run", f'There is no run "{run_id}" here.')
        return job, listed is not None

    def view(self, caller: Caller, run_id: str) -> RunView:
        view = self._view(caller, run_id)
        return (
            view.model_copy(update={"reason": WITHHELD})
            if caller.user and view.status in ("failed", "interrupted")
            else view
        )

    def _view(self, caller: Caller, run_id: str) -> RunView:
        job, has_begun = self._find(caller, run_id)
        refusal = job.outcome if job else None
        if job and not has_begun:
            status: Any = "queued" if not refusal else "cancelled" if refusal["code"] == "cancelled" else "failed"
            known = {"run_id": run_id, "graph": job.graph, "user": job.owner, "thread": job.request.get("thread")}
            return RunView(**known, status=status, reason=refusal and refusal["refusal"])
        data = (run := self.record.run(run_id)).model_dump()
        if caller.user:
            data = Withholder(run.events).applied_to(data)
            data = without_drafts(data, run.events, self.programs[run.graph])
        view = RunView.model_validate(data)
        if job and not refusal:
            return view.model_copy(update={"status": "running", "reason": None, "pending": []})
        return (
            view.model_copy(update={"reason": refusal["refusal"]}) if refusal and view.status == "interrupted" else view
        )

    def resume(self, caller: Caller, run_id: str, asked: Resume) -> Job | None:
        """None if all that was said had been said before."""
        job, has_begun = self._find(caller, run_id)
        caller.require_operator(name for name in ("tool_context", "limits") if getattr(asked, name))
        if not has_begun:
            raise Refusal(409, "not-begun", "The run has not begun, so there is nothing to resume.")
        run, said = (
            self.record.run(run_id),
            asked.model_dump(include={"answer", "give_up", "approve", "reject", "edit"}),
        )
        past, by = ReplayIndex(run.events), "user" if caller.user else "operator"
        decisions = decisions_in(ResumeInput(**said), run.pending or past.undecided, past.decided, past.asked, by)  # type: ignore[arg-type]
        if not decisions and any(said.values()):
            return None
        if run.status in (*ENDED, "running") or (job and job.outcome is None):
            raise Refusal(
                409,
                "bad-status",
                f"The run is {run.status if run.status in ENDED else 'running'}, and cannot be resumed.",
            )
        request = {
            "said": said,
            "limits": raised_limits(asked.limits),
            "after": len(run.events),
            "as_user": caller.user,
        }
        request |= {"unattended": asked.unattended} | self._context(asked.tool_context)
        if not self._add(job := Job(run_id, run.user, run.graph, "resume", request), caller):
            raise Refusal(409, "bad-status", "The run is being resumed by another request.")
        return job

    def cancel(self, caller: Caller, run_id: str) -> None:
        job, has_begun = self._find(caller, run_id)
        if job and job.outcome is None:
            self.jobs.change(job, is_cancelled=True)
            if (lease := self.jobs.lease(run_id)).try_to_take():  # It waits for a worker.
                try:
                    end_as_cancelled(self.record, job)
                finally:
                    lease.release()
        elif has_begun:
            cancel_in_record(self.record, run_id)

    def listed(self, caller: Caller, user: str | None, limit: int) -> list[dict[str, Any]]:
        found = self.record.newest(limit, Wanted(caller.acting_for(user), graphs=list(self.programs)))
        return [vars(each) for each in found]
