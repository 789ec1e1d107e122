"""Token counts for hard budgets. With no tokenizer at hand, they lean high."""

import json
import math
import re
from collections.abc import Iterable
from functools import lru_cache

from cogloom.core.attachments import is_attachment
from cogloom.core.messages import Message, text_of

# Roughly as tokenizers cut: ids, numbers and JSON take far more tokens than prose of the same length.
_PIECE = re.compile(r"[A-Z]?[a-z]{1,9}|[A-Z]{1,2}|[0-9]{1,3}|[!-/:-@\[-`{-~]{1,2}|\n+|[^\x00-\x7f]")
_PER_MESSAGE = 4
PER_PICTURE = 800


def tokens_in(text: str) -> int:
    if len(text) < 20_000:
        return _count_tokens_cached(text)
    return _count_tokens(text)


def _count_tokens(text: str) -> int:
    pieces = len(_PIECE.findall(text))
    characters_in_json = len(json.dumps(text, ensure_ascii=False)) - 2  # Without the quotes.
    return max(pieces, math.ceil(characters_in_json / 4))


_count_tokens_cached = lru_cache(maxsize=4096)(_count_tokens)


def size_of(message: Message) -> int:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    pictures = sum(map(is_attachment, parts))
    others = [part for part in parts if isinstance(part, dict) and "text" not in part and not is_attachment(part)]
    frame = json.dumps({**message, "content": others or ""}, ensure_ascii=False, default=str)
    calls = message.get("tool_calls") or ()
    text_of_calls = " ".join(call["function"]["name"] + call["function"]["arguments"] for call in calls)
    around_text = max(tokens_in(text_of_calls) + _PER_MESSAGE, len(frame) // 4 + 2)
    return tokens_in(text_of(content)) + around_text + pictures * PER_PICTURE


def total(messages: Iterable[Message]) -> int:
    return sum(map(size_of, messages))


def clip_to_tokens(text: str, tokens: int, *, from_end: bool = False) -> str:
    """Returns as much of the text's start, or of its end, as fits in `tokens`.

    It keeps whole words where the text has words, so that no value is left half.
    """

    def part(length: int) -> str:
        return text[len(text) - length :] if from_end else text[:length]

    low = 0
    high = min(len(text), max(tokens, 0) * 4)
    while low < high:
        middle = (low + high + 1) // 2
        if _count_tokens(part(middle)) <= tokens:
            low = middle
        else:
            high = middle - 1
    if low == len(text):
        return text

    one_too_long = part(low + 1)
    whole_words = one_too_long.split(None, 1)[1:] if from_end else one_too_long.rsplit(None, 1)[:-1]
    if whole_words and len(whole_words[0]) >= low - 80:
        return whole_words[0]
    return part(low)
