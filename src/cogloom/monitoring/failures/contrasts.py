"""Finds what sets two complaints apart although an embedder puts them close, as with "too long" and "too short".

The words that it knows are English.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from itertools import combinations

from cogloom.models.embeddings import Vectors
from cogloom.util.words import terms

Side = tuple[str, bool]  # A topic, such as a stem or a scale, and which way it is meant.
# Each line has the words for one end of a scale, and then those for the other.
_SCALES = """
long longer lengthy wordy verbose rambling much many | short shorter brief terse curt concise little few fewer
slow slowly | fast quick quickly rushed
late later | early earlier
high higher expensive overcharged | low lower cheap undercharged
big large huge | small tiny
formal stiff | informal casual
complex complicated technical | simple basic simplistic
vague general generic | specific detailed
strict cautious | lenient reckless
loud | quiet
hot | cold
accepted approved allowed granted | rejected refused denied declined blocked
added | removed deleted
enabled | disabled
increased raised | decreased reduced lowered
"""
_NEGATIONS = frozenset(
    """no not never cannot without unable fail fails failed refuse refuses refused
    cant wont dont didnt doesnt isnt wasnt hasnt havent couldnt wouldnt""".split()  # noqa: SIM905
)
_WISHES = frozenset("more be make want wanted need needs should please keep".split())  # noqa: SIM905
_LIGHT = frozenset(terms("get got even ever yet really actually just"))  # A negation passes over these.
_CLAUSES = re.compile(r"[.,;:!?]|\b(?:but|and|although|though|while|when|because)\b")
_CONTRACTED_NOT = re.compile("n['\u2019]t\\b")
_WORDS = re.compile(r"\w+")
_SYNONYMOUS = 0.85  # Texts that differ in one word, and are this similar, say the same.
_VALUES = 4
_LONGEST_SWAP = 12  # Words.
_PREVAILING = 0.8  # The share of a group's mentions that must agree, for the group to take that side.
_USUAL = 0.3  # The share of a group's texts that must mention something, for it to be what the group is about.
_USUAL_OF_SCALE = 0.1  # A scale's words say so more surely than a negation does.


@dataclass
class Stance:
    """What some texts affirm and deny, with the number of texts that do each."""

    judge: str | None = None
    texts: int = 1
    sides: Counter[Side] = field(default_factory=Counter)

    def join(self, other: "Stance") -> "Stance":
        sides = self.sides.copy()
        sides.update(other.sides)
        return Stance(self.judge or other.judge, self.texts + other.texts, sides)

    def opposes(self, other: "Stance") -> bool:
        """Tells whether the two take opposite sides on what both are about, or come from different evaluators."""
        if self.judge and other.judge and self.judge != other.judge:
            return True
        fewer, more = sorted([self, other], key=lambda stance: len(stance.sides))
        return any(more.takes(topic, not way) and fewer.takes(topic, way) for topic, way in fewer.sides)

    def takes(self, topic: str, way: bool) -> bool:
        count = self.sides.get((topic, way), 0)
        usual = _USUAL_OF_SCALE if topic in _scales() else _USUAL
        return count >= usual * self.texts and count >= _PREVAILING * (count + self.sides[topic, not way])


def read_stances(texts: Sequence[str], judges: Sequence[str | None], vectors: Vectors) -> list[Stance]:
    """Returns the stance of each text, given in lower case with its evaluator's name, if any, and its embedding."""
    stances = []
    for text, judge in zip(texts, judges, strict=True):
        sides: set[Side] = set()
        for clause in _CLAUSES.split(_CONTRACTED_NOT.sub(" not", text)):
            sides.update(_read_clause(_WORDS.findall(clause)))
        stances.append(Stance(judge, 1, Counter(sides)))
    for first, second in _find_swaps(texts, stances):
        if vectors[first] @ vectors[second] < _SYNONYMOUS:
            topic = f"text {first} and not text {second}"
            stances[first].sides[topic, True] = 1
            stances[second].sides[topic, False] = 1
    return stances


def _find_swaps(texts: Sequence[str], stances: Sequence[Stance]) -> list[tuple[int, int]]:
    """Returns the pairs of texts that differ in one word, as "wrong delivery date" and "wrong delivery address" do.

    A place that many different words take holds a value, such as a product's name, and sets nothing apart.
    """
    by_rest: dict[tuple[frozenset[Side], int], dict[Side, int]] = defaultdict(dict)
    for at, stance in enumerate(stances):
        sides = frozenset(stance.sides)
        if 2 <= len(sides) <= _LONGEST_SWAP:
            # One word in common is too little to show a swap, unless the texts are also of one length.
            length = len(texts[at].split()) if len(sides) == 2 else 0
            for side in sorted(sides):
                by_rest[sides - {side}, length].setdefault(side, at)
    few = (variants for variants in by_rest.values() if 1 < len(variants) < _VALUES)
    return [pair for variants in few for pair in combinations(variants.values(), 2)]


def _read_clause(words: list[str]) -> list[Side]:
    sides = []
    is_negated = False
    is_wished = False
    for word in words:
        if word in _ends():
            scale, way = _ends()[word]
            is_reversed = is_negated or (is_wished and "too" not in words)  # "Be brief" says that it was long.
            sides.append((scale, way != is_reversed))
        is_wished = is_wished or word in _WISHES
        if word in _NEGATIONS:
            is_negated = True
            continue
        for stem in _stems_of(word):
            sides.append((stem, not is_negated))
            is_negated = False
    return sides


@lru_cache(maxsize=50_000)
def _stems_of(word: str) -> list[str]:
    return [stem for stem in terms(word) if stem not in _LIGHT]


@cache
def _scales() -> frozenset[str]:
    return frozenset(_SCALES.strip().splitlines())


@cache
def _ends() -> dict[str, Side]:
    """Returns each word's scale, and whether it is at the scale's first end."""
    ends: dict[str, Side] = {}
    for scale in _scales():
        first, second = scale.split("|")
        ends |= dict.fromkeys(first.split(), (scale, True))
        ends |= dict.fromkeys(second.split(), (scale, False))
    return ends
