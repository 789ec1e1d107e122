"""Settings that take several values, as a list or as people type them."""

from typing import Any

from pydantic import BeforeValidator

from cogloom.util.frozen import value_error


def _parse_several(value: Any) -> list[Any]:
    """Returns a setting's values as a list with no repeats: `"Start, multi_hop"` is `["start", "multi-hop"]`."""
    given = value if isinstance(value, list | tuple | range) else [value]
    parts: list[Any] = []
    for item in given:
        if isinstance(item, str):
            parts += [_normalise_word(word.strip()) for word in item.split(",")]
        else:
            parts.append(item)
    values = []
    for part in parts:
        if part != "" and part not in values:
            values.append(part)
    if not values:
        raise value_error("bad-value", "give at least one")
    return values


def _normalise_word(word: str) -> str:
    if ":" in word:  # It names a file or a function.
        return word
    return word.lower().replace("_", "-")


Several = BeforeValidator(_parse_several)
