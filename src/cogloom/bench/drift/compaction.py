"""Compaction as the drift benchmark does it: by the scenario's strategy, with no help from `checked`."""

from cogloom.compaction.notes import OPENING
from cogloom.compaction.sizes import clipped, total
from cogloom.compaction.transcripts import flattened, is_system, units_of
from cogloom.core.messages import Message, text_of
from cogloom.nodes.compaction.compact import CompactSettings


class Unaided(CompactSettings):
    async def made_to_fit(
        self, messages: list[Message], budget: int, target: int, trouble: str | None
    ) -> tuple[list[Message], str | None]:
        """A summary loses its end, and then the oldest messages go. A strategy that failed has changed nothing."""
        if trouble:
            return messages, trouble
        system, units = list(filter(is_system, messages)), units_of(m for m in messages if not is_system(m))
        summary = units.pop(0) if text_of(units[0][0].get("content")).startswith(OPENING) else []
        for message in list(summary):
            room = budget - total([*system, *flattened(units), message | {"content": ""}])
            summary = [message | {"content": text}] if (text := clipped(message["content"], room)) else []
        while len(units) > 1 and total([*system, *summary, *flattened(units)]) > budget:
            units.pop(0)
        return [*system, *summary, *flattened(units)], None
