"""Keeps the texts of errors from users' keys, since those can name hosts and files."""

from collections.abc import Iterable
from typing import Any

from cogloom.core.events import Event
from cogloom.util.values import map_strings

WITHHELD = "It could not go on. An operator can see why."
_OPENING = 30  # A finding may hold only the start of an error.


class Withholder:
    """An error is known from the event that reports it, and is cut from wherever it is quoted afterwards."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._openings: set[str] = set()
        for event in events:
            self.learn(event)

    def learn(self, event: Event) -> None:
        if error := getattr(event, "error", None):
            self._openings.add(error.strip().partition("\n")[0][:_OPENING])

    def applied_to(self, data: Any) -> Any:
        return map_strings(data, self._cut) if self._openings else data

    def _cut(self, text: str) -> str:
        starts = [at for opening in self._openings if (at := text.find(opening)) >= 0]
        return text[: min(starts)] + WITHHELD if starts else text
