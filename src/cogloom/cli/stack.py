import json
import time
from contextlib import suppress
from pathlib import Path

import click

from cogloom.cli.output import common_options, say, stop_on_signals
from cogloom.util.errors import CogloomError


@click.command("stack")
@click.option(
    "--folder",
    type=click.Path(path_type=Path, file_okay=False),
    default=".cogloom-stack",
    show_default=True,
    help="For their data.",
)
@common_options
def command(folder: Path, as_json: bool) -> None:
    """Run Postgres, Chroma and Temporal's dev server here, and print the settings that use them."""
    from cogloom.server.stack import Stack

    stop_on_signals()
    with suppress(KeyboardInterrupt), Stack(folder) as stack:
        exports = "\n".join(f"export {name}={value}" for name, value in stack.settings.items())
        say(json.dumps(stack.settings) if as_json else exports)
        say("Set those wherever you run cogloom. Ctrl-C stops the three, and their data stay.", err=True)
        while not stack.ended:
            time.sleep(0.5)
        raise CogloomError(f"{stack.ended[0]} has stopped. See {stack.folder / stack.ended[0]}.log.")
