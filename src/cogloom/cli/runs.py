from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.output import FAILED, common_options, counted, opened, output_option, print_json, print_table, say
from cogloom.util.ages import instant_of
from cogloom.util.errors import StoreError

if TYPE_CHECKING:
    from cogloom.core.events import ModelCalled
    from cogloom.core.run import Run
    from cogloom.stores.record import Record


@click.group("runs")
def command() -> None:
    """Look at past runs."""


def _record() -> Record | None:
    """None if nothing was ever recorded here."""
    from cogloom.stores.connect import has_database, open_database
    from cogloom.stores.record import Record

    return Record(open_database()) if has_database() else None


def _whole(run: Run) -> dict[str, Any]:
    return {**run.model_dump(mode="json"), "events": [event.model_dump(mode="json") for event in run.events]}


@command.command("list")
@click.option("--user", help="Only this user's.")
@click.option(
    "--status",
    type=click.Choice(["running", "waiting", "completed", "escalated", "limit", "failed", "interrupted", "cancelled"]),
)
@click.option("--limit", default=50, type=click.IntRange(1, 10**9), help="How many at most.", show_default=True)
@common_options
def list_runs(user: str | None, status: str | None, limit: int, as_json: bool) -> None:
    """List runs, newest first. An eval's report names its own."""
    from cogloom.stores.record import Wanted

    record = _record()
    runs = record.newest(limit, Wanted(user, status)) if record else []
    if as_json:
        print_json({"runs": [asdict(run) for run in runs]})
    elif not runs:
        say("No runs found. Start one with `cogloom run GRAPH INPUT`.", err=True)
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
        print_table(rows)


@command.command("show")
@click.argument("name", metavar="RUN")
@click.option("--prompts", is_flag=True, help="Also show each prompt and reply, exactly.")
@common_options
def show(name: str, prompts: bool, as_json: bool) -> None:
    """Show a run. RUN is its id, the start of its id, or "last"."""
    from cogloom.api.graph import load_run
    from cogloom.cli.progress import Narrator
    from cogloom.cli.results import print_result, summary
    from cogloom.core.events import ModelCalled, RunStarted
    from cogloom.util.values import as_text

    run = load_run(name)
    if as_json:
        print_json({**run.model_dump(mode="json"), "events": run.events})  # Each is turned into JSON as it is printed.
        return
    narrator = Narrator(err=False, is_live=False)
    for event in run.events:
        narrator(event, has_more=prompts and isinstance(event, ModelCalled))
        if isinstance(event, RunStarted):
            given = "".join(f"{key}: {as_text(value)}\n" for key, value in event.values.items())
            say(f"graph: {event.graph}\n{given}")
        elif prompts and isinstance(event, ModelCalled):
            say(_transcript(event))
    say()
    print_result(run)
    say(summary(run))


@command.command("export")
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--user", help="Only this user's.")
@output_option
@common_options
def export(names: tuple[str, ...], user: str | None, output: str, as_json: bool) -> int:
    """Write runs whole, oldest first, one JSON object a line. With --json, as one object."""
    from cogloom.api.graph import load_run
    from cogloom.stores.record import Wanted

    record = _record()
    wanted = Wanted(user, of_evals=True)
    everything = [run.run_id for run in reversed(record.newest(None, wanted))] if record and not names else []
    damaged = []

    def runs() -> Iterator[dict[str, Any]]:
        for name in names or everything:
            try:
                yield _whole(load_run(name))
            except StoreError as error:  # Exporting is how the others are rescued.
                damaged.append(name)
                say(f"error: {error}", err=True)

    with opened(output) as file:
        for item in [{"runs": list(runs())}] if as_json else runs():
            print(json.dumps(item), file=file)
    return FAILED if damaged else 0


@command.command("prune")
@click.option("--older-than", metavar="AGE", help="Such as 12h or 90d. By default 30d, or 0 with --keep.")
@click.option("--keep", type=click.IntRange(0), help="Keep this many of the newest, however old.")
@click.option("--user", help="Only this user's.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@common_options
def prune(older_than: str | None, keep: int | None, user: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove old runs. Those that wait or are running stay, and so do threads' conversations."""
    from cogloom.stores import retention

    before = instant_of(older_than or ("30d" if keep is None else "0"), "--older-than")
    record = _record()
    pruned = retention.prune(record.database, before, keep or 0, user, dry_run) if record else retention.Pruned()
    if as_json:
        print_json({"removed": pruned.runs, "removed_evals": pruned.evals, "dry_run": dry_run})
    else:
        evals = f" and {counted(len(pruned.evals), 'eval')}" if pruned.evals else ""
        say(f"{'Would remove' if dry_run else 'Removed'} {counted(len(pruned.runs), 'run')}{evals}.")


def _transcript(call: ModelCalled) -> str:
    from cogloom.util.values import as_text

    lines = [f"----- {call.model}, {call.seconds:.1f} s"]
    replies = [{"role": "reply", "content": call.reply.text, **call.reply.model_dump()}] if call.reply else []
    for message in [*call.request["messages"], *replies]:
        parts = [as_text(message[key]) for key in ("content", "tool_calls") if message.get(key)]
        lines.append(f"[{message['role']}] {' '.join(parts)}")
    return "\n".join([*lines, *([f"[error] {call.error}"] if call.error else []), "-----"])


@command.command("scenario")
@click.argument("name", metavar="RUN")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="A suite, or a .jsonl or .yaml file of scenarios, to add it to.",
)
@common_options
def scenario(name: str, output: Path | None, as_json: bool) -> None:
    """Turn a run into a scenario that expects the same answer, path and tool calls."""
    from cogloom.evals.suites.from_run import add_scenario, scenario_of
    from cogloom.stores.connect import existing_database
    from cogloom.stores.record import Record

    record = Record(existing_database(name))
    made = scenario_of(record, record.find(name))
    if output:
        add_scenario(made, output)
        say(f"Added {made['id']} to {output}. Check its ground_truth, which is just what the run answered.", err=True)
    if as_json or not output:
        say(json.dumps(made, ensure_ascii=False))
