"""A diagram as Mermaid text."""

from collections.abc import Iterator

from cogloom.viewer.diagram import Arrow, Box, Diagram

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
    lines = ["flowchart TD"]
    for box in diagram.boxes:
        lines += _write_box(box, diagram)
    lines += [_write_arrow(arrow, diagram) for arrow in diagram.arrows]
    for index, arrow in enumerate(diagram.arrows):
        if arrow.verdict:
            lines.append(f"  linkStyle {index} stroke:{arrow.colour},color:{arrow.colour}")
    return "\n".join(lines) + "\n"


def _write_arrow(arrow: Arrow, diagram: Diagram) -> str:
    times = diagram.times(arrow.id)
    if times:
        line = "==>"
    elif arrow.way == "on_error":
        line = "-.->"
    else:
        line = "-->"
    label = (arrow.label + times).strip()
    if label:
        line += f'|"{_escape(label)}"|'
    return f"  {arrow.source} {line} {arrow.target}"


def _write_box(box: Box, diagram: Diagram) -> Iterator[str]:
    caption = f"<br/><small>{_escape(box.caption)}</small>" if box.caption else ""
    text = f'"{_escape(diagram.label_of(box))}{caption}"'
    if box.inside:
        yield f"  subgraph {box.id} [{text}]"
        for inner in box.inside:
            yield from (f"  {line}" for line in _write_box(inner, diagram))
        yield "  end"
    else:
        opening, closing = _BRACKETS[box.kind]
        yield f"  {box.id}{opening}{text}{closing}"


def _escape(text: str) -> str:
    """Writes as entities the characters that Mermaid would act on.

    Quotes are not enough: Mermaid still reads HTML, Markdown, entities and directives inside them.
    """
    return "".join(map(_escape_character, text))


def _escape_character(character: str) -> str:
    if character in '"<>&#`*%\\$' or not character.isprintable():
        return f"#{ord(character)};"
    return character
