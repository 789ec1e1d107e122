"""One task of the context benchmark: what is planted, where, and what is asked."""

from dataclasses import dataclass
from random import Random
from typing import Literal

from cogloom.bench.benchmark import read_bench_file
from cogloom.bench.chains import invent_chains
from cogloom.bench.context.haystack import Haystack
from cogloom.bench.invented_text import Inventor
from cogloom.compaction.sizes import tokens_in
from cogloom.util.frozen import Frozen

Kind = Literal["basic", "semantic", "multi-hop"]
Position = Literal["start", "early", "middle", "late", "end"]
BANDS: dict[Position, tuple[float, float]] = {
    "start": (0, 0.1),
    "early": (0.1, 0.3),
    "middle": (0.4, 0.6),
    "late": (0.7, 0.9),
    "end": (0.9, 1),
}
_CANDIDATES = 3  # The needle and two distractors.


class Task(Frozen):
    """What the probe needs to build the context. It does not say which sentence is the needle."""

    length: int
    position: Position
    filler_seed: str
    planted: list[str]
    question: str

    def context(self, haystack: Haystack) -> str:
        """Returns the filler with the planted sentences in it.

        The distractors share the needle's band, so that none is nearer to the question by chance.
        """
        sentences = haystack.sentences(self.length - sum(map(tokens_in, self.planted)), self.filler_seed)
        rng = Random(self.question + self.planted[0])
        low, high = BANDS[self.position]
        places = sorted(round(rng.uniform(low, high) * len(sentences)) for _ in self.planted)
        for place, sentence in reversed(list(zip(places, self.planted, strict=True))):
            sentences.insert(place, sentence)
        return " ".join(sentences)


@dataclass(frozen=True)
class Needle:
    sentences: list[str]  # To be planted. They include the distractors'.
    question: str
    answers: list[str]  # The right one, and then the distractors'.


def invent_needle(kind: Kind, hops: int | None, inventor: Inventor) -> Needle:
    if kind == "multi-hop":
        needle = _invent_multi_hop(inventor, hops or 1)
    elif kind == "semantic":
        needle = _invent_semantic(inventor)
    else:
        needle = _invent_basic(inventor)
    inventor.shuffle(needle.sentences)
    return needle


def _invent_multi_hop(inventor: Inventor, hops: int) -> Needle:
    chains = invent_chains(inventor, hops, _CANDIDATES)
    sentences = [link.sentence for chain in chains for link in chain.links]
    return Needle(sentences, chains[0].question, [chain.links[-1].answer for chain in chains])


def _invent_semantic(inventor: Inventor) -> Needle:
    pairs = inventor.sample(read_bench_file("context/needles.yaml")["semantic"], _CANDIDATES)
    answers = [inventor.name() for _ in pairs]
    sentences = [statement.format(answer) for (statement, _), answer in zip(pairs, answers, strict=True)]
    _, question = pairs[0]
    return Needle(sentences, question, answers)


def _invent_basic(inventor: Inventor) -> Needle:
    statement, question = inventor.choice(read_bench_file("context/needles.yaml")["basic"])
    names = [inventor.name() for _ in range(_CANDIDATES)]
    answers = [inventor.number() for _ in range(_CANDIDATES)]
    sentences = [statement.format(name, answer) for name, answer in zip(names, answers, strict=True)]
    return Needle(sentences, question.format(names[0]), answers)
