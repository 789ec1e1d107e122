"""A diagram in the format that a file's name asks for."""

from __future__ import annotations

from pathlib import Path

from cogloom.core.errors import InputError
from cogloom.viewer.diagram import Diagram
from cogloom.viewer.dot import render, to_dot
from cogloom.viewer.mermaid import to_mermaid

_KINDS = {".svg": "svg", ".png": "png", ".mmd": "mmd", ".mermaid": "mmd", ".dot": "dot", ".gv": "dot"}


def format_of(path: Path) -> str:
    if (kind := _KINDS.get(path.suffix.lower())) is None:
        raise InputError(f"The name {path} does not say which format to draw. End it in .svg, .png, .mmd or .dot.")
    return kind


def drawn(diagram: Diagram, kind: str) -> bytes:
    writers = {"mmd": to_mermaid, "dot": to_dot}
    return writers[kind](diagram).encode() if kind in writers else render(to_dot(diagram), kind)
