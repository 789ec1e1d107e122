import json
import secrets
import shlex
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from cogloom.cli.arguments import running_options, tag_option
from cogloom.cli.output import INTERRUPTED, common_options, print_warnings, say

_GOODBYES = ("/exit", "/quit", "/bye")


@click.command("chat")
@click.argument("graph", type=click.Path(path_type=Path, readable=False))
@click.option("--user", help="Who is talking. Each user has their own memory.")
@click.option("--thread", help="Continue this conversation. By default a new one begins.")
@click.option("--world", help="A place that several users share, with its threads and its memory.")
@click.option("-v", "--verbose", is_flag=True, help="Show each visit, and what was recalled.")
@tag_option("Keep this with each run, to find and compare runs by. Repeatable.")
@running_options
@common_options
def command(graph: Path, verbose: bool, as_json: bool, **given: Any) -> int:
    """Talk to a graph or a character file, a line at a time. /exit or Ctrl-D ends it."""
    from cogloom.spec.loader import load_file

    with redirect_stdout(sys.stderr):
        program = load_file(graph)
    print_warnings(program.warnings)

    from cogloom.api.catch_up import catch_up
    from cogloom.cli.live_run import Watcher
    from cogloom.cli.results import exit_code, print_result, summary
    from cogloom.engine.options import Options, check_options
    from cogloom.engine.run import start_run

    options = Options(**given)
    check_options(options)
    options = replace(options, thread=options.thread or f"chat-{secrets.token_hex(3)}")
    name = (program.character or program).name
    say(f"Talking to {name}. To come back, add --thread {shlex.quote(str(options.thread))}.", err=True)
    code = 0
    has_spoken = False
    with Watcher(options, streams=not as_json, is_brief=not verbose) as watcher:
        for text in _read_messages():
            run = watcher.carry(partial(start_run, program, text))
            has_spoken = True
            if as_json:
                print(json.dumps(run.model_dump(mode="json"), ensure_ascii=False), flush=True)
            else:
                print_result(run, is_answer_shown=watcher.has_shown(run))
            if verbose or run.status != "completed":
                say(summary(run), err=True)
            code = exit_code(run) or code
            if run.status == "interrupted" and not sys.stdin.isatty():
                return INTERRUPTED
        if has_spoken or given["thread"]:
            watcher.wait_for(partial(catch_up, program))
    return 0 if sys.stdin.isatty() else code


def _read_messages() -> Iterator[str]:
    """Yields each message that is typed or piped in, until the chat ends."""
    is_live = sys.stdin.isatty() and sys.stdout.isatty()
    if is_live:
        with suppress(ImportError):
            import readline  # noqa: F401  Importing it gives `input` its history and its editing keys.
    while True:
        try:
            line = _read_line(is_live)
        except (EOFError, KeyboardInterrupt) as ending:
            if not sys.stdin.isatty() and isinstance(ending, KeyboardInterrupt):
                raise
            say(err=True)
            return
        if not line and not is_live:
            return
        text = line.strip()
        if text.lower() in _GOODBYES:
            return
        if text.lower() in ("/help", "/?"):
            say("Each line is a message. /exit or Ctrl-D ends the chat. `cogloom memory list` shows facts.", err=True)
        elif text:
            yield text


def _read_line(is_live: bool) -> str:
    if is_live:
        return input("\n> ")
    if sys.stdin.isatty():
        print("> ", end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline().decode("utf-8-sig", errors="replace")
