"""Which of two branches has to wait for the other. The checks and the engine both ask here."""

from collections.abc import Iterable, Mapping

from cogloom.spec.schema import END, NodeSpec, Target, targets_of

Split = tuple[str | None, tuple[str, ...]]  # An edge that starts branches: its node (None at the start) and its list.


class Joins:
    def __init__(self, start: Target, nodes: Mapping[str, NodeSpec]) -> None:
        self.ways: dict[str | None, list[tuple[str, ...]]] = {None: [targets_of(start)]}
        self.ways |= {name: [targets_of(target) for _, target in node.ways] for name, node in nodes.items()}
        self.splits: list[Split] = [(name, way) for name, ways in self.ways.items() for way in ways if len(way) > 1]
        self._reached: dict[tuple[str, frozenset[Split]], set[str]] = {}

    def waits(self, node: str, other: str, splits: Iterable[Split]) -> bool:
        """Whether a branch that came to `node` through those splits waits for one that is at `other`.

        It waits if the other can get there. A way that leads through one of the splits again is the next round of a
        loop, which only a join after that loop waits for.
        """
        if other in (node, END):
            return False
        passed = frozenset(splits)
        return (
            node == END
            or node in self._from(other, passed)
            or any(
                node in self._from(other, passed - {split})
                and other not in self._from(node, passed - {split})
                and sum(node in self._from(first, passed) for first in split[1]) > 1
                for split in passed
            )
        )

    def _from(self, first: str, avoided: frozenset[Split]) -> set[str]:
        if (first, avoided) not in self._reached:
            seen, waiting = {first}, [first]
            for name in waiting:
                ways = (way for way in self.ways.get(name, ()) if (name, way) not in avoided)
                waiting += (new := {target for way in ways for target in way} - seen)
                seen |= new
            self._reached[first, avoided] = seen
        return self._reached[first, avoided]
