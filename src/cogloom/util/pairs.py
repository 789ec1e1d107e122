"""Reads texts of the form KEY=VALUE."""

from collections.abc import Iterable

from cogloom.util.errors import InputError


def parse_pairs(given: Iterable[str], flag: str, form: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise InputError(f'{flag} takes {form}, not "{text}".')
        if found.setdefault(name.strip(), value) != value:
            raise InputError(f'{flag} is given twice for "{name.strip()}". Keep one.')
    return found
