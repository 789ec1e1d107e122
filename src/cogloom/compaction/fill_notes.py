"""Chooses what the notes say of the messages that a draft has evicted or masked."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from cogloom.compaction.draft import HEADING_TOKENS, Draft
from cogloom.compaction.exact import ESSENTIAL, USEFUL, Value, condense, cost_of, is_in, texts_of, values_in
from cogloom.compaction.notes import Notes, constraints_in, is_a_plan, sentences_in
from cogloom.compaction.outcome import all_texts
from cogloom.compaction.sizes import tokens_in, total
from cogloom.compaction.transcripts import Unit, speakers_in
from cogloom.core.messages import Message, text_of
from cogloom.util.words import terms

_PER_LINE = 3
_MOST_REMARKS = 60

ValuesBySpeaker = list[tuple[str, list[Value]]]


class _Remark(NamedTuple):
    text: str  # One sentence, after its speaker's name and a colon.
    is_from_user: bool


def note_goal_and_instructions(notes: Notes, earlier: Notes, units: list[Unit], long_question: Unit, room: int) -> None:
    """Adds the goal, the standing instructions and the plan to the notes, word for word as far as `room` allows.

    `long_question` is the latest question if it may be cut, and so may lose its own instructions.
    """
    limit = total(notes.messages()) + room

    def add(section: list[str], text: str) -> None:
        if text.strip() and not any(text in other for other in (*notes.pinned, *notes.goal, *notes.constraints)):
            section.append(text)
            if total(notes.messages()) > limit:
                section.pop()

    from_user = _texts_from("user", units)
    openings = [text for text in from_user[:3] if len(terms(text[:500])) > 2] or from_user
    if earlier.goal:
        add(notes.goal, "\n- ".join(earlier.goal))
    elif openings:
        add(notes.goal, condense(openings[0], room * 2 // 3))

    from_user = from_user + [text_of(message.get("content")) for message in long_question]
    new_constraints = [constraint for text in from_user for constraint in constraints_in(text)]
    constraints = list(dict.fromkeys([*earlier.constraints, *new_constraints]))
    plans = [text for text in from_user + _texts_from("assistant", units) if is_a_plan(text)]

    # If there are too many, the first and the latest matter most.
    for constraint in constraints[:3]:
        add(notes.constraints, constraint)
    if plans:
        add(notes.plan, plans[-1])
    elif earlier.plan:
        add(notes.plan, "\n- ".join(earlier.plan))
    for constraint in reversed(constraints[-39:]):
        add(notes.constraints, constraint)
    notes.constraints.sort(key=constraints.index)


def _texts_from(role: str, units: list[Unit]) -> list[str]:
    return [text_of(unit[0].get("content")) for unit in units if unit[0]["role"] == role]


def quote_users(draft: Draft, most: int) -> None:
    """Adds to the notes the users' evicted sentences that hold exact values. The budget may grow to `most` for them.

    A value says more in its sentence than in a list. So those stay whole that leave room to list the rest.
    """
    values_by_remark = _users_remarks_with_values(draft)
    owed = _costs_of_missing_values(draft) if values_by_remark else {}
    shortfall = max(tokens_in("\n- ".join(values_by_remark)) - draft.room // 2, 0)
    draft.budget = min(most, draft.budget + shortfall)

    def best_value_in(remark: str) -> tuple[int, int]:
        return min((value.rank, -len(value.text)) for value in values_by_remark[remark])

    for remark in sorted(values_by_remark, key=best_value_in)[:_MOST_REMARKS]:
        still_owed = {value: cost for value, cost in owed.items() if not is_in(value, remark)}
        if len(still_owed) == len(owed):
            continue
        for_the_rest = sum(still_owed.values())
        if still_owed:
            for_the_rest += HEADING_TOKENS // 2
        draft.notes.remarks.append(remark)
        if draft.room >= for_the_rest:
            owed = still_owed
        else:
            draft.notes.remarks.pop()


def _users_remarks_with_values(draft: Draft) -> dict[str, list[Value]]:
    values_by_remark = {}
    for remark in _evicted_remarks(draft):
        if remark.is_from_user:
            values = [value for value in values_in(remark.text.partition(": ")[2]) if value.rank <= USEFUL]
            if values:
                values_by_remark[remark.text] = values
    return values_by_remark


def _costs_of_missing_values(draft: Draft) -> dict[str, int]:
    """Returns the tokens that it would take to list each value which the draft has lost and should put back."""
    present = "\n".join(all_texts(draft.messages))
    costs = {}
    for speaker, values in _values_that_left(draft):
        is_user = speaker == "user"
        worst_rank = USEFUL if is_user else ESSENTIAL
        for value in values:
            if value.rank <= worst_rank and not is_in(value.text, present):
                costs[value.text] = cost_of(value, set())
                if is_user:
                    costs[value.text] += _PER_LINE
    return costs


def finish_draft(draft: Draft, summary: str = "") -> list[Message]:
    """Fills the rest of the draft's budget with notes, and returns its messages.

    The exact values that the draft has lost are put back, the most important and the newest first.
    """
    notes = draft.notes
    values = _values_that_left(draft)
    users_values = [(speaker, given if speaker == "user" else []) for speaker, given in values]
    notes.values = [(speaker, []) for speaker, _ in values]
    summary = summary or " ".join(draft.earlier.summary)

    before_summary = draft.room * 4 // 5 if summary else draft.room
    _add_values(draft, values, ESSENTIAL, before_summary)
    _add_values(draft, users_values, USEFUL, draft.room * 2 // 3)
    if summary and draft.room > HEADING_TOKENS:
        _add_texts(draft, notes.summary, [condense(summary, draft.room * 2 // 3)])
    _add_values(draft, values, ESSENTIAL, draft.room)
    _add_values(draft, values, USEFUL, draft.room * 2 // 3)
    _add_best_remarks(draft)
    _add_values(draft, values, USEFUL, draft.room)
    return draft.messages


def _values_that_left(draft: Draft) -> ValuesBySpeaker:
    """Returns the values of the earlier notes and of each evicted or masked message, oldest first."""
    groups = list(draft.earlier.values)
    for remark in draft.earlier.remarks:
        speaker, _, sentence = remark.partition(": ")
        groups.append((speaker[:40], values_in(sentence)))
    for unit in [*draft.evicted, *draft.masked]:
        for speaker, message in zip(speakers_in(unit), unit, strict=True):
            values = [value for text in texts_of(message) for value in values_in(text)]
            groups.append((speaker[:40], values))
    return groups


def _add_texts(draft: Draft, section: list[str], texts: Iterable[str]) -> None:
    """Adds each text that fits to a section of the draft's notes."""
    for text in texts:
        section.append(text)
        if draft.room < 0:
            section.pop()


