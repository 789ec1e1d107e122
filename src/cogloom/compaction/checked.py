"""`checked`: masks old tool output, then evicts the oldest messages into notes, and never exceeds its budget."""

from collections.abc import Iterable, Sequence

from cogloom.compaction.draft import HEADING_TOKENS, Draft
from cogloom.compaction.exact import ESSENTIAL, cost_of, texts_of, values_in
from cogloom.compaction.fill_notes import note_goal_and_instructions, quote_users
from cogloom.compaction.notes import Notes
from cogloom.compaction.shrink import cut, mask_results
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import Unit, flatten_units, is_system, start_of_last, units_of
from cogloom.core.messages import Message
from cogloom.util.errors import InputError


def make_draft(
    messages: Sequence[Message],
    budget: int,
    *,
    target: int | None = None,
    pinned: Sequence[str] = (),
    keep_last: int = 6,
    is_forced: bool = False,
    may_cut_last: bool = True,
) -> Draft:
    """Chooses which messages stay, which are masked and which are evicted.

    It aims for `target`, and uses the rest of `budget` only for pins, the last messages and users' values. If
    `is_forced`, all but the last `keep_last` messages are evicted even if they fit.

    Raises InputError if the system prompt, the pins and the last message cannot fit.
    """
    target = target or budget
    system = [message for message in messages if is_system(message)]
    units = units_of(message for message in messages if not is_system(message))
    earlier = Notes.read(units[0][0]) if units else None

    if not is_forced:
        masked_draft = _draft_by_masking(system, units, earlier, pinned, budget=budget, target=target)
        if masked_draft:
            return masked_draft

    if earlier:
        units = units[1:]
    else:
        earlier = Notes()
    notes = Notes(pinned=list(dict.fromkeys([*earlier.pinned, *pinned])))
    question = _place_of_last_question(units)
    uncut = None if may_cut_last else question
    least_sizes = _least_sizes_of_required(units, question, uncut)
    least = sum(least_sizes.values())
    after_system = budget - total(system)
    free = after_system - total(notes.messages())
    if free < least:
        raise InputError(
            f"The system prompt, what is pinned and the last message need {budget - free + least:,} tokens, "
            f"and the budget is {budget:,}. Raise the budget, or shorten them.",
            "too-large",
        )

    long_question: Unit = []
    if question is not None and may_cut_last and total(units[question]) > free // 4:
        long_question = units[question]
    other_units = [unit for at, unit in enumerate(units) if at != question]
    note_goal_and_instructions(notes, earlier, other_units, long_question, room=min(free // 2, free - least))

    free = after_system - total(notes.messages())
    kept = _keep_required(units, least_sizes, uncut, free, earlier)
    room = min(free, max(free - budget + target, free // 2))
    oldest = start_of_last(units, keep_last) if is_forced else 0
    _keep_recent(units, kept, room, oldest, earlier)

    draft = Draft(
        system=system,
        recent=flatten_units(kept[at] for at in sorted(kept)),
        budget=budget,
        notes=notes,
        earlier=earlier,
        evicted=[unit for at, unit in enumerate(units) if at not in kept],
        masked=[units[at] for at in sorted(kept) if kept[at] != units[at]],
    )
    draft.budget = min(budget, max(budget - free + room, total(draft.messages) + free // 5))
    quote_users(draft, most=max(draft.budget, budget - (budget - target) // 3))
    return draft


def _draft_by_masking(
    system: list[Message], units: list[Unit], earlier: Notes | None, pinned: Sequence[str], *, budget: int, target: int
) -> Draft | None:
    """Returns a draft that only masks old results and evicts nothing, or None if that will not do."""
    if earlier and any(text not in earlier.pinned for text in pinned):
        return None  # The earlier notes have to be written again, with the new pins.
    notes = Notes() if earlier else Notes(pinned=list(pinned))
    masked = _mask_old_results(units, target - total(system) - total(notes.messages()))
    if not masked:
        return None
    originals = [old for old, new in zip(units, masked, strict=True) if old != new]
    return Draft(system, flatten_units(masked), budget, notes, masked=originals)


def _mask_old_results(units: list[Unit], room: int) -> list[Unit] | None:
    """Masks results, oldest first, until the units fit. Returns None if all but the last call's is not enough."""
    if total(unit[0] for unit in units) > room:
        return None
    excess = total(flatten_units(units)) - room
    masked = list(units)
    for at in range(len(units) - 1):
        if excess > 0:
            masked[at] = mask_results(units[at])
            excess -= total(units[at]) - total(masked[at])
    return masked if excess <= 0 else None


def _place_of_last_question(units: list[Unit]) -> int | None:
    for at in reversed(range(len(units))):
        if units[at][0]["role"] == "user":
            return at
    return None


def _least_sizes_of_required(units: list[Unit], question: int | None, uncut: int | None) -> dict[int, int]:
    """Returns the fewest tokens that the latest question and the last unit can take, by their places."""
    sizes = {}
    for at in (question, len(units) - 1):
        if at is not None and at >= 0 and at not in sizes:
            sizes[at] = total(units[at] if at == uncut else cut(units[at], 0))
    return sizes


def _keep_required(
    units: list[Unit], least_sizes: dict[int, int], uncut: int | None, free: int, earlier: Notes
) -> dict[int, Unit]:
    """Returns the latest question and the last unit by their places, cut to fit.

    They leave room for the essential values, or a third of what is spare if that is less.
    """
    others = (unit for at, unit in enumerate(units) if at not in least_sizes)
    for_values = sum(_costs_of_essentials(others, earlier).values())
    if for_values:
        for_values += HEADING_TOKENS
    spare = free - sum(least_sizes.values())
    spare -= min(for_values, spare // 3)

    kept: dict[int, Unit] = {}
    for at in sorted(least_sizes, key=lambda at: total(units[at])):
        if at == uncut:
            kept[at] = units[at]
        else:
            share = spare // (len(least_sizes) - len(kept))
            kept[at] = cut(units[at], least_sizes[at] + share)
        spare -= total(kept[at]) - least_sizes[at]
    return kept


def _keep_recent(units: list[Unit], kept: dict[int, Unit], room: int, oldest: int, earlier: Notes) -> None:
    """Adds units to `kept`, from the end, for as long as the notes still have room for their share."""
    owed = _costs_of_essentials(units, earlier)
    for unit in kept.values():
        owed = _without_values_in(unit, owed)
    used = total(flatten_units(kept.values()))

    for at in reversed(range(oldest, len(units))):
        if at in kept:
            continue
        for form in (units[at], mask_results(units[at])):
            still_owed = _without_values_in(form, owed)
            for_notes = min(sum(still_owed.values()) + HEADING_TOKENS + room // 5, room * 3 // 5)
            if used + total(form) + for_notes <= room:
                kept[at] = form
                used += total(form)
                owed = still_owed
                break
        if at not in kept:
            return


def _costs_of_essentials(units: Iterable[Unit], earlier: Notes) -> dict[str, int]:
    """Returns the tokens that each essential value would take in the notes."""
    found = [value for _, values in earlier.values for value in values]
    for message in flatten_units(units):
        for text in texts_of(message):
            found += values_in(text)
    return {value.text: cost_of(value, set()) for value in found if value.rank == ESSENTIAL}


def _without_values_in(unit: Unit, costs: dict[str, int]) -> dict[str, int]:
    text = "\n".join(text for message in unit for text in texts_of(message))
    present = {value.text for value in values_in(text)}
    return {value: cost for value, cost in costs.items() if value not in present}
