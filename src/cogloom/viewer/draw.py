"""`draw`: a picture of a graph, perhaps with a run's path on it."""

from __future__ import annotations

import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cogloom.spec.loader import source_at
from cogloom.spec.sketch import Sketch, sketch_of_langgraph
from cogloom.spec.source import Source
from cogloom.spec.transforms import named_object
from cogloom.util.errors import InputError
from cogloom.util.files import write_file
from cogloom.viewer.diagram import Diagram, diagram_of, with_path
from cogloom.viewer.dot import render, to_dot
from cogloom.viewer.file_sketch import sketch_of_source
from cogloom.viewer.mermaid import to_mermaid
from cogloom.viewer.page import page, picture_for

if TYPE_CHECKING:
    from cogloom.core.run import Run

_KINDS = {".mermaid": "mmd", ".gv": "dot", ".htm": "html"} | {f".{k}": k for k in ("svg", "png", "mmd", "dot", "html")}


@dataclass(frozen=True, repr=False)
class Picture:
    """A notebook shows it in place."""

    _diagram: Diagram
    warning: str | None = None

    def __repr__(self) -> str:
        return f"<Picture of {self._diagram.name}>"

    def _repr_svg_(self) -> str:
        """With ids of its own, since a notebook puts every picture in one document."""
        return re.sub(r'<g id="', f'<g id="p{secrets.token_hex(3)}', self._as("svg").decode())

    def save(self, path: str | os.PathLike[str]) -> None:
        write_file(Path(path), self._as(format_of(Path(path))))

    def _as(self, kind: str) -> bytes:
        if kind == "html":
            return page("graph/0", {"graphs/0": {"picture": picture_for(self._diagram)}}).encode()
        writers = {"mmd": to_mermaid, "dot": to_dot}
        return writers[kind](self._diagram).encode() if kind in writers else render(to_dot(self._diagram), kind)


def format_of(path: Path) -> str:
    if (kind := _KINDS.get(path.suffix.lower())) is None:
        raise InputError(
            f"The name {path} does not say which format to draw. End it in .svg, .png, .mmd, .dot or .html."
        )
    return kind


def draw(graph: Any = None, *, run: Run | str | None = None) -> Picture:
    """Takes a Graph, its file, or a LangGraph graph. With a run, or its id, the graph can be left out."""
    if run is None:
        return Picture(diagram_of(_sketch(graph)))
    from cogloom.stores.connect import existing_database
    from cogloom.stores.record import Record
    from cogloom.viewer.runs import salvaged

    found = salvaged(Record(existing_database(run)), run) if isinstance(run, str) else None
    events = found.events if found else getattr(run, "events", [])
    warnings = ["Some of the run's record is damaged, and is left out."] if found and found.unreadable else []
    if graph is None or (diagram := with_path(diagram_of(_sketch(graph)), events, is_strict=True)) is None:
        own = diagram_of(found.sketch if found else Sketch.model_validate_json(getattr(events[0], "sketch", "")))
        diagram = with_path(own, events, is_strict=False) or own
        warnings += [f'The run took edges that this graph lacks, so its own, "{own.name}", is drawn as it was.'] * (
            graph is not None
        )
    return Picture(diagram, " ".join(warnings) or None)


def _sketch(graph: Any) -> Sketch:
    graph = named_object(graph, Source({})) or graph
    if isinstance(graph, str | os.PathLike):
        return sketch_of_source(source_at(Path(graph)))
    if hasattr(graph, "_program"):
        return Sketch.model_validate(graph._program.sketch)
    graph = graph.compile() if hasattr(graph, "add_node") else graph
    if not (hasattr(graph, "get_graph") and hasattr(graph, "builder")):
        raise InputError("Name what to draw: a graph, its file, file.py:name of a LangGraph graph, or a run.")
    return sketch_of_langgraph(graph)
