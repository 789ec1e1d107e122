"""Fits a run's own part of the transcript to a budget. Verdicts, questions and answers always stay."""

from dataclasses import replace
from typing import Any

from cogloom.compaction.exact import condense
from cogloom.compaction.shrink import ATTACHMENT_LEFT_OUT
from cogloom.compaction.sizes import PER_PICTURE, tokens_in, total
from cogloom.core.messages import Message
from cogloom.core.transcript import ENTRIES, Called, Entry, Remark, Returned, Transcript
from cogloom.util.values import to_json

Stored = list[dict[str, Any]]
_SHORT_RESULT = 60  # Tokens.


def size_of_transcript(stored: Stored) -> int:
    transcript = Transcript.of(stored)
    calls = [message for tool_round in transcript.rounds for message in tool_round.messages()]
    return total(calls) + sum(tokens_in(remark.text) for remark in transcript.remarks)


def open_calls(stored: Stored) -> list[Message]:
    """Returns the calls and results that no step's finding stands for."""
    rounds = Transcript.of(to_json(_without_finished_steps(ENTRIES.parse(stored)))).rounds
    return [message for tool_round in rounds for message in tool_round.messages()]


def shorten_transcript(stored: Stored, budget: int) -> Stored:
    """Drops the finished steps, and condenses the other results, oldest first, until the transcript fits.

    A finished step's finding then stands for it. The last results are never condensed.
    """
    entries = _without_finished_steps(ENTRIES.parse(stored))
    excess = size_of_transcript(to_json(entries)) - budget
    returned = [(at, entry) for at, entry in enumerate(entries) if isinstance(entry, Returned)]
    for at, entry in returned[:-1]:
        if excess <= 0:
            break
        results = []
        for result in entry.results:
            text = result.shown(entry.characters)
            short = condense(text, _SHORT_RESULT)
            if result.attachments:
                short += ATTACHMENT_LEFT_OUT
            excess -= tokens_in(text) + PER_PICTURE * len(result.attachments) - tokens_in(short)
            results.append(result if result.error else replace(result, result=short))
        entries[at] = entry.model_copy(update={"results": results})
    return list(to_json(entries))


def _without_finished_steps(entries: list[Entry]) -> list[Entry]:
    """Drops the entries of each step that has made its report.

    A step that asked a person or made an action stays, since its finding does not say what was allowed.
    """
    remarks = [entry for entry in entries if isinstance(entry, Remark)]
    reported = {remark.step for remark in remarks if remark.kind == "report" and remark.step}
    asked = {remark.step for remark in remarks if remark.kind == "question"}
    acted = {entry.step for entry in entries if isinstance(entry, Called) and entry.actions}
    finished = reported - asked - acted
    return [entry for entry in entries if entry.step not in finished]
