"""What a compaction did, worked out by comparing its result with the originals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cogloom.compaction.exact import MINOR, Value, is_in, texts_of, values_in
from cogloom.compaction.notes import Notes
from cogloom.core.messages import Message
from cogloom.util.frozen import Frozen

_MOST_IN_AN_EVENT = 100


@dataclass(frozen=True)
class Losses:
    """Where the originals' exact values are after a compaction."""

    in_context: int
    by_recall: int  # Only in memory.
    lost: list[str]  # In neither.

    @property
    def lost_for_event(self) -> list[str]:
        """As many of the lost values as a `compacted` event lists."""
        return self.lost[:_MOST_IN_AN_EVENT]


@dataclass(frozen=True)
class Fitted:
    """A conversation as a strategy left it."""

    messages: list[Message]
    originals: Sequence[Message]
    error: str | None = None  # What went wrong on the way. The messages can be used all the same.

    def count_losses(self) -> Losses:
        """Looks for each exact value of the originals in the result. That is slow, so it is done only on request."""
        return count_losses(all_texts(self.originals), all_texts(self.messages))


class Compaction(Frozen):
    messages: list[Message]
    original_tokens: int
    compacted_tokens: int
    missing: list[str]  # Exact values of the originals that are not in `messages`.
    error: str | None = None


def count_losses(originals: Iterable[str], in_context: Iterable[str], recallable: Iterable[str] = ()) -> Losses:
    """Looks for each exact value of the original texts in the context, and then in what can be recalled."""
    values = _important_values(originals)
    out_of_context = find_absent(values, in_context)
    lost = find_absent(out_of_context, recallable)
    return Losses(in_context=len(values) - len(out_of_context), by_recall=len(out_of_context) - len(lost), lost=lost)


def _important_values(texts: Iterable[str]) -> list[str]:
    values = (value for text in texts for value in _values_in_text_or_notes(text))
    return list(dict.fromkeys(value.text for value in values if value.rank < MINOR))


def _values_in_text_or_notes(text: str) -> list[Value]:
    notes = Notes.read({"role": "user", "content": text})
    if notes is None:
        return values_in(text)
    return [value for _, values in notes.values for value in values]


def all_texts(messages: Sequence[Message]) -> list[str]:
    return [text for message in messages for text in texts_of(message)]


def find_absent(values: Iterable[str], texts: Iterable[str]) -> list[str]:
    """Returns the values that are in none of the texts."""
    text = "\n".join(texts)
    return [value for value in values if not is_in(value, text)]
