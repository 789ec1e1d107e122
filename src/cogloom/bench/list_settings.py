"""Settings that take several values, as a list or as people type them."""

from typing import Any

from pydantic import BeforeValidator

from cogloom.util.frozen import invalid


def _several(value: Any) -> list[Any]:
    """`"Start, multi_hop"` is `["start", "multi-hop"]`. The name of a file or a function is left as it is."""
    given = value if isinstance(value, list | tuple | range) else [value]
    parts = [part for each in given for part in (each.split(",") if isinstance(each, str) else [each])]
    found = [_spelt(part.strip()) if isinstance(part, str) else part for part in parts]
    if not (found := [each for at, each in enumerate(found) if each != "" and each not in found[:at]]):
        raise invalid("bad-value", "give at least one")
    return found


def _spelt(word: str) -> str:
    return word if ":" in word else word.lower().replace("_", "-")


Several = BeforeValidator(_several)
