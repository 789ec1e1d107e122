import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from cogloom.cli.output import common_options, print_json, print_warnings, say


@click.command("draw")
@click.argument("graph", required=False)
@click.option("--run", metavar="RUN", help="Show its path, with the number of visits. GRAPH can then be left out.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="FILE.svg, .png, .mmd, .dot or .html. Without it, Mermaid is printed.",
)
@common_options
def command(graph: str | None, run: str | None, output: Path | None, as_json: bool) -> None:
    """Draw a graph, offline. GRAPH is its file, or file.py:name, which may be a plain LangGraph graph."""
    from cogloom.viewer.draw import draw, format_of

    kind = format_of(output) if output else "mmd"
    with redirect_stdout(sys.stderr):
        picture = draw(graph, run=run)
    if picture.warning:
        print_warnings([picture.warning])
    if output:
        picture.save(output)
        result = {"format": kind, "file": str(output)}
        message = f"Wrote {output}"
    else:
        result = {"format": kind, "text": picture._render(kind).decode()}
        message = result["text"].rstrip()
    if as_json:
        print_json(result)
    else:
        say(message)
