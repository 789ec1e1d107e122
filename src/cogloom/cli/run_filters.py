"""The flags by which commands choose among stored runs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from cogloom.cli.arguments import parse_pairs
from cogloom.util.ages import instant_of

_STATUSES = ["running", "waiting", "completed", "escalated", "limit", "failed", "interrupted", "cancelled"]
_OPTIONS = (
    click.option("--graph", "graphs", metavar="NAME", multiple=True, help="Only this graph's runs. Repeatable."),
    click.option("--graph-version", metavar="VERSION", help="Only the runs of this version of a graph."),
    click.option("--status", type=click.Choice(_STATUSES), help="Only runs with this status."),
    click.option("--user", help="Only this user's."),
    click.option("--since", metavar="AGE", help="Only runs begun since then, such as 12h, 7d or 2026-01-31."),
    click.option("--tag", "tags", metavar="KEY=VALUE", multiple=True, help="Only runs with this tag. Repeatable."),
    click.option("--failing", is_flag=True, help="Only runs that ended without completing, or have a failed score."),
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
        tags: tuple[str, ...],
        failing: bool,
        **others: Any,
    ) -> Any:
        from cogloom.stores.record import RunFilter

        wanted = RunFilter(
            user=user,
            status=status,
            graphs=graphs,
            graph_version=graph_version,
            since=0 if since is None else instant_of(since, "--since"),
            tags=parse_pairs(tags, "--tag", "KEY=VALUE, as in plan=pro"),
            is_failing=failing,
        )
        return command(wanted=wanted, **others)

    decorated: Callable[..., Any] = call_with_filter
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
