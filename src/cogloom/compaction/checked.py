"""`checked`: masks old tool output, then evicts the oldest messages into notes, and never exceeds its budget."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cogloom.compaction import exact
from cogloom.compaction.exact import ESSENTIAL, USEFUL, Value, condensed, texts_of, values_in
from cogloom.compaction.notes import Notes, constraints_in, is_a_plan, sentences_in
from cogloom.compaction.shrink import cut, mask_results
from cogloom.compaction.sizes import tokens_in, total
from cogloom.compaction.transcripts import Unit, flattened, is_system, speakers_in, start_of_last, units_of
from cogloom.core.messages import Message, text_of
from cogloom.util.errors import InputError
from cogloom.util.words import terms

_HEADINGS, _PER_LINE, _MOST_REMARKS = 40, 3, 60


@dataclass
class Draft:
    """What stays and what goes. The notes are written last, so that a summary can be made in between."""

    system: list[Message]
    recent: list[Message]
    budget: int
    notes: Notes = field(default_factory=Notes)
    earlier: Notes = field(default_factory=Notes)  # Those of the last compaction.
    evicted: list[Unit] = field(default_factory=list)
    masked: list[Unit] = field(default_factory=list)  # The originals of units that stay in part.

    @property
    def room(self) -> int:
        return self.budget - total(self.messages)

    @property
    def messages(self) -> list[Message]:
        return [*self.system, *self.notes.messages(), *self.recent]


def draft(
    messages: Sequence[Message],
    budget: int,
    *,
    target: int | None = None,
    pinned: Sequence[str] = (),
    keep_last: int = 6,
    is_forced: bool = False,
    may_cut_last: bool = True,
) -> Draft:
    """Aims for `target`, and uses the rest of `budget` only for pins, the last messages and users' values."""
    system = [message for message in messages if is_system(message)]
    units = units_of(message for message in messages if not is_system(message))
    earlier = Notes.read(units[0][0]) if units else None
    target, base = target or budget, total(system)
    pins = Notes(pinned=[text for text in pinned if not (earlier and text in earlier.pinned)])
    base_with_pins = base + total(pins.messages())
    if not is_forced and not (earlier and pins.pinned) and (masked := _with_masks(units, target - base_with_pins)):
        changed = [old for old, new in zip(units, masked, strict=True) if old != new]
        return Draft(system, flattened(masked), budget, pins, masked=changed)

    units, earlier = (units[1:], earlier) if earlier else (units, Notes())
    notes = Notes(pinned=list(dict.fromkeys([*earlier.pinned, *pinned])))
    free = budget - base - total(notes.messages())
    asked = next((at for at in reversed(range(len(units))) if units[at][0]["role"] == "user"), None)
    musts = sorted({at for at in (asked, len(units) - 1) if at is not None and at >= 0})
    least = sum(total(units[at] if at == asked and not may_cut_last else cut(units[at], 0)) for at in musts)
    if free < least:
        raise InputError(
            f"The system prompt, what is pinned and the last message need {budget - free + least:,} tokens, "
            f"and the budget is {budget:,}. Raise the budget, or shorten them.",
            "too-large",
        )
    may_be_cut = asked is not None and may_cut_last and total(units[asked]) > free // 4
    pinnable = [unit for at, unit in enumerate(units) if at != asked]
    _pin(
        notes, earlier, pinnable, units[asked] if may_be_cut and asked is not None else [], min(free // 2, free - least)
    )
    free = budget - base - total(notes.messages())
    kept = _last_words(units, musts, asked if not may_cut_last else None, free, earlier)
    room = min(free, max(free - budget + target, free // 2))
    _keep_recent(units, kept, room, start_of_last(units, keep_last) if is_forced else 0, earlier)
    recent = flattened(kept[at] for at in sorted(kept))
    evicted = [unit for at, unit in enumerate(units) if at not in kept]
    masked = [units[at] for at in sorted(kept) if kept[at] != units[at]]
    made = Draft(system, recent, budget, notes, earlier, evicted, masked)
    made.budget = min(budget, max(budget - free + room, total(made.messages) + free // 5))
    _quote_users(made, max(made.budget, budget - (budget - target) // 3))
    return made


def _with_masks(units: list[Unit], room: int) -> list[Unit] | None:
    """None if masking every result but the last call's is not enough."""
    excess, masked = total(flattened(units)) - room, list(units)
    if total(unit[0] for unit in units) > room:
        return None
    for at in range(len(units) - 1):
        if excess > 0:
            masked[at] = mask_results(units[at])
            excess -= total(units[at]) - total(masked[at])
    return masked if excess <= 0 else None


def _pin(notes: Notes, earlier: Notes, units: list[Unit], latest: Unit, room: int) -> None:
    """The goal, the standing instructions and the plan, word for word as far as `room` allows."""
    said = {
        role: [text_of(u[0].get("content")) for u in units if u[0]["role"] == role] for role in ("user", "assistant")
    }
    opening = [text for text in said["user"][:3] if len(terms(text[:500])) > 2] or said["user"]
    said["user"] = said["user"] + [text_of(message.get("content")) for message in latest]
    limit = total(notes.messages()) + room

    def add(section: list[str], text: str) -> None:
        if text.strip() and not any(text in other for other in (*notes.pinned, *notes.goal, *notes.constraints)):
            section.append(text)
            if total(notes.messages()) > limit:
                section.pop()

    for goal in (earlier.goal or opening)[:1]:
        add(notes.goal, "\n- ".join(earlier.goal) or condensed(goal, room * 2 // 3))
    found = list(
        dict.fromkeys([*earlier.constraints, *(each for text in said["user"] for each in constraints_in(text))])
    )
    plans = [
        *(["\n- ".join(earlier.plan)] if earlier.plan else []),
        *filter(is_a_plan, said["user"] + said["assistant"]),
    ]
    # If there are too many, the first and the latest matter most.
    for section, texts in (
        (notes.constraints, found[:3]),
        (notes.plan, plans[-1:]),
        (notes.constraints, found[:-40:-1]),
    ):
        for text in texts:
            add(section, text)
    notes.constraints.sort(key=found.index)


def _essentials(units: Iterable[Unit], earlier: Notes) -> dict[str, int]:
    """What each would cost in the notes."""
    found = [value for _, values in earlier.values for value in values]
    found += [value for message in flattened(units) for text in texts_of(message) for value in values_in(text)]
    return {value.text: exact.cost_of(value, set()) for value in found if value.rank == ESSENTIAL}


def _last_words(units: list[Unit], musts: list[int], whole: int | None, free: int, earlier: Notes) -> dict[int, Unit]:
    """The latest question and the last unit stay. They leave room for the essential values, or a third of it."""
    others = (unit for at, unit in enumerate(units) if at not in musts)
    wanted = sum(_essentials(others, earlier).values())
    spare = free - sum(total(units[at] if at == whole else cut(units[at], 0)) for at in musts)
    spare -= min(wanted and wanted + _HEADINGS, spare // 3)
    kept = {}
    for number, at in enumerate(sorted(musts, key=lambda at: total(units[at]))):
        least = total(units[at] if at == whole else cut(units[at], 0))
        kept[at] = units[at] if at == whole else cut(units[at], least + spare // (len(musts) - number))
        spare -= total(kept[at]) - least
    return kept


def _keep_recent(units: list[Unit], kept: dict[int, Unit], room: int, oldest: int, earlier: Notes) -> None:
    """Adds units from the end for as long as the notes still have room for their share."""
    costs = _essentials(units, earlier)

    def owed_with(unit: Unit) -> dict[str, int]:
        text = "\n".join(text for message in unit for text in texts_of(message))
        present = {value.text for value in values_in(text)}
        return {value: cost for value, cost in costs.items() if value not in present}

    used = total(flattened(kept.values()))
    for unit in kept.values():
        costs = owed_with(unit)
    for at in (at for at in reversed(range(oldest, len(units))) if at not in kept):
        for form in (units[at], mask_results(units[at])):
            owed = owed_with(form)
            if used + total(form) + min(sum(owed.values()) + _HEADINGS + room // 5, room * 3 // 5) <= room:
                kept[at], used, costs = form, used + total(form), owed
                break
        else:
            return


def _values_that_left(made: Draft) -> list[tuple[str, list[Value]]]:
    """By who gave them, oldest first."""
    remarks = (remark.partition(": ") for remark in made.earlier.remarks)
    groups = [*made.earlier.values, *((who[:40], values_in(text)) for who, _, text in remarks)]
    for unit in [*made.evicted, *made.masked]:
        for who, message in zip(speakers_in(unit), unit, strict=True):
            groups.append((who[:40], [value for text in texts_of(message) for value in values_in(text)]))
    return groups


def _quote_users(made: Draft, most: int) -> None:
    """A value says more in its sentence than in a list. So those stay whole that leave room to list the rest."""
    present = "\n".join(text for message in made.messages for text in texts_of(message))
    said = {
        text: found
        for text, is_users in _sentences(made)
        if is_users and (found := [v for v in values_in(text.partition(": ")[2]) if v.rank <= USEFUL])
    }
    owed = {
        value.text: exact.cost_of(value, set()) + _PER_LINE * (who == "user")
        for who, values in (_values_that_left(made) if said else ())
        for value in values
        if value.rank <= (USEFUL if who == "user" else ESSENTIAL) and not exact.is_in(value.text, present)
    }
    made.budget = min(most, made.budget + max(tokens_in("\n- ".join(said)) - made.room // 2, 0))
    for text in sorted(said, key=lambda text: min((v.rank, -len(v.text)) for v in said[text]))[:_MOST_REMARKS]:
        rest = {value: cost for value, cost in owed.items() if not exact.is_in(value, text)}
        if len(rest) < len(owed):
            made.notes.remarks.append(text)
            if made.room >= sum(rest.values()) + _HEADINGS // 2 * bool(rest):
                owed = rest
            else:
                made.notes.remarks.pop()


def finish(made: Draft, summary: str = "") -> list[Message]:
    """Checks which exact values the draft has lost, and puts them back, the most important and the newest first."""
    notes, groups = made.notes, _values_that_left(made)
    notes.values = [(who, []) for who, _ in groups]
    summary = summary or " ".join(made.earlier.summary)
    _add_values(made, groups, ESSENTIAL, made.room * (4 if summary else 5) // 5)
    _add_values(made, [(who, values * (who == "user")) for who, values in groups], USEFUL, made.room * 2 // 3)
    _add_text(
        made, notes.summary, [condensed(summary, made.room * 2 // 3)] if summary and made.room > _HEADINGS else []
    )
    _add_values(made, groups, ESSENTIAL, made.room)
    _add_values(made, groups, USEFUL, made.room * 2 // 3)
    remarks = _remarks(made)
    best = [text for text in sorted(remarks, key=remarks.__getitem__, reverse=True) if text not in notes.remarks]
    _add_text(made, notes.remarks, best[:_MOST_REMARKS])
    notes.remarks.sort(key=[text for text, _ in _sentences(made)].index)
    _add_values(made, groups, USEFUL, made.room)
    return made.messages


def _add_text(made: Draft, section: list[str], texts: Iterable[str]) -> None:
    for text in texts:
        section.append(text)
        if made.room < 0:
            section.pop()


def _add_values(made: Draft, groups: list[tuple[str, list[Value]]], rank: int, room: int) -> None:
    present = "\n".join(text for message in made.messages for text in texts_of(message))
    room -= 0 if any(values for _, values in made.notes.values) else 20
    added: list[list[Value]] = []
    # Values that a person gave come first. A tool can be asked again.
    order = sorted(range(len(groups)), key=lambda at: (groups[at][0] != "user", -at))
    for at, value in [(place, each) for place in order for each in groups[place][1] if each.rank == rank]:
        who, listed = made.notes.values[at]
        cost = exact.cost_of(value, {each.label for each in listed}) + (0 if listed else tokens_in(f"\n- {who}: "))
        if cost <= room and not exact.is_in(value.text, present):
            listed.append(value)
            added.append(listed)
            present, room = f"{present}\n{value.text}", room - cost
    while added and made.room < 0:
        added.pop().pop()


def _sentences(made: Draft) -> list[tuple[str, bool]]:
    """What was said in the evicted messages, in order, and whether a user said it."""
    fixed = " ".join([*made.notes.goal, *made.notes.constraints, *made.notes.plan])
    said = [(remark, True) for remark in made.earlier.remarks]
    for unit in made.evicted:
        who, sentences = speakers_in(unit)[0], sentences_in(text_of(unit[0].get("content")))
        said += [
            (f"{who}: {each}", unit[0]["role"] == "user") for each in sentences if len(each) < 300 and each not in fixed
        ]
    return said


def _remarks(made: Draft) -> dict[str, float]:
    """By how much each bears on the latest question."""
    asked = [text_of(message.get("content")) for message in made.recent if message["role"] == "user"]
    wanted, said = set(terms(" ".join(asked[-1:])[:2000])), _sentences(made)
    words = {text: set(terms(text.partition(": ")[2])) for text, _ in said}
    counts = Counter(term for each in words.values() for term in each)
    weights = {}
    for at, (text, is_users) in enumerate(said):
        bearing = sum(math.log(len(words) / counts[term]) for term in words[text] & wanted)
        rarity = sum(1 / counts[term] for term in words[text]) / (len(words[text]) + 2)
        if len(words[text]) > 1 and not text.endswith("?") and (is_users or bearing > 3):
            weights[text] = bearing + 2 * rarity + at / len(said)
    return weights
