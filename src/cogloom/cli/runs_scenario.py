from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cogloom.cli.arguments import app_option
from cogloom.cli.output import common_options, print_json, say
from cogloom.cli.run_filters import run_filter_options
from cogloom.util.errors import InputError
from cogloom.util.values import counted

if TYPE_CHECKING:
    from cogloom.evals.regressions import Addition
    from cogloom.stores.record import Record, RunFilter


@click.command("scenario")
@click.argument("names", metavar="[RUN]...", nargs=-1)
@run_filter_options
@click.option("--limit", default=200, type=click.IntRange(1), help="The newest so many.", show_default=True)
@app_option
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="A suite, or a .jsonl or .yaml file of scenarios, to add them to. A new .yaml file becomes a suite.",
)
@common_options
def command(
    names: tuple[str, ...], wanted: RunFilter, limit: int, app: str | None, output: Path | None, as_json: bool
) -> None:
    """Turn runs into scenarios. A good run's expects the same again, and a failing run's that it fails no more."""
    from cogloom.evals.regressions import draft_addition, make_scenarios
    from cogloom.stores.connect import existing_database
    from cogloom.stores.record import Record

    record = Record(existing_database(names[0] if names else "last"))
    run_ids = _choose_runs(record, names, wanted, limit)
    if output:
        added = draft_addition(record, run_ids, output, app)
        added.edits.save()
        scenarios = added.scenarios
        say(_describe(added, output), err=True)
    else:
        scenarios = make_scenarios(record, run_ids)
    if as_json:
        print_json(scenarios[0] if len(names) == 1 else {"scenarios": scenarios})
    elif not output:
        say("\n".join(json.dumps(scenario, ensure_ascii=False) for scenario in scenarios))


def _choose_runs(record: Record, names: tuple[str, ...], wanted: RunFilter, limit: int) -> list[str]:
    """Returns the runs that are named, or else those that the filters choose, oldest first."""
    has_filters = wanted != type(wanted)()
    if bool(names) == has_filters:
        raise InputError("Name some runs, or else choose them with filters such as --failing --since 7d.")
    if names:
        return list(dict.fromkeys(map(record.find, names)))

    wanted = replace(wanted, of_forks=False)
    newest_first = [run.run_id for run in record.newest(limit, wanted) if run.status != "running"]
    if not newest_first:
        raise InputError("No run that has ended fits those filters. See `cogloom runs list`.")
    left_out = record.count(wanted) - len(newest_first)
    if left_out:
        say(f"{counted(left_out, 'more run')} left out, as beyond --limit or still running.", err=True)
    return newest_first[::-1]


def _describe(added: Addition, output: Path) -> str:
    verb = "Wrote a suite of" if added.is_new_suite else "Added"
    sentences = [f"{verb} {counted(len(added.new), 'scenario')} to {output}."]
    if added.gated:
        sentences.append(f"Its gate now also has {', '.join(added.gated)}.")
    return " ".join([*sentences, *added.list_cautions()])
