import gc
import os
import sys
import webbrowser
from contextlib import redirect_stdout, suppress
from pathlib import Path

import click

from cogloom.cli.output import common_options, print_json, say, stop_on_signals
from cogloom.util.errors import InputError


@click.command("view")
@click.argument("names", metavar="[RUN | RUN RUN | EVAL | EVAL EVAL | GRAPH...]", nargs=-1)
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Write the page as one FILE.html, and serve nothing."
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. By default, any that is free.")
@click.option(
    "--labels",
    type=click.Path(path_type=Path),
    default="labels.jsonl",
    show_default=True,
    help="The file for runs that you mark right or wrong.",
)
@click.option("--no-open", is_flag=True, help="Only print the address.")
@common_options
def command(names: tuple[str, ...], output: Path | None, labels: Path, port: int, no_open: bool, as_json: bool) -> None:
    """Look at runs, evals, memory or a graph file in a browser, offline."""
    from cogloom.util.concurrency import run_blocking
    from cogloom.util.files import write_file
    from cogloom.viewer.export import as_one_file, view_of

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page is HTML. End the name {output} in .html.")
    if labels.suffix.lower() != ".jsonl":
        raise InputError(f"The page writes labels as JSON lines. End the name {labels} in .jsonl.")
    if output and not names:
        names = ("last",)
    gc.set_threshold(100_000)  # Reading a long run makes many objects and no cycles, and would mostly be collecting.
    view = view_of(names)
    if output:
        with redirect_stdout(sys.stderr):
            write_file(output, as_one_file(view))
        if as_json:
            print_json({"file": str(output)})
        else:
            say(f"Wrote {output}")
        return
    from cogloom.viewer.server import serve

    stdout = sys.stdout

    def on_ready(url: str) -> None:
        with redirect_stdout(stdout):
            if as_json:
                print_json({"url": url})
            else:
                say(url)
        say("Whoever has this address can read the record and act on it. Ctrl-C stops it.", err=True)
        if stdout.isatty() and not no_open and _has_a_screen():
            webbrowser.open(url)

    stop_on_signals()
    with suppress(KeyboardInterrupt), redirect_stdout(sys.stderr):
        run_blocking(serve(view.address, view.files, labels, port, on_ready))


def _has_a_screen() -> bool:
    """Whether a browser's window can open. Without a screen, Linux would start a text browser in this terminal."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
