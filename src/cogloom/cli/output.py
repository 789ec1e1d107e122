"""What all commands share: results on stdout, everything else on stderr, and the exit codes."""

import io
import json
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO, TypeVar

import click

from cogloom.util.errors import CogloomError, GraphError, InputError

FAILED = 1
BAD_INPUT = 2
NEEDS_A_PERSON = 3
AT_A_LIMIT = 4
INTERRUPTED = 130
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
F = TypeVar("F", bound=Callable[..., Any])


def common_options(command: F) -> F:
    command = click.option("--debug", is_flag=True, help="Show tracebacks.", expose_value=False)(command)
    return click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")(command)


output_option = click.option("-o", "--output", metavar="FILENAME", default="-", help="A file.")


def open_output(output: str) -> AbstractContextManager[TextIO]:
    from cogloom.util.files import replacing

    return nullcontext(sys.stdout) if output == "-" else replacing(Path(output))


def is_debugging() -> bool:
    return "--debug" in sys.argv


def prepare_streams() -> None:
    """Sets stdout and stderr up so that text never fails to print, and what is piped on is UTF-8 under any locale."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def stop_on_signals() -> None:
    """Makes SIGTERM and SIGHUP do the same as Ctrl-C."""
    for name in signal.Signals.__members__.keys() & {"SIGTERM", "SIGHUP"}:
        if signal.getsignal(signal.Signals[name]) is signal.SIG_DFL:  # Under nohup it is ignored, and stays so.
            signal.signal(signal.Signals[name], signal.default_int_handler)


def plain(text: str) -> str:
    """Replaces control characters, since text from a model or a file must not steer the terminal."""
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def say(text: str = "", *, err: bool = False) -> None:
    print(plain(text), file=sys.stderr if err else sys.stdout, flush=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def print_warnings(problems: Sequence[object]) -> None:
    for problem in problems:
        say(f"warning: {problem}", err=True)


def print_json(data: Any) -> None:
    json.dump(data, sys.stdout, indent=2, ensure_ascii=False, default=lambda model: model.model_dump(mode="json"))
    print(flush=True)


def print_json_or_text(data: Any, text: str, as_json: bool) -> None:
    if as_json:
        print_json(data)
    else:
        say(text)


def print_error(error: CogloomError, as_json: bool) -> None:
    details = {}
    if isinstance(error, GraphError):
        say(str(error), err=True)
        code = "bad-graph"
        details["problems"] = [asdict(problem) for problem in error.problems]
    else:
        say(f"error: {error}", err=True)
        code = error.code if isinstance(error, InputError) else "failed"
    if as_json:
        print_json({"error": {"code": code, "message": str(error)}, **details})
