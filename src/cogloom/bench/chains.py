"""Multi-hop questions about an invented world, each with the sentences that answer it."""

from dataclasses import dataclass
from typing import Any

from cogloom.bench.benchmark import material
from cogloom.bench.invented_text import Inventor


@dataclass(frozen=True)
class Link:
    start: str
    question: str  # With {} in the place of `start`.
    answer: str
    sentence: str


@dataclass(frozen=True)
class Chain:
    question: str
    links: list[Link]


def chains(inventor: Inventor, hops: int, count: int) -> list[Chain]:
    """They have the same wording and other names, so that each is a distractor for the rest."""
    world, relations = material("chains.yaml"), list[dict[str, Any]]()
    kind = inventor.choice(sorted(world))
    for _ in range(hops):
        relations.append(inventor.choice([each for each in world[kind] if each not in relations]))
        kind = relations[-1]["leads_to"]
    return [_chain(inventor, relations) for _ in range(count)]


def _chain(inventor: Inventor, relations: list[dict[str, Any]]) -> Chain:
    names = [inventor.name() for _ in range(len(relations) + 1)]
    links = [
        Link(start, each["asks"], answer, each["says"].format(start, answer))
        for each, start, answer in zip(relations, names, names[1:], strict=False)
    ]
    described = names[0]
    for each in relations[:-1]:
        described = each["describes"].format(described)
    return Chain(relations[-1]["asks"].format(described), links)
