"""The `--follow` part of `cogloom eval`."""

import sys
from contextlib import redirect_stdout, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

from cogloom.cli.output import print_json, say, stop_on_signals
from cogloom.cli.progress import announce_embedded
from cogloom.evals.following import Followed, follow_runs
from cogloom.evals.request import Listeners, Request
from cogloom.evals.suites.suite import read_suite
from cogloom.util.concurrency import run_blocking
from cogloom.util.values import counted


def follow_until_stopped(file: Path, judge_model: str | None, request: Request, as_json: bool) -> int:
    """Scores live runs until Ctrl-C or SIGTERM, which is its usual end, and then says what it has done."""
    stop_on_signals()
    followed = Followed()
    listeners = Listeners(announce=announce_embedded, tell=partial(say, err=True))
    with redirect_stdout(sys.stderr), suppress(KeyboardInterrupt):  # What an evaluator prints is not the result.
        suite = read_suite(file, {"judge": judge_model}, is_for_runs=True)
        run_blocking(follow_runs(suite, request, listeners, followed))
    if as_json:
        print_json(asdict(followed))
    else:
        calls = counted(followed.model_calls, "model call")
        say(f"Scored {counted(followed.runs, 'run')} with {calls}, and {followed.failed:,} failed.")
    return 0
