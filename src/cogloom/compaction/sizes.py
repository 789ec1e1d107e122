"""Token counts for hard budgets. With no tokenizer at hand, they lean high."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

from cogloom.core.attachments import is_attachment
from cogloom.core.messages import Message, text_of

# Roughly as tokenizers cut: ids, numbers and JSON take far more tokens than prose of the same length.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,9}|[A-Z]{1,2}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,2}|\n+|[^\x00-\x7f]")
_PER_MESSAGE, _PER_PICTURE = 4, 800


def tokens_in(text: str) -> int:
    return _remembered(text) if len(text) < 20_000 else _counted(text)


def _counted(text: str) -> int:
    return max(len(_PIECE.findall(text)), -(-(len(json.dumps(text, ensure_ascii=False)) - 2) // 4))


_remembered = lru_cache(maxsize=4096)(_counted)


def size_of(message: Message) -> int:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    pictures = sum(map(is_attachment, parts))
    others = [part for part in parts if isinstance(part, dict) and "text" not in part and not is_attachment(part)]
    frame = json.dumps({**message, "content": others or ""}, ensure_ascii=False, default=str)
    calls = " ".join(
        call["function"]["name"] + call["function"]["arguments"] for call in message.get("tool_calls") or ()
    )
    return (
        tokens_in(text_of(content))
        + max(tokens_in(calls) + _PER_MESSAGE, len(frame) // 4 + 2)
        + pictures * _PER_PICTURE
    )


def total(messages: Iterable[Message]) -> int:
    return sum(map(size_of, messages))


def clipped(text: str, tokens: int, *, from_end: bool = False) -> str:
    """As much of its start as fits, in whole words where it has words, so that no value is left half."""
    low, high = 0, min(len(text), max(tokens, 0) * 4)

    def part(length: int) -> str:
        return text[len(text) - length :] if from_end else text[:length]

    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if _counted(part(middle)) <= tokens else (low, middle - 1)
    if low == len(text):
        return text
    kept = part(low + 1)
    words = kept.split(None, 1)[1:] if from_end else kept.rsplit(None, 1)[:-1]
    return words[0] if words and len(words[0]) >= low - 80 else part(low)
