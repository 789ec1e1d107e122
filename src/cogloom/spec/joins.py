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
        """Tells whether a branch that came to `node` through those splits waits for one that is at `other`.

        It waits if the other can get there in this round of any loop. A way belongs to a later round if it leads
        through a node that this branch has yet to pass, or through one of the splits again. Only a join after the
        loop waits for the latter.
        """
        if other in (node, END):
            return False
        passed = frozenset(splits)
        if node == END or other in self._nodes_leading_to(node, passed):
            return True
        return any(self._joins_after_loop(node, other, split, passed) for split in passed)

    def _joins_after_loop(self, node: str, other: str, split: Split, passed: frozenset[Split]) -> bool:
        """Tells whether `node` joins a split's branches after a loop in which `other` can pass that split again."""
        _, first_nodes = split
        other_splits = passed - {split}
        return (
            other in self._nodes_leading_to(node, other_splits)
            and node not in self._nodes_leading_to(other, other_splits)
            and len(self._nodes_leading_to(node, passed).intersection(first_nodes)) > 1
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

    def _nodes_leading_to(self, last: str, avoided: frozenset[Split]) -> set[str]:
        """Returns the nodes that lead to `last` through no avoided split, and no node that `last` has yet to pass."""
        if (last, avoided) not in self._leading:
            seen = {last}
            waiting = [last]
            for name in waiting:
                sources = {source for source, way in self._edges_into[name] if (source, way) not in avoided}
                new = sources - seen - self._yet_to_pass.get(last, set())
                waiting += new
                seen |= new
            self._leading[last, avoided] = seen
        return self._leading[last, avoided]

    @cached_property
    def _edges_into(self) -> dict[str, list[tuple[str, tuple[str, ...]]]]:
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
            for name, _ in self._edges_into[later]:
                usual = (target for keys, target in self._nodes[name].edges if keys != ("on_error",))
                known = [passed[target] | {target} for target in usual if target in passed]
                if not known:
                    continue
                common = set.intersection(*known)
                if common != passed.get(name):
                    passed[name] = common
                    waiting.append(name)
        return passed
