"""Two texts, with the words marked in which they differ."""

import re
from difflib import SequenceMatcher

from cogloom.viewer.blocks import Block

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese, in which each character counts as a word.
_WORD = re.compile(rf"(?:[^\W{_UNSPACED}]+|\S)\s*|\s+")
_MOST_WORDS = 5000  # The time grows with the square of this. Past it, all between the common ends is marked.


def mark_differences(before: str, after: str, *, is_folded: bool = True) -> tuple[Block, Block]:
    """Returns the first text with what was taken out marked, and the second with what was put in.

    If `is_folded`, the page shortens each long stretch until the reader asks for it.
    """
    old_words = _WORD.findall(before)
    new_words = _WORD.findall(after)
    old_pieces = []
    new_pieces = []
    old_end = 0
    new_end = 0
    for old_start, new_start, length in _find_common_stretches(old_words, new_words):
        old_pieces.append(("removed", "".join(old_words[old_end:old_start])))
        new_pieces.append(("added", "".join(new_words[new_end:new_start])))
        old_end = old_start + length
        new_end = new_start + length
        old_pieces.append(("same", "".join(old_words[old_start:old_end])))
        new_pieces.append(("same", "".join(new_words[new_start:new_end])))
    return _as_block(old_pieces, is_folded), _as_block(new_pieces, is_folded)


def _find_common_stretches(old_words: list[str], new_words: list[str]) -> list[tuple[int, int, int]]:
    """Returns each stretch's start in both lists, and its length. The last one reaches the end of both."""
    old = [word.rstrip() for word in old_words]
    new = [word.rstrip() for word in new_words]
    head = _count_common(old, new)
    tail = _count_common(old[head:][::-1], new[head:][::-1])
    if not _has_a_word(old[len(old) - tail :]):  # The last full stop may belong with an earlier one.
        tail = 0
    old_middle = old[head : len(old) - tail]
    new_middle = new[head : len(new) - tail]
    stretches = [(0, 0, head)]
    if max(len(old_middle), len(new_middle)) <= _MOST_WORDS:
        for match in SequenceMatcher(None, old_middle, new_middle).get_matching_blocks():
            ends_both = match.a + match.size == len(old_middle) and match.b + match.size == len(new_middle)
            # A comma that two unlike sentences share would only cut them up.
            if ends_both or _has_a_word(old_middle[match.a : match.a + match.size]):
                stretches.append((head + match.a, head + match.b, match.size))
    return [*stretches, (len(old) - tail, len(new) - tail, tail)]


def _has_a_word(words: list[str]) -> bool:
    return any(word.isalnum() for word in words)


def _count_common(one: list[str], other: list[str]) -> int:
    """Counts the words with which both lists begin."""
    for count, (word, other_word) in enumerate(zip(one, other, strict=False)):
        if word != other_word:
            return count
    return min(len(one), len(other))


def _as_block(pieces: list[tuple[str, str]], is_folded: bool) -> Block:
    return {"kind": "word_diff", "pieces": [piece for piece in pieces if piece[1]], "is_folded": is_folded}
