import asyncio
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from cogloom.cli.arguments import serving_options
from cogloom.cli.output import common_options, say


@click.command("worker")
@serving_options
@click.option(
    "--slots", type=click.IntRange(1, 10_000), default=32, show_default=True, help="Runs of each graph at once."
)
@common_options
def command(graphs: tuple[Path, ...], model: str | None, drain: float, slots: int, as_json: bool) -> None:
    """Take runs and eval cases of these graphs from Temporal."""
    from cogloom.cli.progress import announce_embedded
    from cogloom.engine.options import Options
    from cogloom.server.graphs import load_programs
    from cogloom.stores.temporal import Temporal

    Temporal()  # Says what is missing, before its package is imported.
    from cogloom.server.worker import work

    stdout = sys.stdout

    def on_ready() -> None:
        with redirect_stdout(stdout):
            if as_json:
                say(json.dumps({"graphs": list(programs)}))
            else:
                say(f"Working on {', '.join(programs)}. Ctrl-C stops it.")

    with redirect_stdout(sys.stderr):
        programs = load_programs(graphs)
        options = Options(model=model).with_host(announce=announce_embedded)
        asyncio.run(work(programs, options, slots, drain, on_ready))
