"""`Subject` is the graph that a trial plays a case on. It can start a run, resume one and fork one."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cogloom.core.approvals import ResumeInput
from cogloom.core.events import VisitStarted
from cogloom.core.run import Run
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.resume import resume
from cogloom.engine.run import run_until_stop
from cogloom.evals.suites.scenarios import Scenario, Turn
from cogloom.spec.program import Program
from cogloom.stores.connect import open_database
from cogloom.stores.record import Record
from cogloom.util.errors import CogloomError


@dataclass(frozen=True)
class Fork:
    """The visit of an earlier try at which a trial begins. Up to there, the trial has that try's runs."""

    runs: Sequence[Run]  # Of the earlier try.
    turn: int  # Which of those runs is forked, from 0.
    visit: VisitStarted
    route: str | None  # The route that the visit must take. Without one, the visit is done again.
    prepare: Callable[[Frame], Awaitable[None]]  # Is given the forked run before that goes on.


@dataclass
class CaseRuns:
    """The runs of a case that is being played, one for each of the user's messages."""

    folder: Path  # For the case's memory. The case's runs and threads are named after it.
    options: Options  # Of the latest run.
    runs: list[Run]
    forked: Frame | None = None  # The latest run, if that is a fork.

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def next_run_id(self) -> str:
        return f"{self.name}-{len(self.runs) + 1}"

    @cached_property
    def record(self) -> Record:
        """Where the case's runs are written: the eval's batch if it has one, and else the database itself."""
        return self.options.case.batch or Record(open_database())

    async def run_to_its_end(self, frame: Frame) -> None:
        """Carries a run on until it ends or waits, and adds it to the case's runs."""
        try:
            await run_until_stop(frame)
        finally:  # A run that is cut off still shows where it got to, and what it spent.
            self.runs.append(Run.of(frame.session.events))


class Subject(ABC):
    """A graph as a trial sees it. `start`, `resume` and `fork` each return when their run ends or waits."""

    program: Program
    can_fork = True  # If not, a fork plays the case again from its start, with hooks that repeat its earlier calls.
    takes_decisions_together = False  # Whether one of a script's decisions is for all that waits.

    @abstractmethod
    async def prepare(self, options: Options) -> None:
        """Loads the graph's models, which is no part of a case's time."""

    @abstractmethod
    def playing(self, case: CaseRuns, scenario: Scenario) -> AbstractContextManager[None]:
        """Sets up what the case keeps from turn to turn. Its runs are made inside."""

    @abstractmethod
    def has_recorded_next_run(self, case: CaseRuns) -> bool:
        """Tells whether the record has the case's next run already, from before the case was cut short."""

    @abstractmethod
    async def start(self, case: CaseRuns, turn: Turn, *, is_recorded: bool) -> None:
        """Starts a run with the user's message. With `is_recorded`, reads that run from the record instead."""

    async def resume(self, case: CaseRuns, decision: ResumeInput) -> None:
        """Resumes the case's latest run with the user's decision on what it waits for."""
        options = replace(case.options, user=None)  # A resumed run has its user from the record.
        frame = await resume(case.runs[-1].run_id, self.program, decision, {}, options)
        assert isinstance(frame, Frame)
        case.runs.pop()  # The run is added again as it is when it next stops.
        await case.run_to_its_end(frame)

    async def start_again(self, case: CaseRuns, turn: Turn, earlier: Run) -> None:
        """Starts a run as an earlier try's run began, for a subject that cannot fork."""
        await self.start(case, turn, is_recorded=False)

    async def fork(self, case: CaseRuns, fork: Fork) -> None:
        """Makes the case's next run as a fork of an earlier try's."""
        raise NotImplementedError

    @abstractmethod
    def error_of(self, run: Run) -> CogloomError:
        """Returns the error that a failed run ends its case with."""

    @abstractmethod
    def observe(self, runs: Sequence[Run]) -> dict[str, Any]:
        """Returns the fields of a Case that say what the runs did."""
