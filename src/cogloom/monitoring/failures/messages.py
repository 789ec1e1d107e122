"""Makes an error's message general, so that two which differ only in an id, a number or a value are the same."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

_KEPT = 300  # Characters.
_VARIANTS = 4  # With this many different words in one place of a message, that place holds a value.
_PARTS = re.compile(
    r"""
      (?P<name>\b(?:node|tool)\ "[^"]*")
    | (?P<status>\b(?:HTTP|status|code|answered|errno|error)\W{0,2}\d{1,3}\b(?![-.]\w))
    | (?P<host>\b[a-z]+://[^/\s'"]+)[^\s'"]*
    | (?P<value>"[^"]*" | (?<!\w)'[^']*'(?!\w) | `[^`]*` | “[^”]*” | \{.*\} | \S+@\S+\w | (?<![\w/])(?:/[\w.-]+){2,})
    | (?<![\w-])(?:[\w-]*\d[\w-]*(?:[.,:]\d[\w-]*)*|[a-f]{8,}\b)
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


@lru_cache(maxsize=4096)
def generalise_message(message: str) -> str:
    """Returns a message with … for each id, number and quoted value. Nodes, tools, hosts and status codes stay."""
    return _PARTS.sub(_replace_part, " ".join(message[: 4 * _KEPT].split()))[:_KEPT]


def merge_variants(messages: Collection[str]) -> dict[str, str]:
    """Maps each message to a form that it shares with others which differ in one word, such as a person's name."""
    by_form = defaultdict(list)
    for message in messages:
        words = message.split()
        if len(words) < 3:
            continue
        for at, word in enumerate(words):
            if not word.endswith(":") and not word.strip(".,").isdigit():  # An error's class, or a status code.
                by_form[" ".join([*words[:at], "…", *words[at + 1 :]])].append(message)
    merged = {message: message for message in messages}
    for form, variants in sorted(by_form.items(), key=lambda item: (len(item[1]), item[0])):
        if len(variants) >= _VARIANTS:
            merged |= dict.fromkeys(variants, form)
    return merged


def _replace_part(part: re.Match[str]) -> str:
    if part["name"] or part["status"]:
        return part[0]
    if part["host"]:
        return f"{part['host'].rpartition('@')[2]}/…"
    if part[0].startswith("{"):  # A server's reply, whose words say what went wrong.
        return _PARTS.sub(_replace_part, re.sub(r"""[{}"]|'(?!\w)|(?<!\w)'""", "", part[0]))
    return "…"
