"""Moves what a compaction took out of the context into memory."""

from dataclasses import dataclass
from typing import NamedTuple

from cogloom.compaction.exact import texts_of
from cogloom.compaction.notes import OPENING
from cogloom.compaction.outcome import Losses, count_losses
from cogloom.compaction.transcripts import speakers_in, units_of
from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import Message
from cogloom.core.state import State
from cogloom.core.workspace import Finding


class Piece(NamedTuple):
    """One text of the context: a message, a call's arguments, a finding or a passage."""

    role: str
    speaker: str
    text: str


@dataclass(frozen=True)
class Archived:
    kept: int  # Pieces that stay as they were,
    moved: int  # and those that went to memory.
    losses: Losses


def pieces_of(messages: list[Message], findings: list[Finding]) -> list[Piece]:
    pieces = []
    for unit in units_of(messages):
        for speaker, message in zip(speakers_in(unit), unit, strict=True):
            pieces += [Piece(message["role"], speaker, text) for text in texts_of(message)]
    for finding in findings:
        pieces.append(Piece("assistant", "finding", f"{finding.goal} => {finding.text}"))
    for finding in findings:
        pieces += [Piece("tool", passage.source, passage.text) for passage in finding.evidence]
    return pieces


def archive_evicted(state: State, ctx: InnerContext, before: list[Piece], after: list[Piece]) -> Archived:
    """Stores what has left the context, and looks for each of its exact values where `recall` will."""
    staying = set(after)
    evicted = [piece for piece in before if piece not in staying]
    # What old notes list was stored when it first left.
    old_notes = [piece.text for piece in evicted if piece.text.startswith(OPENING)]
    to_store = [piece for piece in evicted if not piece.text.startswith(OPENING)]
    ctx.turn.keep(state)
    stored = ctx.turn.archive(to_store)

    recallable = [*stored, *old_notes] if "recalls" in ctx.graph_traits else []
    losses = count_losses([piece.text for piece in evicted], [piece.text for piece in after], recallable)
    moved = len(to_store) if stored else 0
    return Archived(kept=len(before) - len(evicted), moved=moved, losses=losses)
