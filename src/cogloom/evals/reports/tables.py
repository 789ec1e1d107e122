"""Tables of figures, for a terminal or as Markdown. Whatever is in a cell stays text."""

import re
from collections.abc import Callable, Iterable, Sequence

Section = tuple[str, list[list[str]]]  # A title, and rows of which the first is the head.
Notation = Callable[[float | None, str], str]  # Writes a number in a format, as `number` does. The page has its own.


def number(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def form_of_cost(cost: float | None) -> str:
    """Returns the format for a cost. That of one case is often too small for four places."""
    if cost and cost < 0.001:
        return ".6f"
    return ",.2f" if cost and cost >= 1 else ".4f"


def span(bounds: Sequence[float] | None, form: str = ".2f", write: Notation = number) -> str:
    if not bounds:
        return write(None, form)
    return f"{write(bounds[0], form)} to {write(bounds[1], form)}"


def as_text(sections: Iterable[Section], notes: Sequence[str]) -> str:
    parts = []
    for title, rows in sections:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        parts.append("\n".join([title, *lines]))
    parts.append("\n".join(notes))
    return "\n\n".join(parts).rstrip()


def as_markdown(sections: Iterable[Section], notes: Sequence[str]) -> str:
    parts = []
    for title, (head, *rows) in sections:
        rule = "|---" * len(head) + "|"
        parts.append("\n".join([f"## {_escape(title)}", "", _write_row(head), rule, *map(_write_row, rows)]))
    parts.append("\n".join(f"- {_escape(note)}" for note in notes))
    return "\n\n".join(parts).rstrip() + "\n"


def _write_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escape, cells))} |"


def _escape(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#!]|:(?=//)|(?<=www)\.)", r"\\\1", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
