"""Matches users' regular expressions. Python's own could hold the whole process for hours, even against Ctrl-C."""

import re

SECONDS = 2


def is_found(pattern: str | re.Pattern[str], text: str) -> bool:
    """Whether a text has a match for a pattern. Raises ValueError if the pattern is wrong, or too slow on this text."""
    import regex

    if isinstance(pattern, str):
        source = pattern
        flags = 0
    else:
        source = pattern.pattern
        # The two libraries give their flags the same names, but not always the same values.
        flags = sum(getattr(regex, name) for name in "AIMSX" if pattern.flags & getattr(re, name))
    try:
        return regex.search(source, text, flags, concurrent=True, timeout=SECONDS) is not None
    except TimeoutError:
        raise ValueError(f"the pattern {source} took more than {SECONDS} s. Avoid a repeat inside a repeat") from None
    except regex.error as error:
        raise ValueError(f"the pattern {source} is wrong: {error}") from None
