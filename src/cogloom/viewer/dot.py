"""A diagram as DOT, and through Graphviz as SVG or PNG."""

import html
import os
import threading
import warnings
from collections import Counter, defaultdict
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
    "port": 'shape=circle, style=filled, fillcolor="#566070", width=0.12, height=0.12, margin=0',
    "missing": 'style="rounded,dashed", color="#c0204a", fontcolor="#c0204a"',
}
_drawing = threading.Lock()  # Graphviz has global state.
_FADED = 'fillcolor=white, color="#c3c9d3", fontcolor="#7b8494"'
_CROWDED = 150  # Edges, past which Graphviz is told to stop improving the layout early.


def to_dot(diagram: Diagram) -> str:
    hurry = ""
    if len(diagram.arrows) > _CROWDED:
        hurry = ", nslimit=2, nslimit1=2, mclimit=0.2, splines=line"
    lines = [
        f"digraph {_quoted(diagram.name)} {{",
        f"  graph [rankdir=TB, nodesep=0.55, ranksep=0.4, pad=0.2, bgcolor=white, compound=true{hurry}];",
        f'  node [fontname="{FONT}", fontsize=13, color="{PLAIN_COLOUR}", fontcolor="#1b2330"];',
        '  node [shape=box, style="rounded,filled", margin="0.22,0.08", height=0.45];',
        f'  edge [fontname="{FONT}", fontsize=11, arrowsize=0.75, penwidth=1.2];',
    ]
    for box in diagram.boxes:
        lines += _write_box(box, diagram)
    loose = _find_loops_to_branches(diagram)
    for arrow in diagram.arrows:
        attributes = _write_attributes(arrow, diagram, is_loose=arrow.id in loose)
        lines.append(f"  {arrow.source} -> {arrow.target} [{attributes}];")
    return "\n".join([*lines, "}\n"])


def _find_loops_to_branches(diagram: Diagram) -> set[str]:
    """Finds the arrows that loop back to where a branch begins. Graphviz would put that branch below its own join."""
    depths = _measure_depths(diagram)
    ways = Counter((arrow.source, arrow.way) for arrow in diagram.arrows)
    branch_starts = {arrow.target for arrow in diagram.arrows if ways[arrow.source, arrow.way] > 1}
    return {
        arrow.id
        for arrow in diagram.arrows
        if arrow.target in branch_starts and depths.get(arrow.source, 0) > depths.get(arrow.target, 0) + 1
    }


def _measure_depths(diagram: Diagram) -> dict[str, int]:
    """Returns the fewest arrows that lead from the entry to each box."""
    targets = defaultdict(list)
    for arrow in diagram.arrows:
        targets[arrow.source].append(arrow.target)
    depths = {"entry": 0}
    queue = ["entry"]
    for box in queue:
        for target in targets[box]:
            if target not in depths:
                depths[target] = depths[box] + 1
                queue.append(target)
    return depths


def _write_box(box: Box, diagram: Diagram) -> Iterator[str]:
    common = f"id={box.id}, label={_write_label(box, diagram.label_of(box))}"
    if box.inside:
        style = f'style="rounded,filled", fillcolor="#f5faf7", color="#8fb8a0", fontname="{FONT}", fontsize=13'
        yield f"  subgraph cluster_{box.id} {{ graph [{common}, {style}, labeljust=l];"
        for inner in box.inside:
            yield from _write_box(inner, diagram)
        yield "  }"
    else:
        style = _STYLES[box.kind]
        if diagram.counts is not None and not diagram.counts[box.id]:
            style += f", {_FADED}"
        yield f"  {box.id} [{common}, {style}];"


def render(dot: str, kind: str) -> bytes:
    import pygraphviz

    with _drawing, _quiet():
        graph = pygraphviz.AGraph(string=dot)
        if kind == "png":
            graph.graph_attr.update(dpi="144", size="45,45")
        return bytes(graph.draw(format=kind, prog="dot"))


def _write_label(box: Box, label: str) -> str:
    if box.kind == "port":
        return '""'
    if not box.caption:
        return _quoted(label)
    name = as_markup(label)
    caption = as_markup(box.caption)
    rows = f'<tr><td>{name}</td></tr><tr><td><font point-size="10" color="{PLAIN_COLOUR}">{caption}</font></td></tr>'
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'


def _write_attributes(arrow: Arrow, diagram: Diagram, *, is_loose: bool) -> str:
    parts = [f"id={arrow.id}"]
    if is_loose:
        parts.append("constraint=false")
    label = arrow.label + diagram.times(arrow.id)
    if label:
        parts.append(f"label={_quoted(label)}")
    if arrow.target.endswith("_entry"):
        subgraph = arrow.target.removesuffix("_entry")
        if not arrow.source.startswith(f"{subgraph}_"):
            parts.append(f"lhead=cluster_{subgraph}")  # It stops at the frame, short of the subgraph's name.
    if arrow.way == "on_error":
        parts.append("style=dashed")
    if diagram.counts is not None:
        parts.append("penwidth=2.6" if diagram.counts[arrow.id] else "penwidth=0.8, style=dotted")
    return ", ".join([*parts, f'color="{arrow.colour}"', f'fontcolor="{arrow.colour}"'])


def as_markup(text: str) -> str:
    """Escapes text for one of Graphviz's HTML-like labels."""
    return html.escape(_printable(text)).replace("\\", "\\\\").replace("]", "&#93;")


def _quoted(text: str) -> str:
    # Graphviz reads entities and backslash sequences even in plain labels.
    return '"' + _printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silences stderr, where the bundled fontconfig complains about the system's newer settings.

    It writes straight to the descriptor.
    """
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink, warnings.catch_warnings(action="ignore"):  # noqa: PTH123
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
