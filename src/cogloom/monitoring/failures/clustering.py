"""Clusters complaints by average linkage on their embeddings, with two checks that similarity alone would lack.

Two clusters are joined only if they are nearly as close to each other as each is within itself, and never if they
oppose each other. A text that is then about as close to two clusters is put in neither.
The constants were tuned on benchmarks/failures/tuning.yaml, with the default embedder.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from cogloom.models.embeddings import Vectors
from cogloom.monitoring.failures.contrasts import Side, Stance

Mask = NDArray[np.bool_]
_LEAST_SIMILARITY = 0.25
_REPEAT = 0.8  # Texts that are this similar share one vote, so that a stock phrase is not taken for a tight cluster.
_OPPOSITION = 0.2  # Taken from the similarity of two texts that take opposite sides on anything.
_TO_JOIN = 0.8  # Two clusters' similarity, as a share of their own cohesion,
_WORDS = 0.2  # to which the words that they have in common add up to this.
_USUAL_COHESION = 0.35  # A cluster is taken to have this at first,
_USUAL_PAIRS = 8  # as firmly as if this many pairs of its texts had shown it.
_ESTABLISHED = 2.5  # The votes that a cluster needs, to draw texts to itself.
_TO_BELONG = 0.7  # A text's similarity to a cluster, as a share of the cluster's cohesion.
_LEAD = 0.08  # By how much a text's best cluster must beat its second.
_BATCH = 600  # Linkage is slow on more texts than this. The others are placed in the clusters that it finds.
_APART = -1.0


@dataclass(frozen=True)
class _Texts:
    vectors: Vectors
    stances: Sequence[Stance]
    affirms: Vectors  # A row for each text, and a column for each topic on which some texts disagree.
    denies: Vectors

    def compare(self, rows: Sequence[int], columns: Sequence[int]) -> tuple[Vectors, Mask]:
        """Returns the similarity of each pair of texts, and whether the two are distinct and not repeats."""
        cosines = self.vectors[rows] @ self.vectors[columns].T
        is_opposed = self.affirms[rows] @ self.denies[columns].T + self.denies[rows] @ self.affirms[columns].T > 0
        is_distinct = ((cosines <= _REPEAT) | is_opposed) & np.not_equal.outer(rows, columns)
        return cosines - np.float32(_OPPOSITION) * is_opposed, is_distinct


def cluster_texts(vectors: Vectors, stances: Sequence[Stance]) -> list[list[int]]:
    """Returns the positions of the texts in each cluster, with its most typical text first."""
    sides = {side for stance in stances for side in stance.sides}
    disputed = sorted(topic for topic, way in sides if way and (topic, False) in sides)
    affirms = _tabulate(stances, [(topic, True) for topic in disputed])
    denies = _tabulate(stances, [(topic, False) for topic in disputed])
    texts = _Texts(vectors, stances, affirms, denies)
    clusters = defaultdict(list)
    left = list(range(len(stances)))
    while left:
        homes = _cluster_batch(texts, left)
        for at, home in homes.items():
            clusters[home].append(at)
        left = [at for at in left if at not in homes]
    return [_order_by_typicality(sorted(cluster), vectors) for cluster in clusters.values()]


def _cluster_batch(texts: _Texts, left: list[int]) -> dict[int, Hashable]:
    """Clusters an even sample of the texts that are left, and adds those others that fit.

    Returns a key for each text that is settled, which the texts of one cluster share.
    """
    batch = left[:: math.ceil(len(left) / _BATCH)]
    similarity, is_distinct = texts.compare(batch, batch)
    votes = (1 / (~is_distinct).sum(axis=1)).astype(np.float32)
    established = []
    homes: dict[int, Hashable] = {}
    for cluster in _Linkage(similarity, is_distinct, votes, [texts.stances[at] for at in batch]).link():
        if votes[cluster].sum() >= _ESTABLISHED:
            established.append(cluster)
        else:
            homes |= dict.fromkeys((batch[at] for at in cluster), batch[cluster[0]])
    for at, number in _place_texts(texts, left, batch, established, votes).items():
        homes[at] = ("established", batch[established[number][0]])

    # A text that has no cluster yet goes with one that it repeats.
    sampled = set(batch)
    homeless = sorted((at for at in left if at not in homes), key=lambda at: at not in sampled)
    for start in range(0, len(homeless), _BATCH):
        rows = homeless[start : start + _BATCH]
        for at, differs in zip(rows, texts.compare(rows, batch)[1], strict=True):
            repeated = (batch[column] for column in np.flatnonzero(~differs))
            judge = texts.stances[at].judge
            twin = next((each for each in repeated if each in homes and texts.stances[each].judge == judge), None)
            if twin is not None:
                homes[at] = homes[twin]
            elif at in sampled:
                homes[at] = at
    return homes


class _Linkage:
    """Joins the most similar pair of clusters that may be joined, until there is none."""

    def __init__(self, similarity: Vectors, is_distinct: Mask, votes: Vectors, stances: Sequence[Stance]) -> None:
        self._members = {at: [at] for at in range(len(votes))}
        self._stances = list(stances)
        self._votes = votes.copy()
        pair_votes = np.outer(votes, votes)
        words = _tabulate(stances, _list_shared_sides(stances)) * votes[:, None]
        # Each of these four holds a sum over the pairs of texts from two clusters.
        self._similarity = similarity * pair_votes
        self._distinct_pairs = is_distinct * pair_votes
        self._distinct_similarity = similarity * self._distinct_pairs
        self._shared_words = words @ words.T
        self._is_open = np.ones(len(votes), bool)
        self._ratings = np.stack([self._rate(at) for at in self._members])

    def link(self) -> list[list[int]]:
        while True:
            first, second = divmod(int(self._ratings.argmax()), len(self._votes))
            if self._ratings[first, second] == _APART:
                return list(self._members.values())
            if self._stances[first].opposes(self._stances[second]):
                self._ratings[first, second] = _APART
                self._ratings[second, first] = _APART
            else:
                self._join(first, second)

    def _join(self, first: int, second: int) -> None:
        for sums in (self._similarity, self._distinct_pairs, self._distinct_similarity, self._shared_words):
            sums[first] += sums[second]
            sums[:, first] += sums[:, second]
        self._votes[first] += self._votes[second]
        self._members[first] += self._members.pop(second)
        self._stances[first] = self._stances[first].join(self._stances[second])
        self._is_open[second] = False
        self._ratings[second] = _APART
        self._ratings[:, second] = _APART
        self._ratings[first] = self._rate(first)
        self._ratings[:, first] = self._ratings[first]

    def _rate(self, at: int) -> Vectors:
        """Returns a cluster's mean similarity to each other one that it is close enough to join."""
        similarity = self._similarity[at] / (self._votes[at] * self._votes)
        within = self._distinct_similarity.diagonal() + _USUAL_PAIRS * _USUAL_COHESION
        cohesion = within / (self._distinct_pairs.diagonal() + _USUAL_PAIRS)
        lengths = np.sqrt(self._shared_words.diagonal()) + 1e-9
        overlap = self._shared_words[at] / (lengths[at] * lengths)
        closeness = similarity / np.sqrt(cohesion[at] * cohesion) + _WORDS * overlap
        may_join = self._is_open & (similarity >= _LEAST_SIMILARITY) & (closeness >= _TO_JOIN)
        may_join[at] = False
        return np.where(may_join, similarity, np.float32(_APART))


