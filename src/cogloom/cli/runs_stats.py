from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.output import FAILED, common_options, print_json, say
from cogloom.cli.run_filters import run_filter_options
from cogloom.util.pairs import parse_pairs

if TYPE_CHECKING:
    from cogloom.stores.record import RunFilter


@click.command("stats")
@click.option("--by", metavar="day|version|tag:KEY|failure", help="Group the runs. Each graph has its own groups.")
@run_filter_options
@click.option("--min", multiple=True, metavar="NAME=X", help="Fail if a score's mean, or `completed`, is under X.")
@click.option("--max", multiple=True, metavar="NAME=X", help="Fail if it is over X.")
@click.option("--max-drop", multiple=True, metavar="NAME=X", help="Fail if the newest version may be worse by over X.")
@click.option("--min-scored", multiple=True, metavar="NAME=X", help="Fail if under this share of the runs have it.")
@click.option("--min-runs", type=click.IntRange(1), help="Fail if a gated figure is from fewer runs.  [default: 10]")
@common_options
def command(by: str | None, wanted: RunFilter, min_runs: int | None, as_json: bool, **limits: tuple[str, ...]) -> int:
    """Give figures over many runs, and group their failures. With a gate, the exit code says whether it passed."""
    from cogloom.monitoring.api import parse_gates, summarise_runs
    from cogloom.stores.connect import has_database, open_database

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The matrices are small, so more threads only wait.
    gates = parse_gates(_collect_limits(limits, min_runs))
    stats = summarise_runs(open_database() if has_database() else None, wanted, by, gates)
    if as_json:
        print_json(stats)
    else:
        say(str(stats))
    return 0 if stats.passed else FAILED


def _collect_limits(limits: dict[str, tuple[str, ...]], min_runs: int | None) -> dict[str, dict[str, Any]]:
    """Returns the flags' limits by the name of the figure, as a suite's `gate` has them."""
    from cogloom.monitoring.results import COMPLETED

    by_name: dict[str, dict[str, Any]] = {}
    for limit, given in limits.items():
        flag = f"--{limit.replace('_', '-')}"
        for name, value in parse_pairs(given, flag, "NAME=X, as in feedback=0.8").items():
            by_name.setdefault(name, {})[limit] = value
    if min_runs is None:
        return by_name
    return {name: gate | {"min_runs": min_runs} for name, gate in (by_name or {COMPLETED: {}}).items()}
