"""Compaction as the drift benchmark does it: by the scenario's strategy, with no help from `checked`."""

from cogloom.compaction.notes import OPENING
from cogloom.compaction.sizes import clip_to_tokens, total
from cogloom.compaction.transcripts import flatten_units, is_system, units_of
from cogloom.core.messages import Message, text_of
from cogloom.nodes.compaction.compact import CompactSettings


class Unaided(CompactSettings):
    async def fit_leftover(
        self, messages: list[Message], budget: int, target: int, trouble: str | None
    ) -> tuple[list[Message], str | None]:
        """Cuts the end off a summary, and then drops the oldest messages, until the rest fit the budget.

        A strategy that failed has changed nothing.
        """
        if trouble:
            return messages, trouble
        system = [message for message in messages if is_system(message)]
        units = units_of(message for message in messages if not is_system(message))
        summary = []
        if text_of(units[0][0].get("content")).startswith(OPENING):
            whole_summary = units.pop(0)[-1]
            room = budget - total([*system, *flatten_units(units), whole_summary | {"content": ""}])
            text = clip_to_tokens(whole_summary["content"], room)
            if text:
                summary.append(whole_summary | {"content": text})
        while len(units) > 1 and total([*system, *summary, *flatten_units(units)]) > budget:
            units.pop(0)
        return [*system, *summary, *flatten_units(units)], None
