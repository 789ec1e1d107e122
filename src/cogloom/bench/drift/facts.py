"""The facts that are planted, and whether a text has one."""

from __future__ import annotations

import re
import string
import uuid
from collections.abc import Callable, Sequence
from datetime import date, timedelta

from cogloom.bench.benchmark import read_bench_file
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
        tidy = self._tidy_text(text)
        return tidy is not None and any(mentions(tidy, form) for form in self.forms)

    def is_given_by(self, answer: str, others: Sequence[Fact]) -> bool:
        tidy = self._tidy_text(answer)
        if not tidy or self.is_rivalled_in(answer, others):
            return False
        return any(states(tidy, form) for form in self.forms)

    def is_rivalled_in(self, answer: str, others: Sequence[Fact]) -> bool:
        """Whether an answer offers another fact of this kind, which makes it a guess whatever else it has."""
        return any(other.kind == self.kind and other.id != self.id and other.is_in(answer) for other in others)

    def _tidy_text(self, text: str) -> str | None:
        """Returns a text with this fact spelt as in `forms`, or None if the fact is an identifier that it lacks.

        An identifier may be grouped differently, but not be part of a longer one.
        """
        if self.kind in IN_WORDS:
            return re.sub(r"(?<=\d)(st|nd|rd|th)\b( of\b)?", "", text)
        pattern = r"[\s\u2010-\u2015-]?".join(filter(str.isalnum, self.forms[0]))
        tidy, count = re.subn(rf"(?<![^\W_]){pattern}(?![^\W_])", self.forms[0], text, flags=re.I)
        return tidy if count else None


def invent_code(inventor: Inventor, joint: str = "-") -> str:
    return "".join(inventor.sample(string.ascii_uppercase, 2)) + joint + inventor.number(4)


def _invent_isbn(inventor: Inventor) -> list[str]:
    digits = "978" + inventor.number(9)
    check = -sum(int(digit) * (1 + 2 * (at % 2)) for at, digit in enumerate(digits)) % 10
    return [f"978-{digits[3]}-{digits[4:8]}-{digits[8:]}-{check}"]


def _invent_date(inventor: Inventor, has_year: bool) -> list[str]:
    day = date(2031, 1, 1) + timedelta(inventor.randrange(3000))
    month = _MONTHS[day.month - 1]
    forms = []
    for name in (month, month[:3]):
        forms += [f"{name} {day.day}", f"{day.day} {name}"]
    if has_year:
        return [day.isoformat(), *(f"{form} {day.year}" for form in forms)]
    return forms


def _invent_phrase(inventor: Inventor, template: str) -> str:
    return inventor.fill_template(template, read_bench_file("drift/conversation.yaml")["words"])


def _invent_address(inventor: Inventor) -> list[str]:
    address = _invent_phrase(inventor, "{count} {name} {street}")
    place, _, street = address.rpartition(" ")
    return [address, f"{place} {_SHORT_STREETS[street]}"]


# For each kind of fact, a function that invents the forms of one value.
VALUES: dict[str, Callable[[Inventor], list[str]]] = {
    "aws_account": lambda inventor: [inventor.number(12)],
    "person_name": lambda inventor: [_invent_phrase(inventor, "{first} {name}")],
    "address": _invent_address,
    "code": lambda inventor: [invent_code(inventor)],
    "book_title": lambda inventor: [_invent_phrase(inventor, "The {thing} of {name}")],
    "project_codename": lambda inventor: [_invent_phrase(inventor, "{colour} {animal}")],
    "isbn": _invent_isbn,
    "date_iso": lambda inventor: _invent_date(inventor, has_year=True),
    "birthday": lambda inventor: _invent_date(inventor, has_year=False),
    "flight_number": lambda inventor: [invent_code(inventor, "")],
    "uuid": lambda inventor: [str(uuid.UUID(int=inventor.getrandbits(128), version=4))],
    "zipcode": lambda inventor: [inventor.number(5)],
}
