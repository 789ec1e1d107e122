"""The blocks that a report is made of on the page. `web/blocks.js` draws each kind, and adds no word or figure."""

from collections.abc import Sequence
from typing import Any, Literal

Block = str | dict[str, Any] | Sequence["Block"]  # Text, what a function here returns, or several in a row.
Style = Literal[
    "bold", "muted", "problem", "range", "tag", "paragraph", "lead", "aside", "warning", "heading", "pill", "notice"
]


def write_number(value: float | None, form: str = ".2f") -> str:
    """Writes a number as the terminal does, but with a dash for none, and a true minus in a signed one."""
    if value is None:
        return "\u2013"
    text = format(value or 0, form)  # Zero has no minus.
    if form.startswith("+"):
        return text.replace("-", "\u2212")
    return text


def count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def styled(style: Style, *body: Block) -> Block:
    return {"kind": "styled", "style": style, "body": body}


def section(title: Block, *body: Block) -> Block:
    return {"kind": "section", "title": title, "body": body}


def table(head: Sequence[str], rows: Sequence[Sequence[Block]]) -> Block:
    return {"kind": "table", "head": head, "rows": rows}


def diff(lines: Sequence[str]) -> Block:
    return {"kind": "diff", "lines": lines}


def bar(value: float | None, interval: Sequence[float] | None, low: float = 0, high: float = 1) -> Block:
    """Draws a value and its interval, on a scale from `low` to `high`."""
    return {"kind": "bar", "value": value, "interval": interval, "low": low, "high": high}


def scatter_plots(points_by_title: dict[str, list[dict[str, Any]]]) -> Block:
    """Draws plots side by side. Each point has a `name`, a count `x` and a share `y`."""
    plots = [{"title": title, "points": points} for title, points in points_by_title.items()]
    return {"kind": "scatter_plots", "plots": plots}


def eval_link(eval_id: str) -> Block:
    """Links to an eval. A saved page that lacks the eval shows only its id."""
    return {"kind": "eval_link", "id": eval_id}


def run_link(text: str, *place: str) -> Block:
    """Links to a run's id, and perhaps a visit in it. A saved page that lacks the run shows only the text."""
    return {"kind": "run_link", "text": text, "place": place}


def compare_link(text: str, one_run: str, other_run: str) -> Block:
    """Links to two runs side by side. A saved page that lacks either shows nothing."""
    return {"kind": "compare_link", "text": text, "runs": [one_run, other_run]}
