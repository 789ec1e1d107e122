"""`Trial` plays one case, for `eval`, `blame` and `tune` alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cogloom.core.approvals import ResumeInput
from cogloom.core.run import Run, starting_values
from cogloom.engine.options import Options
from cogloom.evals.playing.actions import rehearsal_of
from cogloom.evals.playing.program_subject import ProgramSubject, failed_on_bad_input
from cogloom.evals.playing.subject import CaseRuns, Fork, Subject
from cogloom.evals.playing.users import AS_RECORDED, PARTING, has_parted_in, user_for
from cogloom.evals.suites.scenarios import Scenario, Turn
from cogloom.hooks.recording import Recording
from cogloom.hooks.rehearsal import Rehearsal
from cogloom.spec.program import Program
from cogloom.util.concurrency import time_limit
from cogloom.util.errors import CogloomError, InputError, StoreError, describe
from cogloom.util.secrets import Secrets, secrets_in
from cogloom.util.values import to_json, well_formed

# Begins the error of a case that stopped at an action which may have been made already.
UNDECIDED = "A person has to decide, so nothing was repeated."


@dataclass(frozen=True)
class Outcome:
    """How a trial ended."""

    observed: dict[str, Any]  # The fields of a Case that say what was done, with secrets masked.
    error: str | None = None  # Set if there is nothing fair to score.
    is_set_up_wrongly: bool = False  # Whether the error is such as a wrong key, which other cases would meet too.
    # A worker does not send these two.
    runs: Sequence[Run] = ()
    failure: BaseException | None = None  # What was raised.

    def as_json(self) -> dict[str, Any]:
        """Returns what a worker stores as its job's outcome."""
        return self.observed | {"error": self.error, "is_set_up_wrongly": self.is_set_up_wrongly}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Outcome:
        observed = dict(data)
        error = observed.pop("error")
        is_set_up_wrongly = observed.pop("is_set_up_wrongly")
        return cls(observed, error, is_set_up_wrongly)


