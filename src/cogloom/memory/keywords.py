"""BM25 scores for a growing list of texts."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]
_SATURATION = 1.2
_MAX_QUERY_TERMS = 200


class Keywords:
    """An index of words that scores every text against a query.

    SQLite's FTS5 would do for the best few. Ranking needs every text's score, and from one user's words alone.
    """

    def __init__(self, length_penalty: float) -> None:
        self._penalty = length_penalty
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("i"))  # Position, count, position, ...
        self._lengths = array("i")

    def __len__(self) -> int:
        return len(self._lengths)

    def append(self, terms: list[str]) -> None:
        for term, count in Counter(terms).items():
            self._postings[term].extend((len(self), count))
        self._lengths.append(len(terms))

    def scores(self, terms: Iterable[str]) -> Scores:
        lengths = np.array(self._lengths)
        total = np.zeros(len(self))
        known_terms = [term for term in dict.fromkeys(terms) if term in self._postings]
        for term in known_terms[:_MAX_QUERY_TERMS]:
            at, counts = np.array(self._postings[term]).reshape(-1, 2).T
            rarity = math.log(1 + (len(self) - len(at) + 0.5) / (len(at) + 0.5))
            damping = _SATURATION * (1 - self._penalty + self._penalty * lengths[at] / lengths.mean())
            total[at] += rarity * counts * (_SATURATION + 1) / (counts + damping)
        return total
