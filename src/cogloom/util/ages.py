"""Reads an age such as 30d, or a date, as an instant."""

import re
import time
from datetime import datetime

from cogloom.util.errors import InputError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "w": 604800}


def instant_of(given: str, flag: str) -> float:
    """Returns the instant that an age or a date names, in seconds since 1970. Raises InputError, naming `flag`."""
    if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw]?)", given.lower()):
        return time.time() - float(age[1]) * _SECONDS.get(age[2], 86400)
    try:
        return datetime.fromisoformat(given).timestamp()
    except (ValueError, OverflowError):
        forms = "a number and one of s, m, h, d and w, as in 30d, or a date such as 2026-01-31"
        raise InputError(f'{flag} takes {forms}, not "{given}".') from None
