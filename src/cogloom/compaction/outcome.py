"""What a compaction did, worked out by comparing its result with the originals."""

from collections.abc import Iterable, Sequence

from cogloom.compaction.exact import MINOR, Value, is_in, texts_of, values_in
from cogloom.compaction.notes import Notes
from cogloom.core.messages import Message
from cogloom.util.frozen import Frozen


class Compaction(Frozen):
    messages: list[Message]
    original_tokens: int
    compacted_tokens: int
    missing: list[str]  # Exact values of the originals that are not in `messages`.
    error: str | None = None


def values_of(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(value.text for text in texts for value in _values_in(text) if value.rank < MINOR))


def _values_in(text: str) -> list[Value]:
    notes = Notes.read({"role": "user", "content": text})
    return [value for _, values in notes.values for value in values] if notes else values_in(text)


def all_texts(messages: Sequence[Message]) -> list[str]:
    return [text for message in messages for text in texts_of(message)]


def absent(values: Iterable[str], texts: Iterable[str]) -> list[str]:
    text = "\n".join(texts)
    return [value for value in values if not is_in(value, text)]
