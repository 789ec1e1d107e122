"""Says how often chance alone would put one sample as far below another as it is."""

import math
from collections.abc import Sequence
from itertools import chain
from statistics import NormalDist, fmean

from cogloom.evals.reports.statistics import TOLERANCE


def chance_of_drop(before: Sequence[float], after: Sequence[float]) -> float:
    """Returns the one-sided p-value for a fall in the mean. Each side needs two values or more."""
    if {0, 1}.issuperset(chain(before, after)):
        return _test_counts(round(sum(before)), len(before), round(sum(after)), len(after))
    drop = fmean(before) - fmean(after)
    if drop <= TOLERANCE:
        return 1.0
    # Scores are skewed. Each test then errs when one particular side is the smaller, so both have to agree.
    return max(_test_pooled(drop, before, after), _test_welch(drop, before, after))


def _test_counts(good_before: int, size_before: int, good_after: int, size_after: int) -> float:
    """Returns the p-value of Fisher's exact test."""
    good = good_before + good_after
    all_ways = _log_choose(size_before + size_after, good)
    chance = 0.0
    for count in range(max(0, good - size_before), good_after + 1):
        chance += math.exp(_log_choose(size_after, count) + _log_choose(size_before, good - count) - all_ways)
    return min(chance, 1.0)


def _test_pooled(drop: float, before: Sequence[float], after: Sequence[float]) -> float:
    """Returns the p-value of a permutation test, by its normal approximation."""
    error = math.sqrt(_variance([*before, *after]) * (1 / len(before) + 1 / len(after)))
    return NormalDist().cdf(-drop / error)


def _test_welch(drop: float, before: Sequence[float], after: Sequence[float]) -> float:
    """Returns the p-value of Welch's test, by Wallace's approximation of Student's t."""
    of_before = _variance(before) / len(before)
    of_after = _variance(after) / len(after)
    variance = of_before + of_after
    if variance < TOLERANCE**2:
        return 0.0
    degrees = variance**2 / (of_before**2 / (len(before) - 1) + of_after**2 / (len(after) - 1))
    deviate = (8 * degrees + 1) / (8 * degrees + 3) * math.sqrt(degrees * math.log1p(drop**2 / variance / degrees))
    return NormalDist().cdf(-deviate)


def _variance(values: Sequence[float]) -> float:
    """Returns the sample variance. The standard library's works in fractions, and is too slow for many runs."""
    return math.dist(values, [fmean(values)] * len(values)) ** 2 / (len(values) - 1)


def _log_choose(total: int, chosen: int) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
