"""Filler that does not repeat: generated, or taken from a user's text."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from random import Random

from cogloom.bench.benchmark import read_bench_file
from cogloom.bench.invented_text import Inventor
from cogloom.compaction.sizes import tokens_in
from cogloom.util.errors import InputError
from cogloom.util.files import read_text
from cogloom.util.values import digest

MAX_FILE_BYTES = 32 * 2**20
_LONGEST = 240  # Characters. A needle goes between sentences, so a long one would push it off its position.
_BOOK = re.compile(
    r"\*\*\* ?START OF [^*]*\*\*\*(.*?)(?:End of (?:the )?Project Gutenberg|\*\*\* ?END OF)", re.S | re.I
)
_END = re.compile(r"(?<=[.!?])(?<!\b[MD]r\.)(?<!\bMrs\.)\s+|(?<=[.!?][\"\u201d])\s+|(?<=[。\uff01\uff1f])")


class Haystack:
    def __init__(self, file: Path | None) -> None:
        self._sentences = _read_sentences(file) if file else []
        self.digest = digest(self._sentences or read_bench_file("context/needles.yaml")["filler"])
        self.most_tokens = sum(map(tokens_in, self._sentences)) if file else None

    def sentences(self, tokens: int, seed: str) -> list[str]:
        """Returns as many sentences as fit in `tokens`. With one seed, a shorter haystack begins a longer one."""
        supply = self._rotate_sentences(seed) if self._sentences else _invent_sentences(seed)
        taken = []
        for sentence in supply:
            tokens -= tokens_in(sentence)
            if tokens < 0:
                break
            taken.append(sentence)
        return taken

    def _rotate_sentences(self, seed: str) -> list[str]:
        start = Random(seed).randrange(len(self._sentences))
        return self._sentences[start:] + self._sentences[:start]


def _invent_sentences(seed: str) -> Iterator[str]:
    """Yields sentences without end, and none twice."""
    filler = read_bench_file("context/needles.yaml")["filler"]
    inventor = Inventor(seed, is_filler=True)
    seen = set()
    while True:
        sentence = inventor.fill_template(inventor.choice(filler["sentences"]), filler["words"])
        if sentence not in seen:
            seen.add(sentence)
            yield sentence


def _read_sentences(file: Path) -> list[str]:
    text = read_text(file, MAX_FILE_BYTES)
    if book := _BOOK.search(text):
        text = book[1]
    pieces = []
    for sentence in _END.split(" ".join(text.split())):
        if len(sentence) > _LONGEST:
            pieces += textwrap.wrap(sentence, _LONGEST)
        elif sentence:
            pieces.append(sentence)
    if not pieces:
        raise InputError(f"{file} has no text. Name a long text file, or leave the haystack out.")
    return list(dict.fromkeys(pieces))
