"""Filler that does not repeat: generated, or taken from a user's text."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from random import Random

from cogloom.bench.benchmark import material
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
        self._sentences = _sentences_in(file) if file else []
        self.digest = digest(self._sentences or material("context/needles.yaml")["filler"])
        self.most_tokens = sum(map(tokens_in, self._sentences)) if file else None

    def sentences(self, tokens: int, seed: str) -> list[str]:
        """With one seed, a shorter haystack is the start of a longer one."""
        taken = []
        for sentence in self._endless(seed):
            if (tokens := tokens - tokens_in(sentence)) < 0:
                break
            taken.append(sentence)
        return taken

    def _endless(self, seed: str) -> Iterator[str]:
        if self._sentences:
            start = Random(seed).randrange(len(self._sentences))
            yield from (*self._sentences[start:], *self._sentences[:start])
            return
        filler, inventor, seen = material("context/needles.yaml")["filler"], Inventor(seed, is_filler=True), set()
        while True:
            if (sentence := inventor.filled(inventor.choice(filler["sentences"]), filler["words"])) not in seen:
                seen.add(sentence)
                yield sentence


def _sentences_in(file: Path) -> list[str]:
    text = read_text(file, MAX_FILE_BYTES)
    text = book[1] if (book := _BOOK.search(text)) else text
    sentences = (each for each in _END.split(" ".join(text.split())) if each)
    pieces = (piece for each in sentences for piece in (textwrap.wrap(each, _LONGEST) if each[_LONGEST:] else [each]))
    if not (found := list(dict.fromkeys(pieces))):
        raise InputError(f"{file} has no text. Name a long text file, or leave the haystack out.")
    return found
