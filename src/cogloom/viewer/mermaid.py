"""A diagram as Mermaid text."""

from __future__ import annotations

from cogloom.viewer.diagram import PLAIN_COLOUR, Diagram

_BRACKETS = {
    "terminal": ("([", "])"),
    "step": ("(", ")"),
    "choice": ("{{", "}}"),
    "probe": ("[/", "/]"),
    "subgraph": ("[[", "]]"),
}


def to_mermaid(diagram: Diagram) -> str:
    lines = ["flowchart TD"]
    for box in diagram.boxes:
        opening, closing = _BRACKETS[box.kind]
        caption = f"<br/><small>{_escaped(box.caption)}</small>" if box.caption else ""
        lines.append(f'  {box.id}{opening}"{_escaped(box.label)}{caption}"{closing}')
    for arrow in diagram.arrows:
        label = f'|"{_escaped(arrow.label)}"|' if arrow.label else ""
        lines.append(f"  {arrow.source} {'-.->' if arrow.is_for_errors else '-->'}{label} {arrow.target}")
    for index, arrow in enumerate(diagram.arrows):
        if arrow.colour != PLAIN_COLOUR:
            lines.append(f"  linkStyle {index} stroke:{arrow.colour},color:{arrow.colour}")
    return "\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    """Quotes are not enough: Mermaid still reads HTML, Markdown, entities and directives inside them."""
    return "".join(f"#{ord(c)};" if c in '"<>&#`*%\\$' or not c.isprintable() else c for c in text)
