"""A compaction that is under way."""

from dataclasses import dataclass, field

from cogloom.compaction.notes import Notes
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import Unit
from cogloom.core.messages import Message

HEADING_TOKENS = 40  # What the notes' own headings take.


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
