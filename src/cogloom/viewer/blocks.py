"""The blocks that a report is made of on the page. `web/blocks.js` draws each kind, and adds no word or figure."""

from collections.abc import Sequence
from typing import Any, Literal

from cogloom.evals.reports.tables import form_of_cost, number

Block = str | dict[str, Any] | Sequence["Block"]  # Text, what a function here returns, or several in a row.
Style = Literal[
    "bold",
    "muted",
    "problem",
    "range",
    "tag",
    "paragraph",
    "lead",
    "aside",
    "warning",
    "heading",
    "pill",
    "notice",
    "better",
    "worse",
    "changed",
    "quoted",
]


def write_number(value: float | None, form: str = ".2f") -> str:
    """Writes a number as the terminal does, but with a dash for none, and a true minus in a signed one."""
    if value is None:
        return "\u2013"
    text = number(value or 0, form)  # Zero has no minus.
    if form.startswith("+"):
        return text.replace("-", "\u2212")
    return text


def write_cost(cost: float | None) -> str:
    """Writes a cost with no currency, as the terminal does, since a model's own `price` may be in any."""
    return write_number(cost, form_of_cost(cost))


def count(amount: int, noun: str) -> str:
    return f"1 {noun}" if amount == 1 else f"{amount:,} {noun}s"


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


def text(words: str, length: int = 110) -> Block:
    """Shows a user's or a model's text, with what is past `length` folded."""
    return {"kind": "text", "text": words, "length": length}


def copy_button(label: str, words: str) -> Block:
    return {"kind": "copy_button", "label": label, "text": words}


def instant(seconds: float) -> Block:
    """Shows a date and a time, in the reader's own zone."""
    return {"kind": "instant", "seconds": seconds}


def abreast(*items: Block) -> Block:
    """Sets blocks side by side, as far as the page's width allows."""
    return {"kind": "abreast", "items": items}


def eval_link(eval_id: str) -> Block:
    """Links to an eval. A saved page that lacks the eval shows only its id."""
    return {"kind": "eval_link", "id": eval_id}


def run_link(text: str, *place: str) -> Block:
    """Links to a run's id, and perhaps a visit in it. A saved page that lacks the run shows only the text."""
    return {"kind": "run_link", "text": text, "place": place}


def compare_link(text: str, one_run: str, other_run: str) -> Block:
    """Links to two runs side by side. A saved page that lacks either shows nothing."""
    return {"kind": "compare_link", "text": text, "runs": [one_run, other_run]}
