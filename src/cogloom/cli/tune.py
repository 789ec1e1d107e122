from functools import partial
from pathlib import Path
from typing import Any

import click

from cogloom.cli.arguments import live_tool_option
from cogloom.cli.output import common_options, print_json, say


@click.command("tune")
@click.argument("file", metavar="SUITE", type=click.Path(path_type=Path, readable=False))
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), help="The new graph, or an app's new texts."
)
@click.option("--node", metavar="NAME", multiple=True, help="Change only this node. Repeatable.")
@click.option("--budget", metavar="CALLS", type=int, help="The most model calls. By default six runs of the suite.")
@click.option("--teacher", metavar="MODEL", help="It writes the instructions and examples. By default the graph's own.")
@click.option("--model", help="For every role of the graph, or every call of an app, as in `cogloom eval`.")
@click.option("--concurrency", type=int, help="Cases at once. By default 8, or 1 on a local model.")
@live_tool_option
@common_options
def command(file: Path, output: Path, as_json: bool, **flags: Any) -> None:
    """Search for instructions, examples and settings that raise a suite's score."""
    from cogloom.cli.progress import following_a_search
    from cogloom.tuning.api import run_tune
    from cogloom.util.concurrency import run_blocking

    with following_a_search() as hooks:
        tuning = run_blocking(run_tune(file, output, **flags, **hooks, tell=partial(say, err=True)))
    if as_json:
        print_json(tuning.model_dump(mode="json"))
    else:
        say(str(tuning))
