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
_FADED, _FADED_TEXT = "#c3c9d3", "#7b8494"
_CROWDED = 150  # Edges, past which Graphviz is told to stop improving the layout early.


def to_dot(diagram: Diagram) -> str:
    hurry = ", nslimit=2, nslimit1=2, mclimit=0.2, splines=line" * (len(diagram.arrows) > _CROWDED)
    loose = _back_to_a_branch(diagram)
    lines = [
        f"digraph {_quoted(diagram.name)} {{",
        f"  graph [rankdir=TB, nodesep=0.55, ranksep=0.4, pad=0.2, bgcolor=white, compound=true{hurry}];",
        f'  node [fontname="{FONT}", fontsize=13, color="{PLAIN_COLOUR}", fontcolor="#1b2330"];',
        '  node [shape=box, style="rounded,filled", margin="0.22,0.08", height=0.45];',
        f'  edge [fontname="{FONT}", fontsize=11, arrowsize=0.75, penwidth=1.2];',
        *(line for box in diagram.boxes for line in _box(box, diagram)),
        *(
            f"  {arrow.source} -> {arrow.target} [{_attributes(arrow, diagram, arrow.id in loose)}];"
            for arrow in diagram.arrows
        ),
    ]
    return "\n".join([*lines, "}\n"])


def _back_to_a_branch(diagram: Diagram) -> set[str]:
    """The arrows that loop back to where a branch begins. Graphviz would put that branch below its own join."""
    leaving, ways = defaultdict(list), Counter((arrow.source, arrow.way) for arrow in diagram.arrows)
    for arrow in diagram.arrows:
        leaving[arrow.source].append(arrow.target)
    depths, waiting = {"entry": 0}, ["entry"]
    for box in waiting:
        waiting += (new := [target for target in dict.fromkeys(leaving[box]) if target not in depths])
        depths |= dict.fromkeys(new, depths[box] + 1)
    heads = {arrow.target for arrow in diagram.arrows if ways[arrow.source, arrow.way] > 1}
    return {
        arrow.id
        for arrow in diagram.arrows
        if arrow.target in heads and depths.get(arrow.source, 0) > depths.get(arrow.target, 0) + 1
    }


def _box(box: Box, diagram: Diagram) -> Iterator[str]:
    common = f"id={box.id}, label={_label(box, diagram.times(box.id) * (box.node is not None))}"
    if box.inside:
        style = f'style="rounded,filled", fillcolor="#f5faf7", color="#8fb8a0", fontname="{FONT}", fontsize=13'
        yield f"  subgraph cluster_{box.id} {{ graph [{common}, {style}, labeljust=l];"
        yield from (line for each in box.inside for line in _box(each, diagram))
        yield "  }"
    else:
        is_unvisited = diagram.counts is not None and not diagram.counts[box.id]
        faded = f', fillcolor=white, color="{_FADED}", fontcolor="{_FADED_TEXT}"' * is_unvisited
        yield f"  {box.id} [{common}, {_STYLES[box.kind]}{faded}];"


def render(dot: str, kind: str) -> bytes:
    import pygraphviz

    with _drawing, _quiet():
        graph = pygraphviz.AGraph(string=dot)
        if kind == "png":
            graph.graph_attr.update(dpi="144", size="45,45")
        return bytes(graph.draw(format=kind, prog="dot"))


def _label(box: Box, times: str) -> str:
    if box.kind == "port":
        return '""'
    if not box.caption:
        return _quoted(box.label + times)
    name, caption = as_markup(box.label + times), as_markup(box.caption)
    rows = f'<tr><td>{name}</td></tr><tr><td><font point-size="10" color="{PLAIN_COLOUR}">{caption}</font></td></tr>'
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'


def _attributes(arrow: Arrow, diagram: Diagram, is_loose: bool) -> str:
    parts, colour = [f"id={arrow.id}", *["constraint=false"] * is_loose], arrow.colour
    if label := (arrow.label + diagram.times(arrow.id)):
        parts.append(f"label={_quoted(label)}")
    if arrow.target.endswith("_entry") and not arrow.source.startswith(frame := arrow.target.removesuffix("entry")):
        parts.append(f"lhead=cluster_{frame[:-1]}")  # It stops at the frame, short of the subgraph's name.
    if arrow.way == "on_error":
        parts.append("style=dashed")
    if diagram.counts is not None:
        parts.append("penwidth=2.6" if diagram.counts[arrow.id] else "penwidth=0.8, style=dotted")
    return ", ".join([*parts, f'color="{colour}"', f'fontcolor="{colour}"'])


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
