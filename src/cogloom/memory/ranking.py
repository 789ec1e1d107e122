"""How much each kind of evidence counts towards relevance.

docs/internals/measurements.md says how the weights were set.
"""

import numpy as np

from cogloom.memory.keywords import Scores

WEIGHTS = {
    "meaning": 8.0,  # For the cosine.
    "words": 0.5,  # For BM25.
    # An answer often shares no word with the question that it answers, and its neighbours in the thread do.
    "before": 0.15,
    "asked": 0.4,  # In place of `before`, if that message asked something.
    "after": 0.15,
    "two_before": 0.2,
    "two_after": 0.15,
    "other_speaker": -2.5,
    "other_period": -3.0,
    "length": 0.4,  # For the logarithm of a message's words: "Nice!" is near to everything and says nothing.
    "of_oneself": 0.3,
    "tells_when": 0.3,
    "tells_when_if_asked": 1.5,
    "asks": -0.4,
}
_MIDDLE = 2.8  # The relevance that scores a half.
_SPREAD = 1.2


def relevance(cosines: Scores, keywords: Scores) -> Scores:
    return WEIGHTS["meaning"] * cosines + WEIGHTS["words"] * keywords


def as_score(relevance: float) -> float:
    """Turns a relevance into a score from 0 to 1.

    It is the same whatever else is stored, so that a threshold means something.
    """
    return float(1 / (1 + np.exp((_MIDDLE - relevance) / _SPREAD)))


def best(values: Scores, count: int) -> list[int]:
    """Returns the positions of the highest finite values, best first, and of equals the latest."""
    top = np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    return [int(at) for at in top[np.lexsort((-top, -values[top]))] if np.isfinite(values[at])]
