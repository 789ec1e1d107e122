"""Carries a run through at the command line: live progress, questions at a terminal, and the result."""

import sys
import traceback
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any, Self, TextIO, TypeVar

from cogloom.cli.output import is_debugging, plain, print_json, say, stop_on_signals
from cogloom.cli.progress import Narrator, announce_embedded
from cogloom.cli.questions import ask_in_place
from cogloom.cli.results import exit_code, print_result, summary
from cogloom.core.events import Event, RunFinished, TextArrived, VisitFinished
from cogloom.core.run import Run
from cogloom.engine.frame import Frame
from cogloom.engine.options import Options
from cogloom.engine.resources import RunResources
from cogloom.engine.resume import resume
from cogloom.engine.run import run_until_stop
from cogloom.spec.program import Program
from cogloom.util.concurrency import run_blocking
from cogloom.util.errors import InputError

T = TypeVar("T")
Opening = Callable[[Options], Coroutine[Any, Any, Frame | Run]]


class _Screen:
    """Shows a run's events: progress on stderr, and an answer that is being written on stdout."""

    def __init__(self, stdout: TextIO, is_brief: bool) -> None:
        self.narrator = Narrator(err=True, is_live=True, is_brief=is_brief)
        self._stdout = stdout
        self._pieces: list[str] = []
        self.last_streamed = ""

    def __call__(self, event: Event) -> None:
        if self._pieces and (isinstance(event, VisitFinished | RunFinished) or getattr(event, "restart", False)):
            self.last_streamed = "".join(self._pieces).strip()
            self._pieces = []
            print(file=self._stdout, flush=True)
        self.narrator(event)
        if isinstance(event, TextArrived):
            self._pieces.append(event.text)
            print(plain(event.text), end="", file=self._stdout, flush=True)


class Watcher:
    """Carries runs through on the screen: a single run, or each turn of a chat."""

    def __init__(self, options: Options, *, streams: bool, is_brief: bool = False) -> None:
        self._screen = _Screen(sys.stdout, is_brief)
        self._resources = RunResources()  # Stays open while the person decides, so that MCP servers keep their state.
        self._options = options.with_host(
            listener=self._screen, streams=streams, resources=self._resources, announce=announce_embedded
        )

    def __enter__(self) -> Self:
        stop_on_signals()
        return self

    def __exit__(self, *_: object) -> None:
        with redirect_stdout(sys.stderr):
            run_blocking(self._resources.close())

    def has_shown(self, run: Run) -> bool:
        return self._screen.last_streamed == run.answer

    def wait_for(self, work: Callable[[Options], Coroutine[Any, Any, T]], **changes: Any) -> T:
        with redirect_stdout(sys.stderr):  # What a tool prints is not the result.
            try:
                return run_blocking(work(replace(self._options, **changes)))
            finally:
                self._screen.narrator.stop()

    def carry(self, opening: Opening, deciding_as: str | None = None) -> Run:
        """Runs what `opening` starts or resumes. Whenever it waits, a person at the terminal is asked."""
        has_a_person = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        self._screen.last_streamed = ""
        run, program = self._run_until_stopped(opening)
        while run.status == "waiting" and has_a_person and not self._options.unattended:
            decision = ask_in_place(run.pending)
            if not decision:
                break
            try:
                run, program = self._run_until_stopped(
                    partial(resume, run.run_id, program, decision, {}), user=deciding_as
                )
            except InputError as error:
                say(f"error: {error}", err=True)
        return run

    def _run_until_stopped(self, opening: Opening, **changes: Any) -> tuple[Run, Program | None]:
        """Runs until the run ends or stops. Returns the run, and its program unless there was nothing to run."""
        frame = self.wait_for(opening, **changes)
        if isinstance(frame, Run):
            return frame, None
        session = frame.session
        try:
            run = self.wait_for(lambda _: run_until_stop(frame))
        except KeyboardInterrupt:
            if not isinstance(session.events[-1], RunFinished):
                raise
            run = Run.of(session.events)
        if session.error and run.status == "failed" and is_debugging():
            say(session.secrets.scrub("".join(traceback.format_exception(session.error))), err=True)
        return run, session.program


def watch(opening: Opening, options: Options, as_json: bool, *, deciding_as: str | None = None) -> int:
    with Watcher(options, streams=sys.stdout.isatty() and not as_json) as watcher:
        run = watcher.carry(opening, deciding_as)
    if as_json:
        print_json(run.model_dump(mode="json"))
    else:
        print_result(run, is_answer_shown=watcher.has_shown(run))
    say(summary(run), err=True)
    return exit_code(run)
