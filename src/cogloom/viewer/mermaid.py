"""A diagram as Mermaid text."""

from collections.abc import Iterator

from cogloom.viewer.diagram import Box, Diagram

_BRACKETS = {
    "terminal": ("([", "])"),
    "port": ("([", "])"),
    "missing": ("[", "]"),
    "step": ("(", ")"),
    "choice": ("{{", "}}"),
    "probe": ("[/", "/]"),
    "subgraph": ("[[", "]]"),
}


def to_mermaid(diagram: Diagram) -> str:
    lines = ["flowchart TD", *(line for box in diagram.boxes for line in _box(box, diagram))]
    for arrow in diagram.arrows:
        text = (arrow.label + diagram.times(arrow.id)).strip()
        line = "==>" if diagram.times(arrow.id) else "-.->" if arrow.way == "on_error" else "-->"
        lines.append(f"  {arrow.source} {line}" + f'|"{_escaped(text)}"|' * bool(text) + f" {arrow.target}")
    for index, arrow in enumerate(diagram.arrows):
        if arrow.verdict:
            lines.append(f"  linkStyle {index} stroke:{arrow.colour},color:{arrow.colour}")
    return "\n".join(lines) + "\n"


def _box(box: Box, diagram: Diagram) -> Iterator[str]:
    caption = f"<br/><small>{_escaped(box.caption)}</small>" if box.caption else ""
    text = f'"{_escaped(box.label + diagram.times(box.id) * (box.node is not None))}{caption}"'
    if box.inside:
        yield f"  subgraph {box.id} [{text}]"
        yield from (f"  {line}" for each in box.inside for line in _box(each, diagram))
        yield "  end"
    else:
        opening, closing = _BRACKETS[box.kind]
        yield f"  {box.id}{opening}{text}{closing}"


def _escaped(text: str) -> str:
    """Quotes are not enough: Mermaid still reads HTML, Markdown, entities and directives inside them."""
    return "".join(f"#{ord(c)};" if c in '"<>&#`*%\\$' or not c.isprintable() else c for c in text)