def _place_texts(
    texts: _Texts, wanted: list[int], batch: list[int], clusters: list[list[int]], votes: Vectors
) -> dict[int, int]:
    """Returns the number of the cluster to which each wanted text clearly belongs. Members are positions in `batch`."""
    if not clusters:
        return {}
    membership = np.zeros((len(batch), len(clusters)), np.float32)
    for number, cluster in enumerate(clusters):
        membership[cluster, number] = votes[cluster]
    stances = [reduce(Stance.join, (texts.stances[batch[at]] for at in cluster)) for cluster in clusters]

    def measure_fits(rows: list[int]) -> Vectors:
        similarity, is_distinct = texts.compare(rows, batch)
        fits: Vectors = (similarity * is_distinct) @ membership / np.maximum(is_distinct @ membership, 1e-6)
        return fits

    own_fits = measure_fits(batch)
    cohesion = np.array([own_fits[cluster, number].mean() for number, cluster in enumerate(clusters)])
    cohesion = np.maximum(cohesion, _LEAST_SIMILARITY)
    places = {}
    for start in range(0, len(wanted), _BATCH):
        rows = wanted[start : start + _BATCH]
        fits = measure_fits(rows)
        is_close = fits >= np.maximum(_TO_BELONG * cohesion, _LEAST_SIMILARITY)
        ranks = fits / np.sqrt(cohesion)
        for row in np.flatnonzero(is_close.any(axis=1)):
            place = _choose_cluster(texts.stances[rows[row]], stances, ranks[row])
            if place is not None and is_close[row, place]:
                places[rows[row]] = place
    return places


def _choose_cluster(stance: Stance, of_clusters: Sequence[Stance], ranks: Vectors) -> int | None:
    """Returns the best cluster that a text does not oppose, or None if the next one is about as good."""
    best = None
    for number in np.argsort(-ranks).tolist():
        if best is not None and ranks[best] - ranks[number] >= _LEAD:
            break
        if stance.opposes(of_clusters[number]):
            continue
        if best is not None:
            return None
        best = number
    return best


def _list_shared_sides(stances: Sequence[Stance]) -> list[Side]:
    counts = Counter(side for stance in stances for side in stance.sides)
    return sorted(side for side, count in counts.items() if count > 1)


def _tabulate(stances: Sequence[Stance], sides: Sequence[Side]) -> Vectors:
    """Returns a row for each stance, with 1 in the column of each side that it takes."""
    columns = {side: column for column, side in enumerate(sides)}
    table = np.zeros((len(stances), len(sides)), np.float32)
    for row, stance in enumerate(stances):
        table[row, [columns[side] for side in stance.sides if side in columns]] = 1
    return table


def _order_by_typicality(members: list[int], vectors: Vectors) -> list[int]:
    closeness = vectors[members] @ vectors[members].sum(axis=0)
    return [members[at] for at in np.argsort(-closeness, kind="stable")]
