"""Groups users' comments and judges' reasons by what they mean."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cogloom.models.embeddings import from_bytes, open_embedder, to_bytes
from cogloom.models.factory import embedder_spec
from cogloom.monitoring.failures.causes import Cause
from cogloom.monitoring.failures.clustering import cluster_texts
from cogloom.monitoring.failures.contrasts import read_stances
from cogloom.stores.database import Database
from cogloom.stores.run_stats import FailedScore, save_embeddings
from cogloom.util.errors import CogloomError, StoreError
from cogloom.util.values import digest, shorten
from cogloom.util.words import same_wording

_MOST_EMBEDDED = 2000  # New texts in one call, so that it takes seconds and not minutes.
_LONGEST = 500  # Characters. The start of a longer text stands for it.
_NUMBERS = re.compile(r"(?<![\w-])[\w-]*\d[\w-]*", re.ASCII)


@dataclass(frozen=True)
class _Wording:
    """Complaints that have the same words, but for their numbers."""

    text: str
    judge: str | None  # The evaluator's name, or None for a person's words.
    complaints: list[FailedScore]  # Newest first.


def choose_complaint(failed: Sequence[FailedScore]) -> FailedScore | None:
    """Returns the failed score of a run that best says why: a person's, unless that has under three words."""

    def rank(score: FailedScore) -> tuple[bool, int, str]:
        return score.source != "evaluator" and len(score.reason.split()) >= 3, len(score.reason), score.name

    return max((score for score in failed if score.reason.strip()), key=rank, default=None)


def group_complaints(database: Database, complaints: Sequence[FailedScore], warnings: list[str]) -> dict[str, Cause]:
    """Returns a cause for each complaint's run, which is equal for complaints that mean the same.

    The complaints come newest first. Those that cannot be embedded are grouped by their words, with a warning.
    """
    wordings = _collect_wordings(complaints)
    embeddings = _load_embeddings(database, wordings, warnings) if len(wordings) > 1 else {}
    embedded = [wordings[at] for at in embeddings]
    clusters = [[wording] for at, wording in enumerate(wordings) if at not in embeddings]
    if embedded:
        vectors = from_bytes(list(embeddings.values()))
        stances = read_stances([each.text for each in embedded], [each.judge for each in embedded], vectors)
        for positions in cluster_texts(vectors, stances):
            clusters.append([embedded[at] for at in positions])

    causes: dict[str, Cause] = {}
    for cluster in clusters:
        members = [complaint for wording in cluster for complaint in wording.complaints]
        names = ", ".join(name for name, _ in Counter(complaint.name for complaint in members).most_common())
        typical = shorten(cluster[0].complaints[0].reason, _LONGEST)
        causes |= {complaint.run_id: Cause("complaint", names, typical, complaint.reason) for complaint in members}
    return causes


def _collect_wordings(complaints: Sequence[FailedScore]) -> list[_Wording]:
    by_words = defaultdict(list)
    for complaint in complaints:
        judge = complaint.name if complaint.source == "evaluator" else None
        by_words[_NUMBERS.sub("#", same_wording(complaint.reason[:_LONGEST])), judge].append(complaint)
    return [_Wording(text, judge, members) for (text, judge), members in by_words.items()]


def _load_embeddings(database: Database, wordings: Sequence[_Wording], warnings: list[str]) -> dict[int, bytes]:
    """Returns the embeddings that can be had, by each wording's position. New ones are kept with their scores."""
    spec = embedder_spec()
    server = os.environ.get("OPENAI_BASE_URL") if str(spec.model).startswith("openai:") else None
    keys = [digest(str(spec.model), server, wording.text) for wording in wordings]
    found = {}
    for at, wording in enumerate(wordings):
        for complaint in wording.complaints:
            if complaint.embedding and complaint.embedding_key == keys[at]:
                found[at] = complaint.embedding
    missing = [at for at in range(len(wordings)) if at not in found]
    if len(set(map(len, found.values()))) > 1:  # Another model has taken the embedder's name.
        found = {}
        missing = list(range(len(wordings)))
    if not missing:
        return found

    due = missing[:_MOST_EMBEDDED]
    try:
        vectors = to_bytes(open_embedder(spec).embed([wordings[at].text for at in due]))
    except CogloomError as error:
        warnings.append(
            f"{len(missing):,} comments and reasons were grouped only where their words are the same, because the "
            f"embedder cannot be used. COGLOOM_EMBEDDER names another. {error}"
        )
        return found
    found = {at: vector for at, vector in found.items() if len(vector) == len(vectors[0])}
    found |= dict(zip(due, vectors, strict=True))
    if len(found) < len(wordings):
        left = len(wordings) - len(found)
        warnings.append(f"{left:,} older comments and reasons are not yet grouped by meaning. Run this again for more.")
    new = [wordings[at].complaints[0]._replace(embedding=found[at], embedding_key=keys[at]) for at in due]
    try:
        save_embeddings(database, new)
    except StoreError as error:
        warnings.append(f"The embeddings could not be kept, and will be made again. {error}")
    return dict(sorted(found.items()))
