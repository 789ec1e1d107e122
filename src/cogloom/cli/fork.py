from functools import partial
from typing import Any

import click

from cogloom.cli.arguments import live_tool_option, running_options, state_values
from cogloom.cli.output import common_options


@click.command("fork")
@click.argument("name", metavar="RUN")
@click.option("--at", required=True, metavar="VISIT", help="A visit's number, such as 3 or 3/2, or a node's name.")
@click.option("--route", help="Leave that visit by this route. Without it, the visit runs again.")
@click.option("--set", "settings", multiple=True, metavar="KEY=JSON", help="Change a state key. Repeatable.")
@click.option("--run-id", help="The new run's id.")
@live_tool_option
@running_options
@common_options
def command(name: str, at: str, route: str | None, settings: tuple[str, ...], as_json: bool, **options: Any) -> int:
    """Branch a past run into a new one. Its actions are answered from the record, or wait for approval."""
    from cogloom.cli.live_run import watch
    from cogloom.engine.fork import fork
    from cogloom.engine.options import Options

    return watch(partial(fork, name, None, at, route, partial(state_values, settings)), Options(**options), as_json)
