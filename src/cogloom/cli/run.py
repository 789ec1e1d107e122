import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import click

from cogloom.cli.arguments import running_options, state_values, tag_option
from cogloom.cli.output import common_options, print_warnings


@click.command("run")
@click.argument("graph", type=click.Path(path_type=Path, readable=False))
@click.argument("text", metavar="[INPUT]", default="")
@click.option("--set", "settings", multiple=True, metavar="KEY=JSON", help="Set a state key. Repeatable.")
@click.option(
    "--attach", "attachments", multiple=True, metavar="FILE", help="An image or a file for the model. Repeatable."
)
@click.option("--user", help="Who owns the run.")
@click.option("--thread", help="Continue this conversation.")
@click.option("--world", help="A place that several users share, with its threads and its memory.")
@click.option("--run-id", help="The run's id. By default a random one.")
@tag_option("Keep this with the run, to find and compare runs by. Repeatable.")
@running_options
@common_options
def command(graph: Path, text: str, settings: tuple[str, ...], as_json: bool, **options: Any) -> int:
    """Run a graph, or file.py:name of a LangGraph app. An INPUT of - is read from standard input."""
    from cogloom.spec.loader import load_file

    with redirect_stdout(sys.stderr):
        program = load_file(graph)
    print_warnings(program.warnings)
    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace").strip()
    given = {"input": text, **state_values(settings, program)}

    from cogloom.cli.live_run import watch
    from cogloom.engine.options import Options
    from cogloom.engine.run import start_run

    return watch(partial(start_run, program, given), Options(**options), as_json)
