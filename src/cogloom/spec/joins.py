"""Which of two branches has to wait for the other. The checks and the engine both ask here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from cogloom.spec.schema import END, NodeSpec, Target, targets_of

Split = tuple[str | None, tuple[str, ...]]  # An edge that starts branches: its node (None at the start) and its list.


class Joins:
    def __init__(self, start: Target, nodes: Mapping[str, NodeSpec]) -> None:
        self._nodes = nodes
        self.ways: dict[str | None, list[tuple[str, ...]]] = {None: [targets_of(start)]}
        self.ways |= {name: [targets_of(target) for _, target in node.ways] for name, node in nodes.items()}
        self.splits: list[Split] = [(name, way) for name, ways in self.ways.items() for way in ways if len(way) > 1]
        self._leading: dict[tuple[str, frozenset[Split]], set[str]] = {}

    def waits(self, node: str, other: str, splits: Iterable[Split]) -> bool:
        """Whether a branch that came to `node` through those splits waits for one that is at `other`.

        It waits if the other can get there in this round of any loop. A way belongs to a later round if it leads
        through a node that this branch has yet to pass, or through one of the splits again. Only a join after the
        loop waits for the latter.
        """
        if other in (node, END):
            return False
        passed = frozenset(splits)
        return (
            node == END
            or other in self._to(node, passed)
            or any(
                other in self._to(node, passed - {split})
                and node not in self._to(other, passed - {split})
                and len(self._to(node, passed).intersection(split[1])) > 1
                for split in passed
            )
        )

    def beyond_other_ways(self, node: str, taken: str, splits: Iterable[Split]) -> set[str]:
        """Returns the nodes that a node's other ways out lead to, in this round of any loop through those splits.

        `on_error` is no such way, since no approval leads there.
        """
        passed = set(splits)
        left_out = {taken.casefold(), "on_error"}
        seen = {target for keys, target in self._nodes[node].edges if keys[-1].casefold() not in left_out}
        seen -= {END, node}
        waiting = list(seen)
        for name in waiting:
            following = {target for way in self.ways[name] if (name, way) not in passed for target in way}
            new = following - seen - {END, node}
            seen |= new
            waiting += new
        return seen

    def _to(self, last: str, avoided: frozenset[Split]) -> set[str]:
        """The nodes that lead to that one without those splits, and without a node that it has yet to pass."""
        if (last, avoided) not in self._leading:
            seen, waiting = {last}, [last]
            for name in waiting:
                sources = {source for source, way in self._into[name] if (source, way) not in avoided}
                waiting += (new := sources - seen - self._yet_to_pass.get(last, set()))
                seen |= new
            self._leading[last, avoided] = seen
        return self._leading[last, avoided]

    @cached_property
    def _into(self) -> dict[str, list[tuple[str, tuple[str, ...]]]]:
        edges = defaultdict(list)
        for name in self._nodes:
            for way in self.ways[name]:
                for target in way:
                    edges[target].append((name, way))
        return edges

    @cached_property
    def _yet_to_pass(self) -> dict[str, set[str]]:
        """For each node, those on its every way to the end while nothing fails: its post-dominators."""
        passed: dict[str, set[str]] = {END: set()}
        waiting = [END]
        for later in waiting:
            for name, _ in self._into[later]:
                usual = (target for keys, target in self._nodes[name].edges if keys != ("on_error",))
                known = [passed[target] | {target} for target in usual if target in passed]
                if known and (common := set.intersection(*known)) != passed.get(name):
                    passed[name] = common
                    waiting.append(name)
        return passed