def _add_values(draft: Draft, groups: ValuesBySpeaker, rank: int, room: int) -> None:
    """Lists the missing values of one rank in the draft's notes, in at most `room` tokens."""
    present = "\n".join(all_texts(draft.messages))
    if not any(values for _, values in draft.notes.values):
        room -= HEADING_TOKENS // 2
    added_to: list[list[Value]] = []
    # Values that a person gave come first. A tool can be asked again.
    for at in sorted(range(len(groups)), key=lambda at: (groups[at][0] != "user", -at)):
        speaker, listed = draft.notes.values[at]
        for value in groups[at][1]:
            if value.rank != rank:
                continue
            cost = cost_of(value, {other.label for other in listed})
            if not listed:
                cost += tokens_in(f"\n- {speaker}: ")
            if cost <= room and not is_in(value.text, present):
                listed.append(value)
                added_to.append(listed)
                present = f"{present}\n{value.text}"
                room -= cost
    while added_to and draft.room < 0:
        added_to.pop().pop()


def _add_best_remarks(draft: Draft) -> None:
    """Adds the weightiest evicted sentences that fit, and puts the notes' remarks in the order that they were said."""
    noted = draft.notes.remarks
    remarks = _evicted_remarks(draft)
    weights = _weigh_remarks(remarks, _last_question(draft))
    best = [text for text in sorted(weights, key=weights.__getitem__, reverse=True) if text not in noted]
    _add_texts(draft, noted, best[:_MOST_REMARKS])
    in_order = [remark.text for remark in remarks]
    noted.sort(key=in_order.index)


def _evicted_remarks(draft: Draft) -> list[_Remark]:
    """Returns the earlier notes' remarks and then the evicted messages' sentences, in order."""
    already_noted = " ".join([*draft.notes.goal, *draft.notes.constraints, *draft.notes.plan])
    remarks = [_Remark(text, is_from_user=True) for text in draft.earlier.remarks]
    for unit in draft.evicted:
        speaker = speakers_in(unit)[0]
        is_from_user = unit[0]["role"] == "user"
        for sentence in sentences_in(text_of(unit[0].get("content"))):
            if len(sentence) < 300 and sentence not in already_noted:
                remarks.append(_Remark(f"{speaker}: {sentence}", is_from_user))
    return remarks


def _last_question(draft: Draft) -> str:
    for message in reversed(draft.recent):
        if message["role"] == "user":
            return text_of(message.get("content"))
    return ""


def _weigh_remarks(remarks: list[_Remark], question: str) -> dict[str, float]:
    """Returns a weight for each remark that is worth keeping, mostly by how much it bears on the question."""
    wanted = set(terms(question[:2000]))
    words = {remark.text: set(terms(remark.text.partition(": ")[2])) for remark in remarks}
    counts = Counter(term for remark_words in words.values() for term in remark_words)
    weights = {}
    for at, (text, is_from_user) in enumerate(remarks):
        bearing = sum(math.log(len(words) / counts[term]) for term in words[text] & wanted)
        rarity = sum(1 / counts[term] for term in words[text]) / (len(words[text]) + 2)
        if len(words[text]) > 1 and not text.endswith("?") and (is_from_user or bearing > 3):
            weights[text] = bearing + 2 * rarity + at / len(remarks)
    return weights