class Trial:
    """One try at a scenario: a user sends messages to a subject, and decides what the subject's runs wait for."""

    def __init__(
        self, subject: Program | Subject, scenario: Scenario, options: Options, folder: Path, user_model: Any = None
    ) -> None:
        """Sets up the subject and the user.

        `folder` is for the case's memory, and the case's runs are named after it. The caller discards it.
        """
        # A scenario that was made from a real run must not act for real. `blame` and `tune` bring their own guard.
        is_from_a_run = scenario.tool_results is not None
        if is_from_a_run and not options.hook(Rehearsal):
            options = replace(options, hooks=(rehearsal_of(scenario, options.live_tools), *options.hooks))
        self._subject = ProgramSubject(subject) if isinstance(subject, Program) else subject
        self._scenario = scenario
        self._options = options
        self._case = CaseRuns(folder, options, runs=[])
        decides_all = self._subject.takes_decisions_together
        self._user = user_for(scenario, options, user_model, folder.name, decides_all=decides_all)

    async def play(self, seconds: float, fork: Fork | None = None) -> Outcome:
        """Plays the case within a time limit, from its start or from a fork of an earlier try.

        The case's own failure is part of the outcome. It raises only if a store fails, or another process has a run.
        """
        try:
            if fork is None:  # The models were loaded for the try that is forked.
                await self._subject.prepare(self._options)
            async with time_limit(seconds):
                with self._subject.playing(self._case, self._scenario):
                    if fork and self._subject.can_fork:
                        await self._play_from_fork(fork)
                    elif fork:
                        await self._play_again(fork.runs[: fork.turn + 1])
                    await self._take_turns()
        except (Exception, SystemExit) as error:  # A tool that calls sys.exit() ends only its own case.
            is_held_by_another_process = getattr(error, "code", None) == "busy"
            if isinstance(error, StoreError) or is_held_by_another_process:
                raise
            return self._make_outcome(error)
        return self._make_outcome(None)

    async def _take_turns(self) -> None:
        """Starts a run for each message that the user has left to send.

        If the case was cut short before, the record has its first runs already. Those are taken up, and not made again.
        """
        while True:
            is_recorded = self._subject.has_recorded_next_run(self._case)
            turn = await self._user.next_message(self._case.runs, is_recorded=is_recorded)
            if turn is None:
                return
            if self._user.is_leaving:
                self._tag_next_run_as_parting()
            await self._subject.start(self._case, turn, is_recorded=is_recorded)
            if is_recorded:
                await self._take_up_recorded_run()
            if self._had_no_reply_to_a_goodbye():
                self._case.runs.pop()
                return
            await self._decide_until_run_ends()

    def _tag_next_run_as_parting(self) -> None:
        options = self._case.options
        self._case.options = replace(options, tags={**(options.tags or {}), **PARTING})

    def _had_no_reply_to_a_goodbye(self) -> bool:
        """Tells whether the latest run is for the user's parting words, and found a scripted model out of replies."""
        runs = self._case.runs
        return has_parted_in(runs) and failed_on_bad_input(runs[-1]) and not runs[-1].usage.tool_calls

    async def _take_up_recorded_run(self) -> None:
        """Brings the user's script up to date with a run from the record, and resumes the run if it was cut short."""
        run = self._case.runs[-1]
        self._user.skip_decisions(run.events)
        was_cut_short = run.status in ("running", "interrupted")
        if was_cut_short or failed_on_bad_input(run):  # A wrong key, say, may have been put right since.
            await self._subject.resume(self._case, ResumeInput())

    async def _play_from_fork(self, fork: Fork) -> None:
        """Takes over an earlier try's runs up to the fork, and plays the rest of the forked run.

        The user's script is first moved past the messages and decisions that those runs have had.
        """
        self._case.runs += fork.runs[: fork.turn]
        for turn, run in enumerate(fork.runs[: fork.turn + 1]):
            await self._user.next_message(fork.runs[:turn], is_recorded=True)
            if turn < fork.turn:
                self._user.skip_decisions(run.events)
            else:  # The forked run. What was decided after the fork's visit will be asked again.
                self._user.skip_decisions(run.events[: fork.visit.seq])
        await self._subject.fork(self._case, fork)
        await self._decide_until_run_ends()

    async def _play_again(self, earlier_runs: Sequence[Run]) -> None:
        """Sends the subject the messages that began an earlier try's runs."""
        for earlier in earlier_runs:
            turn = await self._user.next_message(self._case.runs, is_recorded=True)
            if turn is None or turn is AS_RECORDED:
                turn = Turn(input=starting_values(earlier.events)["input"])
            if has_parted_in([earlier]):
                self._tag_next_run_as_parting()
            await self._subject.start_again(self._case, turn, earlier)
            await self._decide_until_run_ends()

    async def _decide_until_run_ends(self) -> None:
        """Resumes the latest run with the user's decisions, until it ends or the user leaves it waiting.

        Raises CogloomError if the run failed, or if it waits to repeat an action, which only a real person may allow.
        """
        runs = self._case.runs
        while runs[-1].status == "waiting":
            decision = await self._user.next_decision(runs)
            if not decision:
                break
            await self._subject.resume(self._case, decision)

        run = runs[-1]
        if run.status == "failed":
            raise self._subject.error_of(run)
        for pending in run.pending:
            if pending.kind == "unknown_outcome":
                raise CogloomError(f"{UNDECIDED} {pending.question} See `cogloom resume {run.run_id}`.")

    def _make_outcome(self, failure: BaseException | None) -> Outcome:
        """Returns what the case's runs did and why it failed, if it did. Secrets of the tool context are masked."""
        error = self._complaint_of_hooks()
        is_set_up_wrongly = False
        if error is None and failure is not None:
            error = well_formed(describe(failure))
            is_set_up_wrongly = isinstance(failure, InputError)
        runs = self._case.runs
        observed = to_json(self._observe_runs(), str) | self._user.observed
        secrets = Secrets(secrets_in(self._options.tool_context or {}))
        return Outcome(secrets.scrub(observed), secrets.scrub(error), is_set_up_wrongly, runs, failure)

    def _observe_runs(self) -> dict[str, Any]:
        """Returns what the case's runs did.

        A reply to the user's parting words is the output only if the graph called a tool for them. Otherwise it is a
        goodbye, and the reply that the user was content with is the one to score, with what supports it.
        """
        runs = self._case.runs
        observed = self._subject.observe(runs)
        if has_parted_in(runs):
            before = self._subject.observe(runs[:-1])
            if len(before["tool_calls"]) == len(observed["tool_calls"]):
                observed |= {key: before[key] for key in ("output", "sources", "evidence", "unresolved")}
        return observed

    def _complaint_of_hooks(self) -> str | None:
        """Returns why a hook stopped the case: a rehearsal blocked an action, or a replay lacked a call. Else None.

        Such a reason is the cause of any failure that followed, so it is reported in that failure's place.
        """
        rehearsal = self._options.hook(Rehearsal)
        if rehearsal and rehearsal.complaint:
            return f"{rehearsal.complaint}."
        recording = self._options.hook(Recording)
        if recording and recording.misses:
            return recording.misses[0]
        return None
