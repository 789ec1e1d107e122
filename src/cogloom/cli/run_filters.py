"""The flags by which commands choose among stored runs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cogloom.cli.arguments import tag_option
from cogloom.cli.output import print_warnings
from cogloom.util.ages import instant_of

if TYPE_CHECKING:
    from cogloom.stores.record import RunFilter

_STATUSES = ["running", "waiting", "completed", "escalated", "limit", "failed", "interrupted", "cancelled"]
_OPTIONS = (
    click.option(
        "--graph", "graphs", metavar="NAME", multiple=True, help="Only this graph's, by name or file. Repeatable."
    ),
    click.option("--graph-version", metavar="VERSION", help="Only the runs of this version of a graph."),
    click.option("--status", type=click.Choice(_STATUSES), help="Only runs with this status."),
    click.option("--user", help="Only this user's."),
    click.option("--since", metavar="AGE", help="Only runs begun since then, such as 12h, 7d or 2026-01-31."),
    tag_option("Only runs with this tag. Repeatable."),
    click.option("--failing", is_flag=True, help="Only runs that ended without completing, or have a failed score."),
    click.option("--like", metavar="RUN", help="Only runs that failed as RUN did: its group in `stats --by failure`."),
)


def run_filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command the filters' flags, which it receives as one `RunFilter`, in its parameter `wanted`."""

    @wraps(command)
    def call_with_filter(
        *,
        graphs: tuple[str, ...],
        graph_version: str | None,
        status: str | None,
        user: str | None,
        since: str | None,
        tags: dict[str, str],
        failing: bool,
        like: str | None,
        **others: Any,
    ) -> Any:
        from cogloom.stores.record import RunFilter

        wanted = RunFilter(
            user=user,
            status=status,
            graphs=tuple(map(_name_graph, graphs)),
            graph_version=graph_version,
            since=0 if since is None else instant_of(since, "--since"),
            tags=tags,
            is_failing=failing,
        )
        if like is not None:
            wanted = _narrow_to_group(wanted, like)
        return command(wanted=wanted, **others)

    decorated: Callable[..., Any] = call_with_filter
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _name_graph(given: str) -> str:
    """Returns the name under which a graph's runs are stored, given that name or the graph's file."""
    if not (given.endswith((".yaml", ".yml", ".json")) or ".py:" in given):
        return given
    from cogloom.spec.loader import load_file

    with redirect_stdout(sys.stderr):
        return load_file(Path(given)).name


def _narrow_to_group(wanted: RunFilter, run: str) -> RunFilter:
    from cogloom.monitoring.api import find_runs_like
    from cogloom.stores.connect import existing_database

    warnings: list[str] = []
    run_ids = find_runs_like(existing_database(run), run, wanted, warnings)
    print_warnings(warnings)
    return replace(wanted, run_ids=run_ids, is_failing=True)
