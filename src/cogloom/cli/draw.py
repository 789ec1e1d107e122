from __future__ import annotations

from pathlib import Path

import click

from cogloom.cli.output import common_options, print_json, say
from cogloom.core.errors import InputError

_KINDS = {".svg": "svg", ".png": "png", ".mmd": "mmd", ".mermaid": "mmd", ".dot": "dot", ".gv": "dot"}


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
    from cogloom.viewer.diagram import diagram_of
    from cogloom.viewer.dot import render, to_dot
    from cogloom.viewer.mermaid import to_mermaid

    kind = _KINDS.get(output.suffix.lower()) if output else "mmd"
    if kind is None:
        raise InputError(f"The name {output} does not say which format to draw. End it in .svg, .png, .mmd or .dot.")
    diagram = diagram_of(graph)
    writers = {"mmd": to_mermaid, "dot": to_dot}
    content = writers[kind](diagram).encode() if kind in writers else render(diagram, kind)
    if output:
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(content)
        except OSError as error:
            raise InputError(f"{output} cannot be written: {error.strerror}. Choose another place.") from error
    if as_json:
        print_json({"format": kind, **({"file": str(output)} if output else {"text": content.decode()})})
    else:
        say(f"Wrote {output}" if output else content.decode().rstrip())
