"""Passes a reply's text on to a run's listeners as it arrives."""

from cogloom.core.events import TextArrived
from cogloom.core.journal import Journal
from cogloom.models.parse import may_be_thinking, without_thinking


class TextStream:
    """Passes on the pieces of an answer, but not the thinking before it, and no part of a secret."""

    def __init__(self, journal: Journal) -> None:
        self.shown = 0  # How many characters of this attempt the listeners have.
        self.text = ""  # All that this attempt has received.
        self._journal = journal
        self._must_restart = False

    def begin(self) -> None:
        """Begins an attempt. Its first piece tells listeners to drop what an earlier attempt gave them."""
        if self.shown:
            self._must_restart = True
        self.text = ""
        self.shown = 0

    def add(self, piece: str) -> None:
        self.text += piece
        visible = self._visible_text()
        safe_length = self._journal.secrets.safe_length(visible)
        self._show(visible[:safe_length])

    def end(self) -> None:
        """Shows what was held back because it might have become a secret."""
        self._show(self._visible_text())

    def _visible_text(self) -> str:
        if may_be_thinking(self.text):
            return ""
        return without_thinking(self.text)

    def _show(self, text: str) -> None:
        if len(text) > self.shown:
            piece = self._journal.secrets.scrub(text[self.shown :])
            self._journal.emit(TextArrived(text=piece, restart=self._must_restart))
            self.shown = len(text)
            self._must_restart = False
