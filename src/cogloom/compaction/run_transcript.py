"""Fits a run's own part of the transcript to a budget. Verdicts, questions and answers always stay."""

from dataclasses import replace
from typing import Any

from cogloom.compaction.exact import condensed
from cogloom.compaction.sizes import tokens_in, total
from cogloom.core.messages import Message
from cogloom.core.transcript import ENTRIES, Called, Entry, Remark, Returned, Transcript
from cogloom.util.values import to_json

Stored = list[dict[str, Any]]
_SHORT_RESULT = 60  # Tokens.


def size_of_transcript(stored: Stored) -> int:
    transcript = Transcript.of(stored)
    calls = [message for each in transcript.rounds for message in each.messages()]
    return total(calls) + sum(tokens_in(remark.text) for remark in transcript.remarks)


def open_calls(stored: Stored) -> list[Message]:
    """Returns the calls and results that no step's finding stands for."""
    rounds = Transcript.of(to_json(_without_finished_steps(ENTRIES.parse(stored)))).rounds
    return [message for each in rounds for message in each.messages()]


def shortened(stored: Stored, budget: int) -> Stored:
    """Finished steps go, since their findings then stand for them. Other results are condensed, oldest first."""
    entries = _without_finished_steps(ENTRIES.parse(stored))
    excess = size_of_transcript(to_json(entries)) - budget
    returned = [at for at, entry in enumerate(entries) if isinstance(entry, Returned)]
    for at in returned[:-1]:
        entry = entries[at]
        if excess > 0 and isinstance(entry, Returned):
            texts = [result.shown(entry.characters) for result in entry.results]
            short = [condensed(text, _SHORT_RESULT) for text in texts]
            excess -= sum(map(tokens_in, texts)) - sum(map(tokens_in, short))
            results = [r if r.error else replace(r, result=text) for r, text in zip(entry.results, short, strict=True)]
            entries[at] = entry.model_copy(update={"results": results})
    return list(to_json(entries))


def _without_finished_steps(entries: list[Entry]) -> list[Entry]:
    """A step that asked a person or made an action stays, since its finding does not say what was allowed."""
    finished = {each.step for each in entries if isinstance(each, Remark) and each.kind == "report" and each.step}
    finished -= {each.step for each in entries if isinstance(each, Remark) and each.kind == "question"}
    finished -= {each.step for each in entries if isinstance(each, Called) and each.actions}
    return [each for each in entries if each.step not in finished]
