"""One user's or one world's items, as this process holds them for filtering and ranking."""

import math
import threading
from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from cogloom.core.items import Filter, Scope
from cogloom.memory import cues
from cogloom.memory.keywords import Keywords, Scores
from cogloom.memory.outliers import Outliers
from cogloom.memory.ranking import WEIGHTS, best, relevance
from cogloom.models.embeddings import Vectors
from cogloom.stores.database import Database
from cogloom.stores.memories import WITHOUT_VECTOR, StoredRow, time_of, version_of
from cogloom.stores.tables import memories
from cogloom.util.words import terms

Mask = NDArray[np.bool_]
_LABELS = ("agent", "owner", "kind", "type", "thread", "speaker")
_FINALISTS = 300
_USUAL_WORDS = 15


class Partition:
    """A partition's rows, with columns for filtering them and an index of their words. Hold `lock` while using it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.lock = threading.Lock()
        self._empty(None)

    def _empty(self, token: str | None) -> None:
        self._token = token
        self._revision = 0
        self.rows: list[StoredRow] = []
        self.message_texts: set[tuple[str, str]] = set()  # The agent and the text of each message.
        self.positions: dict[str, int] = {}
        self._codes: dict[str, dict[str | None, int]] = {label: {} for label in _LABELS}
        self._columns: dict[str, array[Any]] = defaultdict(lambda: array("i"), time=array("d"), local_time=array("d"))
        self._last_in_thread: dict[tuple[str, str | None], int] = {}
        self._unembedded: set[int] = set()
        self._outliers = Outliers(self.name)
        self._keywords = Keywords(length_penalty=0.3)

    def refresh(self, database: Database) -> None:
        """Reads the rows that have changed since the last time."""
        with database.reading() as connection:
            token, revision = version_of(connection, self.name) or (None, 0)
            if token != self._token or revision < self._revision:
                self._empty(token)
            if revision == self._revision:
                return
            columns = select(*WITHOUT_VECTOR, memories.c.vector.is_(None).label("is_unembedded"))
            changed = columns.where(memories.c.shelf == self.name, memories.c.revision > self._revision)
            rows = connection.execute(changed).all()
        try:
            for row in sorted(rows, key=lambda row: row.seq):
                self._put(row)
        except BaseException:  # Ctrl-C in a notebook must not leave half a row.
            self._empty(None)
            raise
        self._revision = revision

    def _put(self, row: StoredRow) -> None:
        columns = self._columns
        at = self.positions.setdefault(row.id, len(self.rows))
        if row.is_unembedded:
            self._unembedded.add(at)
        else:
            self._unembedded.discard(at)
        if at < len(self.rows):
            self.rows[at] = row
            columns["current"][at] = not row.superseded_by
            return
        self.rows.append(row)
        for label, codes in self._codes.items():
            columns[label].append(codes.setdefault(getattr(row, label), len(codes)))
        before = at  # What has no neighbour stands in for one.
        if row.kind == "message":
            self.message_texts.add((row.agent, row.text))
            before = self._last_in_thread.get((row.agent, row.thread), at)
            self._last_in_thread[row.agent, row.thread] = at
        asks = row.kind == "message" and "?" in row.text
        added = {"time": row.time, "current": not row.superseded_by, "asks": asks, "before": before, "after": at}
        added["local_time"] = time_of(row).replace(tzinfo=UTC).timestamp()  # As the speaker's calendar had it.
        for name, value in added.items():
            columns[name].append(value)
        columns["after"][before] = at

    def _column(self, name: str) -> NDArray[Any]:
        return np.array(self._columns[name])

    def _among(self, label: str, values: Sequence[str | None]) -> Mask:
        return np.isin(self._column(label), [self._codes[label].get(value, -1) for value in values])

    def allowed(self, scope: Scope, wanted: Filter) -> Mask:
        mask: Mask = self._among("kind", wanted.kind) & (self._column("current").astype(bool) | wanted.superseded)
        if scope.agent is not None:
            mask &= self._among("agent", ["", scope.agent])
        # How one user wants things done is not how the others do.
        if scope.world is not None and not scope.sees_every_user:
            mask &= self._among("owner", [scope.user]) | ~self._among("kind", ["lesson", "feedback"])
        for label in ("type", "thread", "speaker"):
            value = getattr(wanted, label)
            if value is not None:
                mask &= self._among(label, [value])
        if wanted.since:
            mask &= self._column("time") >= wanted.since.timestamp()
        if wanted.until:
            mask &= self._column("time") <= wanted.until.timestamp()
        return mask

    @property
    def unembedded(self) -> list[StoredRow]:
        return [self.rows[at] for at in sorted(self._unembedded)]

    @property
    def speakers(self) -> list[str]:
        return [name for name in self._codes["speaker"] if name]

    def speakers_in(self, allowed: Mask) -> list[str]:
        present = set(np.unique(self._column("speaker")[allowed]))
        return [name for name in self.speakers if self._codes["speaker"][name] in present]

    def versions(self, id: str | None) -> list[int]:
        """Returns the positions of an item and of all that it replaced or was replaced by.

        With None, it returns those of all such chains.
        """
        outdated = (self.rows[at] for at in np.flatnonzero(self._column("current") == 0))
        successors = {row.id: row.superseded_by for row in outdated}
        starts = list(successors) if id is None else [id, *successors]
        chains: dict[str, set[str]] = defaultdict(set)  # By the id of the latest version.
        for start in starts:
            chain = [start]
            while (successor := successors.get(chain[-1])) and successor not in chain:
                chain.append(successor)
            chains[chain[-1]].update(chain)
        positions = []
        for ids in chains.values():
            if id is None or id in ids:
                positions += sorted(self.positions[name] for name in ids if name in self.positions)
        return positions

    def cosines(self, database: Database, query: Vectors, nearest: Mapping[str, float]) -> Scores:
        """Returns every row's cosine with the query.

        `nearest` is what Chroma found, and the rest are taken to be as far as its farthest.
        """
        self._outliers.catch_up(database, self._revision)
        cosines = np.full(len(self.rows), min(nearest.values(), default=0.0))
        found = {**nearest, **self._outliers.cosines(query)}
        known = {self.positions[name]: cosine for name, cosine in found.items() if name in self.positions}
        cosines[list(known)] = list(known.values())
        return cosines

    def ranked(self, query: str, cosines: Scores, allowed: Mask, count: int) -> list[tuple[int, float]]:
        """Returns the best positions, each with its relevance."""
        for row in self.rows[len(self._keywords) :]:
            self._keywords.append(terms(searched_part(row)))
        named = cues.named_in(query, self.speakers)
        word_scores = self._keywords.scores(terms(cues.remove_names(named, query)))
        values = self._blend_with_neighbours(relevance(cosines, word_scores))
        in_period = cues.in_period(query, self._column("local_time"))
        if in_period[allowed].any():
            values += WEIGHTS["other_period"] * (~in_period & self._among("kind", ["message"]))
        values[~allowed] = -np.inf
        finalists = best(values, max(count, _FINALISTS))
        if named:
            finalists += best(np.where(self._among("speaker", named), values, -np.inf), _FINALISTS)
        asks_when = bool(cues.ASKS_WHEN.search(query))
        final = {at: float(values[at]) + _bonus_for(self.rows[at], named, asks_when) for at in finalists}
        return sorted(final.items(), key=lambda pair: (-pair[1], -pair[0]))[:count]

    def _blend_with_neighbours(self, scores: Scores) -> Scores:
        before = self._column("before")
        after = self._column("after")
        previous = np.where(self._column("asks")[before], WEIGHTS["asked"], WEIGHTS["before"])
        shares: list[tuple[Any, NDArray[Any]]] = [
            (previous, before),
            (WEIGHTS["after"], after),
            (WEIGHTS["two_before"], before[before]),
            (WEIGHTS["two_after"], after[after]),
        ]
        total: Scores = scores + sum(share * scores[at] for share, at in shares)
        return total / (1 + sum(share for share, _ in shares))


def searched_part(row: Any) -> str:
    """Returns the text by which a row is found. For a lesson that is its task, which is its first line."""
    return str(row.text.partition("\n")[0] if row.kind == "lesson" else row.text)


def _bonus_for(row: StoredRow, named: list[str], asks_when: bool) -> float:
    """Returns what an item's speaker and form add to its relevance, as signs that it holds an answer."""
    text: str = row.text[:2000]
    is_by_another = named and row.speaker not in named
    if row.kind != "message":
        if is_by_another and not cues.named_in(text, named):
            return WEIGHTS["other_speaker"]
        return 0.0

    bonus = 0.0
    if is_by_another and not any(cues.is_about(name, text) for name in named):
        bonus += WEIGHTS["other_speaker"]
    words = min(text.count(" "), 4 * _USUAL_WORDS)
    bonus += WEIGHTS["length"] * math.log((words + 3) / _USUAL_WORDS)
    if cues.OF_ONESELF.search(text):
        bonus += WEIGHTS["of_oneself"]
    if cues.TELLS_WHEN.search(text):
        bonus += WEIGHTS["tells_when_if_asked" if asks_when else "tells_when"]
    if text.endswith("?"):
        bonus += WEIGHTS["asks"]
    return bonus
