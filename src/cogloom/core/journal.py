"""What a model or tool call needs from the run that it is part of."""

from __future__ import annotations

from typing import Any, Protocol

from cogloom.core.events import Event
from cogloom.core.limits import Budget
from cogloom.core.secrets import Secrets


class Journal(Protocol):
    @property
    def budget(self) -> Budget: ...
    @property
    def secrets(self) -> Secrets: ...
    def emit(self, event: Event) -> None: ...
    def note(self, text: str) -> None: ...
    def count_call(self) -> None:
        """Raises NodeError if the node has made all the model calls that it declares."""

    def name_call(self, *content: Any) -> str:
        """An id for a call that depends on its place and content, and not on what runs beside it."""
