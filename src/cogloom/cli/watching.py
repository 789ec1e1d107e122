"""Carries a run through at the command line: live progress, questions at a terminal, and the result."""

from __future__ import annotations

import signal
import sys
import traceback
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any, TextIO

from cogloom.cli.output import is_debugging, plain, print_json, say
from cogloom.cli.progress import Narrator, announce_embedded
from cogloom.cli.questions import ask_in_place
from cogloom.cli.results import exit_code, print_result, summary
from cogloom.core.concurrency import blocking
from cogloom.core.errors import InputError
from cogloom.core.events import Event, RunFinished, TextArrived, VisitFinished
from cogloom.core.run import Run
from cogloom.graphs.frame import Frame
from cogloom.graphs.program import Program
from cogloom.graphs.resuming import resume
from cogloom.graphs.running import carry_on
from cogloom.graphs.session import Options
from cogloom.graphs.toolbox import Toolbox

Opening = Callable[[Options], Coroutine[Any, Any, Frame | Run]]


class _Screen:
    """Progress goes to stderr, and an answer that is being written to stdout."""

    def __init__(self, stdout: TextIO) -> None:
        self.narrator, self._stdout = Narrator(err=True, is_live=True), stdout
        self._pieces: list[str] = []
        self.last_streamed = ""

    def __call__(self, event: Event) -> None:
        if self._pieces and (isinstance(event, VisitFinished | RunFinished) or getattr(event, "restart", False)):
            self.last_streamed, self._pieces = "".join(self._pieces).strip(), []
            print(file=self._stdout, flush=True)
        self.narrator(event)
        if isinstance(event, TextArrived):
            self._pieces.append(event.text)
            print(plain(event.text), end="", file=self._stdout, flush=True)


def watch(opening: Opening, options: Options, as_json: bool, *, deciding_as: str | None = None) -> int:
    screen = _Screen(sys.stdout)
    options = replace(options, listener=screen, streams=sys.stdout.isatty() and not as_json)
    has_a_person = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() and not options.unattended
    for name in signal.Signals.__members__.keys() & {"SIGTERM", "SIGHUP"}:
        if signal.getsignal(signal.Signals[name]) is signal.SIG_DFL:  # Under nohup it is ignored, and stays so.
            signal.signal(signal.Signals[name], signal.default_int_handler)
    toolbox = Toolbox()  # Stays open while the person decides, so that MCP servers keep their state.
    options = replace(options, toolbox=toolbox, announce=announce_embedded)
    with redirect_stdout(sys.stderr):  # What a tool prints is not the result.
        try:
            run, program = _stretch(opening, options, screen)
            while run.status == "waiting" and has_a_person and (said := ask_in_place(run.pending)):
                try:
                    opening = partial(resume, run.run_id, program, said, {})
                    run, program = _stretch(opening, replace(options, user=deciding_as), screen)
                except InputError as error:
                    say(f"error: {error}", err=True)
        finally:
            blocking(toolbox.close())
    if as_json:
        print_json(run.model_dump(mode="json"))
    else:
        print_result(run, is_answer_shown=screen.last_streamed == run.answer)
    say(summary(run), err=True)
    return exit_code(run)


def _stretch(opening: Opening, options: Options, screen: _Screen) -> tuple[Run, Program | None]:
    """Runs until the run ends or stops."""
    frame = blocking(opening(options))
    if isinstance(frame, Run):
        return frame, None
    session = frame.session
    try:
        run = blocking(carry_on(frame))
    except KeyboardInterrupt:
        if not isinstance(session.events[-1], RunFinished):
            raise
        run = Run.of(session.events)
    finally:
        screen.narrator.stop()
    if session.error and run.status == "failed" and is_debugging():
        say(session.secrets.scrub("".join(traceback.format_exception(session.error))), err=True)
    return run, session.program
