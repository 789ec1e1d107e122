"""Makes a finding from what tools returned, and fits evidence to a prompt."""

from collections.abc import Sequence

from cogloom.compaction.sizes import tokens_in
from cogloom.core.tool_result import SHOWN, Passage, ToolResult
from cogloom.core.workspace import Finding, Step
from cogloom.util.values import digest, shorten
from cogloom.util.words import same_wording, share, terms

UNKNOWN = "unknown"  # What the prompts tell a model to say.


def fair_length(texts: Sequence[str], tokens: int) -> int:
    """The length to cut the longest texts to, so that all of them fit."""
    room = sum(map(len, texts)) * tokens // max(sum(map(tokens_in, texts)), 1)
    lengths = sorted(map(len, texts))
    for at, length in enumerate(lengths):
        if length > (fair := room // (len(lengths) - at)):
            return fair
        room -= length
    return max(lengths, default=0)


def finding_of(
    step: Step, text: str, outcomes: Sequence[ToolResult], needed: Sequence[Finding] = (), characters: int = SHOWN
) -> Finding:
    """The finding of a step that ended in `text`, marked with what code can know is wrong. The rest is judged later."""
    worked = [outcome for outcome in outcomes if outcome.error is None]
    read = [passage for each in worked if each.passages for passage in each.as_evidence(characters)]
    acted = [passage for each in worked if each.passages is None for passage in each.as_evidence(characters)]
    cited = passages_behind(step.goal, text, read) or read
    sources = [passage.source for passage in (*cited, *acted)]
    quality = None
    failed = False
    if outcomes and outcomes[-1].error:
        quality = shorten(outcomes[-1].error, 300)
        failed = True
    elif same_wording(text).strip('"*') == UNKNOWN:
        # A failed step may run again, so this one is failed only if it cannot have done anything.
        quality = "it found no answer"
        failed = all(outcome.passages is not None for outcome in worked)
        cited = []
        read = []
        sources = [passage.source for passage in acted]
    elif not outcomes:
        sources = [source for finding in needed for source in finding.sources]
    return Finding(
        step=step.id,
        goal=step.goal,
        text=text,
        sources=list(dict.fromkeys(sources)),
        evidence=list(dict.fromkeys([*cited, *read, *acted])),
        quality=quality,
        failed=failed,
        log=[outcome.line(characters) for outcome in outcomes],
        calls=[outcome.fingerprint for outcome in worked],
        results=[digest(outcome.result) for outcome in worked],
    )


def passages_behind(question: str, answer: str, passages: Sequence[Passage]) -> list[Passage]:
    """The passage that holds all that the answer adds to the question, if one does. It only narrows what is cited."""
    asked = set(terms(question))
    added = set(terms(answer)) - asked
    held = {passage: set(terms(f"{passage.source} {passage.text}")) for passage in passages}
    holders = [passage for passage in held if added and added <= held[passage]]
    return [max(holders, key=lambda passage: share(asked, held[passage]))] if holders else []
