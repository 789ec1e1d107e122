from __future__ import annotations

import json
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli import runs_scenario, runs_stats
from cogloom.cli.output import FAILED, common_options, open_output, output_option, print_json, print_table, say
from cogloom.cli.run_filters import run_filter_options
from cogloom.util.ages import instant_of
from cogloom.util.errors import StoreError
from cogloom.util.values import counted

if TYPE_CHECKING:
    from cogloom.core.events import ModelCalled
    from cogloom.core.run import Run
    from cogloom.core.scores import Score
    from cogloom.stores.record import Record, RunFilter


@click.group("runs")
def command() -> None:
    """Look at past runs."""


def _open_record() -> Record | None:
    """Returns the record, or None if nothing was ever recorded here."""
    from cogloom.stores.connect import has_database, open_database
    from cogloom.stores.record import Record

    return Record(open_database()) if has_database() else None


def _with_events(run: Run) -> dict[str, Any]:
    return {**run.model_dump(mode="json"), "events": [event.model_dump(mode="json") for event in run.events]}


@command.command("list")
@run_filter_options
@click.option("--limit", default=50, type=click.IntRange(1, 10**9), help="How many at most.", show_default=True)
@common_options
def list_runs(wanted: RunFilter, limit: int, as_json: bool) -> None:
    """List runs, newest first. An eval's report names its own."""
    from cogloom.stores.record import RunFilter

    record = _open_record()
    runs = record.add_details(record.newest(limit, wanted)) if record else []
    if as_json:
        print_json({"runs": [run.as_json() for run in runs]})
    elif not runs and wanted != RunFilter():
        say("No runs found that match the filters.", err=True)
    elif not runs:
        say("No runs found. Start one with `cogloom run GRAPH INPUT`.", err=True)
    else:
        rows = [("RUN", "STARTED", "GRAPH", "USER", "THREAD", "STATUS", "INPUT")]
        for run in runs:
            started = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.started))
            rows.append((run.run_id, started, run.graph, run.user, run.thread or "-", run.status, run.input[:60]))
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
    narrator = Narrator(err=False, is_live=False, has_whole_reasons=True, shows_results=True)
    for event in run.events:
        narrator(event, has_more=prompts and isinstance(event, ModelCalled))
        if isinstance(event, RunStarted):
            given = "".join(f"{key}: {as_text(value)}\n" for key, value in event.values.items())
            say(f"{_describe_origin(run)}{given}")
        elif prompts and isinstance(event, ModelCalled):
            say(_transcript(event))
    say()
    print_result(run)
    say(summary(run))
    for score in run.scores.values():
        say(_describe_score(score))


def _describe_origin(run: Run) -> str:
    from cogloom.core.events import RunStarted

    lines = [f"graph: {run.graph}"]
    if run.graph_version:
        lines.append(f"version: {run.graph_version}")
    start = run.events[0]
    if isinstance(start, RunStarted) and start.thread is not None:
        lines.append(f"thread: {start.thread}")
    lines += [f"tag: {key}={value}" for key, value in run.tags.items()]
    return "".join(f"{line}\n" for line in lines)


def _describe_score(score: Score) -> str:
    figure = "not scored" if score.score is None else f"{score.score:g}"
    outcome = {True: ", passed", False: ", failed", None: ""}[score.passed]
    return f"{score.name}: {figure}{outcome}. {score.reason}".rstrip()


@command.command("export")
@click.argument("names", metavar="[RUN]...", nargs=-1)
@run_filter_options
@output_option
@common_options
def export(names: tuple[str, ...], wanted: RunFilter, output: str, as_json: bool) -> int:
    """Write runs whole, oldest first, one JSON object a line. With --json, as one object."""
    from cogloom.api.graph import load_run

    record = _open_record()
    if record:
        names = _choose_runs(record, names, wanted)
    damaged = []

    def read_runs() -> Iterator[dict[str, Any]]:
        for name in names:
            try:
                yield _with_events(load_run(name))
            except StoreError as error:  # Exporting is how the others are rescued.
                damaged.append(name)
                say(f"error: {error}", err=True)

    with open_output(output) as file:
        if as_json:
            print(json.dumps({"runs": list(read_runs())}), file=file)
        else:
            for run in read_runs():
                print(json.dumps(run), file=file)
    return FAILED if damaged else 0


def _choose_runs(record: Record, names: tuple[str, ...], wanted: RunFilter) -> tuple[str, ...]:
    """Returns those of the named runs that match the filter. If none is named, it is all that match, oldest first."""
    from cogloom.stores.record import RunFilter

    if names and wanted == RunFilter():
        return names
    matching = [run.run_id for run in reversed(record.newest(None, replace(wanted, of_evals=True)))]
    if not names:
        return tuple(matching)
    return tuple(run_id for run_id in map(record.find, names) if run_id in matching)


@command.command("feedback")
@click.argument("name", metavar="RUN")
@click.option("--score", type=float, required=True, help="From 0 to 1. Below 0.5, the run counts as failing.")
@click.option("--comment", default="", help="What was good or wrong.")
@common_options
def feedback(name: str, score: float, comment: str, as_json: bool) -> None:
    """Rate a run. This replaces its earlier feedback."""
    from cogloom.api.feedback import give_feedback
    from cogloom.stores.connect import existing_database
    from cogloom.stores.record import Record
    from cogloom.stores.scores import Scores

    database = existing_database(name)
    run_id = Record(database).find(name)
    give_feedback(run_id, score, comment)
    if as_json:
        scores = Scores(database).of_runs([run_id])[run_id]
        print_json({"run_id": run_id, "scores": {name: each.as_json() for name, each in scores.items()}})
    else:
        say(f"Gave {run_id} the score {score:g}.")


@command.command("prune")
@click.option("--older-than", metavar="AGE", help="Such as 12h or 90d. By default 30d, or 0 with --keep.")
@click.option("--keep", type=click.IntRange(0), help="Keep this many of the newest, however old.")
@click.option("--user", help="Only this user's.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@common_options
def prune(older_than: str | None, keep: int | None, user: str | None, dry_run: bool, as_json: bool) -> None:
    """Remove old runs. Those that wait or are running stay, and so do threads' conversations."""
    from cogloom.stores import retention

    default_age = "30d" if keep is None else "0"
    before = instant_of(older_than or default_age, "--older-than")
    record = _open_record()
    pruned = retention.Pruned()
    if record:
        pruned = retention.prune(record.database, before, keep or 0, user, dry_run)
    if as_json:
        print_json({"removed": pruned.runs, "removed_evals": pruned.evals, "dry_run": dry_run})
    else:
        evals = f" and {counted(len(pruned.evals), 'eval')}" if pruned.evals else ""
        verb = "Would remove" if dry_run else "Removed"
        say(f"{verb} {counted(len(pruned.runs), 'run')}{evals}.")


def _transcript(call: ModelCalled) -> str:
    from cogloom.util.values import as_text

    lines = [f"----- {call.model}, {call.seconds:.1f} s"]
    messages = list(call.request["messages"])
    if call.reply:
        messages.append({"role": "reply", "content": call.reply.text, **call.reply.model_dump()})
    for message in messages:
        parts = [as_text(message[key]) for key in ("content", "tool_calls") if message.get(key)]
        lines.append(f"[{message['role']}] {' '.join(parts)}")
    if call.error:
        lines.append(f"[error] {call.error}")
    lines.append("-----")
    return "\n".join(lines)


command.add_command(runs_scenario.command)
command.add_command(runs_stats.command)
