"""Fits a thread's earlier messages to a model's room for them, by turning the older ones into notes."""

import hashlib
import json
from itertools import accumulate
from typing import NamedTuple, cast

from cogloom.compaction.sizes import size_of, total
from cogloom.compaction.transcripts import check_messages, is_spoken, is_system, pair_calls
from cogloom.core.context import Context
from cogloom.core.events import Compacted
from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import Message
from cogloom.core.stored_thread import StoredThread, ThreadNotes
from cogloom.util.values import map_strings

_MOST_REMEMBERED = 200


class _Condensed(NamedTuple):
    messages: list[Message]
    in_context: int
    lost: list[str]


# By a digest of what was condensed. They serve a run's later nodes, and a client that sends its whole chat each time.
_remembered: dict[bytes, _Condensed] = {}


def fit_history(messages: list[Message], stored: StoredThread, ctx: Context) -> list[Message]:
    """Returns the thread's notes and the `messages` that follow them, within the model's room for history.

    When they outgrow it, a quarter of that room goes into new notes, which the thread keeps. So most turns condense
    nothing and begin as the last one did, and a provider can cache them.
    """
    budget = ctx.model_profile.history_tokens
    messages = check_messages(messages)
    noted = map_strings(stored.notes.messages, str) if stored.notes else []
    tokens_before = list(accumulate(map(size_of, messages), initial=0))
    size = total(noted) + tokens_before[-1]
    if size <= budget:
        if stored.notes:
            ctx.note(f"The model sees the thread's first {stored.notes.spoken:,} messages only as notes.")
        return pair_calls([*noted, *messages])

    first_recent = _find_first_recent(messages, tokens_before, budget)
    recent = pair_calls(messages[first_recent:])
    older = pair_calls([*noted, *messages[:first_recent]])
    condensed = _condense(older, budget // 3 if recent else budget, recent, ctx.user)
    fitted = pair_calls([*map_strings(condensed.messages, str), *recent])
    event = Compacted(
        strategy="checked",
        trigger="history",
        original_tokens=size,
        compacted_tokens=total(fitted),
        kept=len(recent),
        in_context=condensed.in_context,
        lost=condensed.lost,
    )
    cast(InnerContext, ctx).record_notes(event, _notes_to_keep(stored, first_recent, condensed.messages, budget))
    return fitted


def _find_first_recent(messages: list[Message], tokens_before: list[int], budget: int) -> int:
    """Returns the position of the first message that stays as it is. A result is never parted from its call."""
    quarter = budget // 4
    excess = tokens_before[-1] - budget * 2 // 3  # Recent messages may have two thirds, and the notes have the rest.
    older_tokens = (excess // quarter + 1) * quarter
    for at, message in enumerate(messages):
        if tokens_before[at] >= older_tokens and message["role"] != "tool":
            return at
    return len(messages)


def _condense(older: list[Message], budget: int, recent: list[Message], user: str) -> _Condensed:
    from cogloom.compaction.fit import fit  # It is slow to import, and most runs never get here.

    key = hashlib.sha256(json.dumps([user, budget, older]).encode()).digest()
    condensed = _remembered.pop(key, None)
    if condensed is None:
        fitted = fit(older, budget, followed_by=recent)
        losses = fitted.count_losses()
        messages = map_strings(fitted.messages[: len(fitted.messages) - len(recent)], str)
        condensed = _Condensed(messages, losses.in_context, losses.lost_for_event)
    _remembered[key] = condensed
    for oldest in list(_remembered)[:-_MOST_REMEMBERED]:
        _remembered.pop(oldest, None)
    return condensed


def _notes_to_keep(stored: StoredThread, count: int, messages: list[Message], budget: int) -> ThreadNotes | None:
    """Returns notes that stand for the earlier ones and `count` more messages, system messages not counted.

    Returns None if the last of those has no row of its own, as when it came with this run.
    """
    places = [at for at, message in enumerate(stored.messages) if not is_system(message)]
    if not 0 < count <= len(places):
        return None
    last = places[count - 1]
    if not stored.rows[last]:
        return None
    covered = stored.messages[: last + 1]
    system = list(filter(is_system, covered))
    spoken = sum(map(is_spoken, covered))
    if stored.notes:
        system = [*stored.notes.system, *system]
        spoken += stored.notes.spoken
    return ThreadNotes(budget, stored.compaction, stored.rows[last], spoken, system, messages)
