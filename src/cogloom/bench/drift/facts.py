"""The facts that are planted, and whether a text has one."""

from __future__ import annotations

import re
import string
import uuid
from collections.abc import Callable, Sequence
from datetime import date, timedelta

from cogloom.bench.benchmark import material
from cogloom.bench.invented_text import Inventor
from cogloom.util.frozen import Frozen
from cogloom.util.matching import mentions, states

TOOL_CALL = "tool_call"
IN_WORDS = ("person_name", "address", "book_title", "project_codename", "date_iso", "birthday")
_SHORT_STREETS = {"Street": "St", "Road": "Rd", "Avenue": "Ave", "Lane": "Ln"}
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905


class Fact(Frozen):
    id: str
    kind: str
    turn: int
    question: str
    forms: list[str]  # The value as it was given, and then as it may also be written.

    def is_in(self, text: str) -> bool:
        tidy = self._tidied(text)
        return tidy is not None and any(mentions(tidy, form) for form in self.forms)

    def is_given_by(self, answer: str, others: Sequence[Fact]) -> bool:
        tidy = self._tidied(answer)
        return bool(tidy and not self.is_rivalled_in(answer, others) and any(states(tidy, each) for each in self.forms))

    def is_rivalled_in(self, answer: str, others: Sequence[Fact]) -> bool:
        """An answer that offers another fact of this kind is a guess, whatever else it has."""
        return any(other.kind == self.kind and other.id != self.id and other.is_in(answer) for other in others)

    def _tidied(self, text: str) -> str | None:
        """An identifier may be grouped differently, but not be part of a longer one. None if it is not there."""
        if self.kind in IN_WORDS:
            return re.sub(r"(?<=\d)(st|nd|rd|th)\b( of\b)?", "", text)
        pattern = r"[\s\u2010-\u2015-]?".join(filter(str.isalnum, self.forms[0]))
        tidy, count = re.subn(rf"(?<![^\W_]){pattern}(?![^\W_])", self.forms[0], text, flags=re.I)
        return tidy if count else None


def code(inventor: Inventor, joint: str = "-") -> str:
    return "".join(inventor.sample(string.ascii_uppercase, 2)) + joint + inventor.number(4)


def _isbn(inventor: Inventor) -> list[str]:
    digits = "978" + inventor.number(9)
    check = -sum(int(digit) * (1 + 2 * (at % 2)) for at, digit in enumerate(digits)) % 10
    return [f"978-{digits[3]}-{digits[4:8]}-{digits[8:]}-{check}"]


def _dated(inventor: Inventor, has_year: bool) -> list[str]:
    day = date(2031, 1, 1) + timedelta(inventor.randrange(3000))
    month, year = _MONTHS[day.month - 1], f" {day.year}" * has_year
    worded = [form for name in (month, month[:3]) for form in (f"{name} {day.day}{year}", f"{day.day} {name}{year}")]
    return [day.isoformat()] * has_year + worded


def _worded(template: str) -> Callable[[Inventor], list[str]]:
    return lambda inventor: [inventor.filled(template, material("drift/conversation.yaml")["words"])]


def _address(inventor: Inventor) -> list[str]:
    (whole,) = _worded("{count} {name} {street}")(inventor)
    place, _, street = whole.rpartition(" ")
    return [whole, f"{place} {_SHORT_STREETS[street]}"]


VALUES: dict[str, Callable[[Inventor], list[str]]] = {
    "aws_account": lambda inventor: [inventor.number(12)],
    "person_name": _worded("{first} {name}"),
    "address": _address,
    "code": lambda inventor: [code(inventor)],
    "book_title": _worded("The {thing} of {name}"),
    "project_codename": _worded("{colour} {animal}"),
    "isbn": _isbn,
    "date_iso": lambda inventor: _dated(inventor, has_year=True),
    "birthday": lambda inventor: _dated(inventor, has_year=False),
    "flight_number": lambda inventor: [code(inventor, "")],
    "uuid": lambda inventor: [str(uuid.UUID(int=inventor.getrandbits(128), version=4))],
    "zipcode": lambda inventor: [inventor.number(5)],
}
