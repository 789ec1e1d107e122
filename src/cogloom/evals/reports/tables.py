"""Tables of figures, for a terminal or as Markdown. Whatever is in a cell stays text."""

import re
from collections.abc import Iterable, Sequence

Section = tuple[str, list[list[str]]]  # A title, and rows of which the first is the head.


def number(value: float | None, form: str = ".2f") -> str:
    return "-" if value is None else format(value, form)


def span(bounds: Sequence[float] | None, form: str = ".2f") -> str:
    return f"{bounds[0]:{form}} to {bounds[1]:{form}}" if bounds else "-"


def as_text(sections: Iterable[Section], notes: Sequence[str]) -> str:
    parts = []
    for title, rows in sections:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        parts.append("\n".join([title, *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]))
    return "\n\n".join([*parts, "\n".join(notes)]).rstrip()


def as_markdown(sections: Iterable[Section], notes: Sequence[str]) -> str:
    parts = []
    for title, (head, *rows) in sections:
        lines = [f"| {' | '.join(map(_plain, row))} |" for row in (head, *rows)]
        parts.append("\n".join([f"## {_plain(title)}", "", lines[0], "|---" * len(head) + "|", *lines[1:]]))
    return "\n\n".join([*parts, "\n".join(f"- {_plain(note)}" for note in notes)]).rstrip() + "\n"


def _plain(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#!]|:(?=//)|(?<=www)\.)", r"\\\1", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
