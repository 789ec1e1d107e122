"""Multi-hop questions about an invented world, each with the sentences that answer it."""

from dataclasses import dataclass
from typing import Any

from cogloom.bench.benchmark import read_bench_file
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


def invent_chains(inventor: Inventor, hops: int, count: int) -> list[Chain]:
    """Invents chains with the same wording and different names, so that each is a distractor for the rest."""
    world = read_bench_file("chains.yaml")
    relations: list[dict[str, Any]] = []
    kind = inventor.choice(sorted(world))
    for _ in range(hops):
        unused = [relation for relation in world[kind] if relation not in relations]
        relations.append(inventor.choice(unused))
        kind = relations[-1]["leads_to"]
    return [_invent_chain(inventor, relations) for _ in range(count)]


def _invent_chain(inventor: Inventor, relations: list[dict[str, Any]]) -> Chain:
    names = [inventor.name() for _ in range(len(relations) + 1)]
    links = [
        Link(start, relation["asks"], answer, relation["says"].format(start, answer))
        for relation, start, answer in zip(relations, names, names[1:], strict=False)
    ]
    description = names[0]
    for relation in relations[:-1]:
        description = relation["describes"].format(description)
    return Chain(relations[-1]["asks"].format(description), links)
