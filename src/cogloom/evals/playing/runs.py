"""Carries a case's runs on, and keeps each however it ends."""

from dataclasses import replace

from cogloom.core.approvals import ResumeInput
from cogloom.core.run import Run
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.resume import resume
from cogloom.engine.run import carry_on
from cogloom.spec.program import Program
from cogloom.util.errors import CogloomError

UNDECIDED = "A person has to decide, so nothing was repeated."


async def take_up(program: Program, said: ResumeInput, options: Options, runs: list[Run]) -> None:
    opened = await resume(runs[-1].run_id, program, said, {}, replace(options, user=None))
    assert isinstance(opened, Frame)
    runs.pop()
    await carry(opened, runs)


async def carry(frame: Frame, runs: list[Run]) -> None:
    try:
        await carry_on(frame)
    finally:  # A run that is cut off still shows where it got to, and what it spent.
        runs.append(Run.of(frame.session.events))


def require_no_doubt(run: Run) -> None:
    for doubt in (each for each in run.pending if each.kind == "unknown_outcome"):
        raise CogloomError(f"{UNDECIDED} {doubt.question} See `cogloom resume {run.run_id}`.")
