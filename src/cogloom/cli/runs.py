from __future__ import annotations

import time
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from cogloom.cli.output import common_options, print_json, say
from cogloom.core.errors import InputError

if TYPE_CHECKING:
    from cogloom.core.events import ModelCalled
    from cogloom.stores.record import Record


@click.group("runs")
def command() -> None:
    """Look at past runs."""


def _record() -> Record | None:
    """None if nothing was ever recorded here. Looking should not leave a data folder behind."""
    from cogloom.stores.database import FILE_NAME, home, open_database
    from cogloom.stores.record import Record

    return Record(open_database()) if (home() / FILE_NAME).exists() else None


@command.command("list")
@click.option("--user", help="Only this user's.")
@click.option("--limit", default=50, type=click.IntRange(1, 10**9), help="How many at most.", show_default=True)
@common_options
def list_runs(user: str | None, limit: int, as_json: bool) -> None:
    """List runs, newest first."""
    record = _record()
    runs = record.newest(limit, user) if record else []
    if as_json:
        print_json({"runs": [asdict(run) for run in runs]})
    elif not runs:
        say("No runs yet. Start one with `cogloom run GRAPH INPUT`.", err=True)
    else:
        rows = [("RUN", "STARTED", "GRAPH", "USER", "STATUS", "INPUT")]
        rows += [
            (
                r.run_id,
                time.strftime("%Y-%m-%d %H:%M", time.localtime(r.started)),
                r.graph,
                r.user,
                r.status,
                r.input[:60],
            )
            for r in runs
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


@command.command("show")
@click.argument("name", metavar="RUN")
@click.option("--prompts", is_flag=True, help="Also show each prompt and reply, exactly.")
@common_options
def show(name: str, prompts: bool, as_json: bool) -> None:
    """Show a run. RUN is its id, the start of its id, or "last"."""
    from cogloom.cli.progress import Narrator
    from cogloom.cli.results import print_result, summary
    from cogloom.core.events import ModelCalled, RunStarted
    from cogloom.core.run import Run
    from cogloom.core.values import as_text
    from cogloom.stores.database import home

    if not (record := _record()):
        raise InputError(
            f'There is no run "{name}": nothing is recorded in {home()}. COGLOOM_HOME names the data folder.'
        )
    run = Run.of(record.events(record.find(name)))
    if as_json:
        print_json({**run.model_dump(mode="json"), "events": [event.model_dump(mode="json") for event in run.events]})
        return
    narrator = Narrator(err=False, is_live=False)
    for event in run.events:
        narrator(event)
        if isinstance(event, RunStarted):
            say(
                "\n".join(
                    [
                        f"graph: {event.graph}",
                        *(f"{key}: {as_text(value)}" for key, value in event.values.items()),
                        "",
                    ]
                )
            )
        elif prompts and isinstance(event, ModelCalled):
            say(_transcript(event))
    say()
    print_result(run)
    say(summary(run))


def _transcript(call: ModelCalled) -> str:
    from cogloom.core.values import as_text

    lines = [f"----- {call.model}, {call.seconds:.1f} s"]
    replies = [{"role": "reply", "content": call.reply.text, **call.reply.model_dump()}] if call.reply else []
    for message in [*call.request["messages"], *replies]:
        parts = [as_text(message[key]) for key in ("content", "tool_calls") if message.get(key)]
        lines.append(f"[{message['role']}] {' '.join(parts)}")
    return "\n".join([*lines, *([f"[error] {call.error}"] if call.error else []), "-----"])
