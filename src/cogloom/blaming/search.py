"""Chooses where to intervene next, and says when the tries so far point to one visit.

Each hypothesis is that one visit is the cause, or that none is. A try that does the cause again rescues the case at
an unknown rate that is probably high, and any other try at one that is probably near zero.
"""

from collections.abc import Sequence
from math import exp, lgamma, log

_WITH, _WITHOUT = (1.5, 1), (0.5, 15)  # The two rates' Beta priors.
_NO_CAUSE = 0.25  # Before any try.
_SURE, _ENOUGH = 0.95, 0.7
_MOST_VOID = 2
Counts = tuple[float, float]  # Rescues, and tries that failed.


class Search:
    def __init__(self, redone: Sequence[set[int]], costs: Sequence[float], most: int) -> None:
        """`most` is the number of tries at one visit."""
        self._redone, self._costs, self._most = redone, costs, most
        self.outcomes: list[list[bool | None]] = [[] for _ in redone]  # None is a try that could not be scored.

    def next(self) -> int | None:
        chances, rates = self._beliefs()
        best = max(chances, key=chances.__getitem__)
        if chances[best] >= _SURE:  # The cause's own rescues are what is reported, so it gets a few.
            return best if best is not None and self.outcomes[best].count(True) < 3 and self._is_open(best) else None

        def told_by(at: int) -> float:
            """The information in one more try there."""
            each = {cause: rates[cause][cause not in self._redone[at]] for cause in chances}
            overall = sum(chances[cause] * rate for cause, rate in each.items())
            return _entropy(overall) - sum(chances[cause] * _entropy(rate) for cause, rate in each.items())

        told = {at: value for at in range(len(self.outcomes)) if self._is_open(at) and (value := told_by(at)) > 0.02}
        return max(told, key=lambda at: told[at] / self._costs[at], default=None)

    @property
    def cause(self) -> int | None:
        chances, _ = self._beliefs()
        best = max(chances, key=chances.__getitem__)
        has_rescues = best is not None and self.outcomes[best].count(True) >= min(2, self._most)
        return best if has_rescues and (chances[best] >= _ENOUGH or self._most == 1) else None

    def _is_open(self, at: int) -> bool:
        return len(self.outcomes[at]) < self._most and not self._is_void(at)

    def _is_void(self, at: int) -> bool:
        return set(self.outcomes[at]) == {None} and len(self.outcomes[at]) >= min(_MOST_VOID, self._most)

    def _beliefs(self) -> tuple[dict[int | None, float], dict[int | None, tuple[float, ...]]]:
        """By hypothesis, its probability, and the two rates that it expects."""
        tried = {at: (each.count(True), each.count(False)) for at, each in enumerate(self.outcomes) if each}
        causes = [at for at in range(len(self.outcomes)) if not self._is_void(at)]
        weights, rates = dict[int | None, float](), dict[int | None, tuple[float, ...]]()
        for cause in (*causes, None):
            sides = [
                _added(prior, [counts for at, counts in tried.items() if (cause in self._redone[at]) == is_redone])
                for prior, is_redone in ((_WITH, True), (_WITHOUT, False))
            ]
            before = _NO_CAUSE if cause is None else (1 - _NO_CAUSE) / len(causes)
            weights[cause] = log(before) + sum(lgamma(a) + lgamma(b) - lgamma(a + b) for a, b in sides)
            rates[cause] = tuple(a / (a + b) for a, b in sides)
        top = max(weights.values())
        total = sum(exp(weight - top) for weight in weights.values())
        return {cause: exp(weight - top) / total for cause, weight in weights.items()}, rates


def _added(prior: Counts, counts: Sequence[Counts]) -> Counts:
    return prior[0] + sum(each[0] for each in counts), prior[1] + sum(each[1] for each in counts)


def _entropy(chance: float) -> float:
    return -(chance * log(chance) + (1 - chance) * log(1 - chance))
