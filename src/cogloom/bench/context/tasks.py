"""One task of the context benchmark: what is planted, where, and what is asked."""

from random import Random
from typing import Literal

from cogloom.bench.benchmark import material
from cogloom.bench.chains import chains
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
_DISTRACTORS = 2


class Task(Frozen):
    """What the probe needs to build the context. It does not say which sentence is the needle."""

    length: int
    position: Position
    filler_seed: str
    planted: list[str]
    question: str

    def context(self, haystack: Haystack) -> str:
        """The distractors share the needle's band, so that none is nearer to the question by chance."""
        sentences = haystack.sentences(self.length - sum(map(tokens_in, self.planted)), self.filler_seed)
        rng, (low, high) = Random(self.question + self.planted[0]), BANDS[self.position]
        places = sorted(round(rng.uniform(low, high) * len(sentences)) for _ in self.planted)
        for place, sentence in reversed(list(zip(places, self.planted, strict=True))):
            sentences.insert(place, sentence)
        return " ".join(sentences)


def needle(kind: Kind, hops: int | None, inventor: Inventor) -> tuple[list[str], str, list[str]]:
    """The sentences to plant, the question, and the answer followed by the distractors' answers."""
    count = 1 + _DISTRACTORS
    if kind == "multi-hop":
        made = chains(inventor, hops or 1, count)
        planted = [link.sentence for chain in made for link in chain.links]
        question, answers = made[0].question, [chain.links[-1].answer for chain in made]
    elif kind == "semantic":
        pairs = inventor.sample(material("context/needles.yaml")["semantic"], count)
        answers = [inventor.name() for _ in pairs]
        planted, question = [says.format(name) for (says, _), name in zip(pairs, answers, strict=True)], pairs[0][1]
    else:
        says, asks = inventor.choice(material("context/needles.yaml")["basic"])
        names, answers = [inventor.name() for _ in range(count)], [inventor.number() for _ in range(count)]
        planted, question = list(map(says.format, names, answers)), asks.format(names[0])
    inventor.shuffle(planted)
    return planted, question, answers
