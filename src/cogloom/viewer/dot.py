"""A diagram as DOT, and through Graphviz as SVG or PNG."""

from __future__ import annotations

import html
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from cogloom.viewer.diagram import PLAIN_COLOUR, Arrow, Box, Diagram

FONT = "Helvetica,Arial,sans-serif"
_STYLES = {
    "terminal": 'fillcolor="#2b3440", fontcolor=white, height=0.3, width=0.6, fontsize=11',
    "step": 'fillcolor="#f1f4f9"',
    "choice": 'fillcolor="#fff6dc", penwidth=1.6',
    "probe": 'style="filled,dashed", fillcolor="#f6eefc", color="#7a3db8"',
    "subgraph": 'style=filled, fillcolor="#eef7f1", peripheries=2',
}


def to_dot(diagram: Diagram) -> str:
    lines = [
        f"digraph {_quoted(diagram.name)} {{",
        "  graph [rankdir=TB, nodesep=0.55, ranksep=0.4, pad=0.2, bgcolor=white];",
        f'  node [fontname="{FONT}", fontsize=13, color="{PLAIN_COLOUR}", fontcolor="#1b2330"];',
        '  node [shape=box, style="rounded,filled", margin="0.22,0.08", height=0.45];',
        f'  edge [fontname="{FONT}", fontsize=11, arrowsize=0.75, penwidth=1.2];',
        *(f"  {box.id} [label={_label(box)}, {_STYLES[box.kind]}];" for box in diagram.boxes),
        *(f"  {arrow.source} -> {arrow.target} [{_attributes(arrow)}];" for arrow in diagram.arrows),
    ]
    return "\n".join([*lines, "}\n"])


def render(dot: str, kind: str) -> bytes:
    import pygraphviz

    with _quiet():
        graph = pygraphviz.AGraph(string=dot)
        if kind == "png":
            graph.graph_attr.update(dpi="144", size="100,100")
        return bytes(graph.draw(format=kind, prog="dot"))


def _label(box: Box) -> str:
    if not box.caption:
        return _quoted(box.label)
    name, caption = as_markup(box.label), as_markup(box.caption)
    return f'<{name}<br/><font point-size="10" color="{PLAIN_COLOUR}">{caption}</font>>'


def _attributes(arrow: Arrow) -> str:
    label = f"label={_quoted(arrow.label)}, " if arrow.label else ""
    return f'{label}color="{arrow.colour}", fontcolor="{arrow.colour}"' + (
        ", style=dashed" if arrow.is_for_errors else ""
    )


def as_markup(text: str) -> str:
    """For inside one of Graphviz's HTML-like labels."""
    return html.escape(_printable(text)).replace("\\", "\\\\").replace("]", "&#93;")


def _quoted(text: str) -> str:
    # Graphviz reads entities and backslash sequences even in plain labels.
    return '"' + _printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


@contextmanager
def _quiet() -> Iterator[None]:
    """The bundled fontconfig complains about the system's newer settings, straight to the descriptor."""
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink, warnings.catch_warnings(action="ignore"):  # noqa: PTH123
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
