"""`draw`: a picture of a graph, perhaps with a run's path on it."""

from __future__ import annotations

import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cogloom.spec.app_graph import as_app
from cogloom.spec.loader import source_at
from cogloom.spec.sketch import Sketch, sketch_of_langgraph, with_edges_taken
from cogloom.spec.source import Source
from cogloom.spec.transforms import load_named_graph
from cogloom.util.errors import InputError
from cogloom.util.files import write_file
from cogloom.viewer.diagram import Diagram, diagram_of
from cogloom.viewer.dot import render, to_dot
from cogloom.viewer.file_sketch import sketch_of_source
from cogloom.viewer.mermaid import to_mermaid
from cogloom.viewer.page import page, picture_for
from cogloom.viewer.run_path import with_path

if TYPE_CHECKING:
    from cogloom.core.run import Run

_FORMATS = {
    ".svg": "svg",
    ".png": "png",
    ".mmd": "mmd",
    ".mermaid": "mmd",
    ".dot": "dot",
    ".gv": "dot",
    ".html": "html",
    ".htm": "html",
}


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing of a graph, which can be saved. A notebook shows it in place."""

    _diagram: Diagram
    warning: str | None = None

    def __repr__(self) -> str:
        return f"<Picture of {self._diagram.name}>"

    def _repr_svg_(self) -> str:
        """Returns SVG with ids of its own, since a notebook puts every picture in one document."""
        return re.sub(r'<g id="', f'<g id="p{secrets.token_hex(3)}', self._render("svg").decode())

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(Path(path), self._render(format_of(Path(path))))

    def _render(self, kind: str) -> bytes:
        if kind == "html":
            return page("graph/0", {"graphs/0": {"picture": picture_for(self._diagram)}}).encode()
        if kind == "mmd":
            return to_mermaid(self._diagram).encode()
        if kind == "dot":
            return to_dot(self._diagram).encode()
        return render(to_dot(self._diagram), kind)


def format_of(path: Path) -> str:
    kind = _FORMATS.get(path.suffix.lower())
    if kind is None:
        raise InputError(
            f"The name {path} does not say which format to draw. End it in .svg, .png, .mmd, .dot or .html."
        )
    return kind


def draw(graph: Any = None, *, run: Run | str | None = None) -> Picture:
    """Draws a Graph, its file, or a LangGraph graph, and returns the picture.

    With a run, or its id, the picture shows that run's path, and the graph can be left out.
    """
    if run is None:
        return Picture(diagram_of(_sketch_graph(graph)))
    from cogloom.stores.connect import existing_database
    from cogloom.stores.record import Record
    from cogloom.viewer.story.salvage import salvage_run

    warnings = []
    stored = None
    if isinstance(run, str):
        stored = salvage_run(Record(existing_database(run)), run)
        if stored.unreadable:
            warnings.append("Some of the run's record is damaged, and is left out.")
    events = getattr(stored or run, "events", [])

    diagram = None
    if graph is not None:
        sketch = with_edges_taken(_sketch_graph(graph), events)
        diagram = with_path(diagram_of(sketch), events, is_strict=True)
    if diagram is None:
        sketch = stored.sketch if stored else Sketch.model_validate_json(getattr(events[0], "sketch", ""))
        as_it_was = diagram_of(with_edges_taken(sketch, events))
        diagram = with_path(as_it_was, events, is_strict=False) or as_it_was
        if graph is not None:
            warnings.append(
                f'The run took edges that this graph lacks, so its own, "{sketch.name}", is drawn as it was.'
            )
    return Picture(diagram, " ".join(warnings) or None)


def _sketch_graph(graph: Any) -> Sketch:
    graph = load_named_graph(graph, Source({})) or graph
    if isinstance(graph, str | os.PathLike):
        return sketch_of_source(source_at(Path(graph)))
    if hasattr(graph, "_program"):
        return Sketch.model_validate(graph._program.sketch)
    if hasattr(graph, "add_node"):
        graph = graph.compile()
    graph = as_app(graph)
    if graph is None:
        raise InputError("Name what to draw: a graph, its file, file.py:name of a LangGraph graph, or a run.")
    return sketch_of_langgraph(graph)
