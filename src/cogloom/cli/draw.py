from __future__ import annotations

from pathlib import Path

import click

from cogloom.cli.output import common_options, print_json, say


@click.command("draw")
@click.argument("graph", type=click.Path(path_type=Path, readable=False))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    help="FILE.svg, .png, .mmd or .dot. Without it, Mermaid is printed.",
)
@common_options
def command(graph: Path, output: Path | None, as_json: bool) -> None:
    """Draw a graph, offline."""
    from cogloom.core.textfiles import write_file
    from cogloom.graphs.loading import source_at
    from cogloom.viewer.diagram import diagram_of
    from cogloom.viewer.drawing import drawn, format_of

    kind = format_of(output) if output else "mmd"
    content = drawn(diagram_of(source_at(graph)), kind)
    if output:
        write_file(output, content)
    if as_json:
        print_json({"format": kind, **({"file": str(output)} if output else {"text": content.decode()})})
    else:
        say(f"Wrote {output}" if output else content.decode().rstrip())
