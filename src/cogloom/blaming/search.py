"""Chooses where to intervene next, and says when the tries so far point to one visit.

Each hypothesis is that one visit is the cause, or that none is. A try that does the cause again rescues the case at
an unknown rate that is probably high, and any other try at one that is probably near zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, lgamma, log

_NO_CAUSE = 0.25  # The chance of that, before any try.
_SURE = 0.95  # The chance at which the search stops.
_ENOUGH = 0.7  # The chance at which a visit is named.
_LEAST_INFORMATION = 0.02  # That a try must promise, in nats.
_MOST_UNSCORED = 2  # Tries at a visit that has no scored one.
Hypothesis = int | None  # The point that is the cause, or None if there is no cause.


@dataclass(frozen=True)
class _Beta:
    """What is believed of a rate of rescue, as a Beta distribution."""

    rescues: float
    failures: float

    def after(self, outcomes: Sequence[bool | None]) -> "_Beta":
        return _Beta(self.rescues + outcomes.count(True), self.failures + outcomes.count(False))

    @property
    def mean(self) -> float:
        return self.rescues / (self.rescues + self.failures)

    @property
    def log_normaliser(self) -> float:
        return lgamma(self.rescues) + lgamma(self.failures) - lgamma(self.rescues + self.failures)


_WITH_THE_CAUSE = _Beta(1.5, 1)
_WITHOUT_THE_CAUSE = _Beta(0.5, 15)


@dataclass(frozen=True)
class _Belief:
    """The chance of one hypothesis, and the rates of rescue that it expects."""

    chance: float
    rate_with: float  # Of a try that does the cause again.
    rate_without: float


class Search:
    """The search among one case's points, which are known by their index. Its caller adds to `outcomes`."""

    def __init__(self, redone: Sequence[set[int]], costs: Sequence[float], most_tries: int) -> None:
        """For a try at each point, `redone` has the points that it does again. `most_tries` is for one point."""
        self._redone = redone
        self._costs = costs
        self._most_tries = most_tries
        self.outcomes: list[list[bool | None]] = [[] for _ in redone]  # None is a try that could not be scored.

    def choose_point(self) -> int | None:
        """Returns the point at which a try tells most for its cost, or None if the search is over."""
        beliefs = self._beliefs()
        best = _likeliest(beliefs)
        if beliefs[best].chance >= _SURE:  # The cause's own rescues are what is reported, so it gets a few.
            if best is not None and self.outcomes[best].count(True) < 3 and self._is_open(best):
                return best
            return None
        worth = {}
        for at in filter(self._is_open, range(len(self.outcomes))):
            information = self._information_at(at, beliefs)
            if information > _LEAST_INFORMATION:
                worth[at] = information / self._costs[at]
        return max(worth, key=worth.__getitem__, default=None)

    @property
    def cause(self) -> int | None:
        """The point that the tries so far show to be the cause, if they show one."""
        beliefs = self._beliefs()
        best = _likeliest(beliefs)
        if best is None or self.outcomes[best].count(True) < min(2, self._most_tries):
            return None
        if beliefs[best].chance >= _ENOUGH or self._most_tries == 1:
            return best
        return None

    def _information_at(self, at: int, beliefs: dict[Hypothesis, _Belief]) -> float:
        """Returns the information in one more try at a point."""
        chances_and_rates = []
        for cause, belief in beliefs.items():
            rate = belief.rate_with if cause in self._redone[at] else belief.rate_without
            chances_and_rates.append((belief.chance, rate))
        overall = sum(chance * rate for chance, rate in chances_and_rates)
        return _entropy(overall) - sum(chance * _entropy(rate) for chance, rate in chances_and_rates)

    def _is_open(self, at: int) -> bool:
        return len(self.outcomes[at]) < self._most_tries and not self._cannot_be_scored(at)

    def _cannot_be_scored(self, at: int) -> bool:
        outcomes = self.outcomes[at]
        return set(outcomes) == {None} and len(outcomes) >= min(_MOST_UNSCORED, self._most_tries)

    def _beliefs(self) -> dict[Hypothesis, _Belief]:
        causes = [at for at in range(len(self.outcomes)) if not self._cannot_be_scored(at)]
        tried = [at for at, outcomes in enumerate(self.outcomes) if outcomes]
        rates = {cause: self._rates_given(cause, tried) for cause in (*causes, None)}
        log_weights = {}
        for cause, (with_cause, without_cause) in rates.items():
            prior = _NO_CAUSE if cause is None else (1 - _NO_CAUSE) / len(causes)
            log_weights[cause] = log(prior) + (with_cause.log_normaliser + without_cause.log_normaliser)
        top = max(log_weights.values())
        total = sum(exp(weight - top) for weight in log_weights.values())
        return {
            cause: _Belief(exp(log_weights[cause] - top) / total, with_cause.mean, without_cause.mean)
            for cause, (with_cause, without_cause) in rates.items()
        }

    def _rates_given(self, cause: Hypothesis, tried: Sequence[int]) -> tuple[_Beta, _Beta]:
        """Returns the rates of rescue of the tries that did `cause` again, and of the others."""
        with_cause: list[bool | None] = []
        without_cause: list[bool | None] = []
        for at in tried:
            if cause in self._redone[at]:
                with_cause += self.outcomes[at]
            else:
                without_cause += self.outcomes[at]
        return _WITH_THE_CAUSE.after(with_cause), _WITHOUT_THE_CAUSE.after(without_cause)


def _likeliest(beliefs: dict[Hypothesis, _Belief]) -> Hypothesis:
    return max(beliefs, key=lambda cause: beliefs[cause].chance)


def _entropy(chance: float) -> float:
    return -(chance * log(chance) + (1 - chance) * log(1 - chance))
