"""Makes a finding from what tools returned, and fits evidence to a prompt."""

from collections.abc import Sequence

from cogloom.compaction.sizes import tokens_in
from cogloom.core.tool_result import SHOWN, Passage, ToolResult
from cogloom.core.workspace import Finding, Step
from cogloom.util.values import digest, shorten
from cogloom.util.words import same_wording, share, terms

UNKNOWN = "unknown"  # What the prompts tell a model to say.


def fair_length(texts: Sequence[str], tokens: int) -> int:
    """Returns the length in characters to cut the longest texts to, so that all of them together fit in `tokens`."""
    lengths = sorted(map(len, texts))
    total_tokens = max(sum(map(tokens_in, texts)), 1)
    room = sum(lengths) * tokens // total_tokens  # In characters, at these texts' own rate.
    # Each text has an equal share. What a short one does not use is shared among the longer ones.
    for at, length in enumerate(lengths):
        equal_share = room // (len(lengths) - at)
        if length > equal_share:
            return equal_share
        room -= length
    return max(lengths, default=0)


def finding_of(
    step: Step, text: str, outcomes: Sequence[ToolResult], needed: Sequence[Finding] = (), characters: int = SHOWN
) -> Finding:
    """Returns the finding of a step that made the calls in `outcomes` and then reported `text`.

    `needed` has the findings that the step builds on, and `characters` is how much of each result is kept. The finding
    is marked as failed where code can tell. Whether it is right is judged later.
    """
    successes = [outcome for outcome in outcomes if outcome.error is None]
    # A search returns passages, of which only some may be cited. Any other call's result is always a source.
    passages = [passage for each in successes if each.passages for passage in each.as_evidence(characters)]
    other_results = [passage for each in successes if each.passages is None for passage in each.as_evidence(characters)]
    cited = passages_behind(step.goal, text, passages) or passages
    sources = [passage.source for passage in (*cited, *other_results)]
    quality = None
    failed = False
    if outcomes and outcomes[-1].error:  # The step did not recover from its last call.
        quality = shorten(outcomes[-1].error, 300)
        failed = True
    elif same_wording(text).strip('"*') == UNKNOWN:
        # A failed step may run again, so this one is failed only if it cannot have done anything.
        quality = "it found no answer"
        failed = all(outcome.passages is not None for outcome in successes)
        cited = []
        passages = []
        sources = [passage.source for passage in other_results]
    elif not outcomes:  # It only reasoned from earlier findings, so their sources are its own.
        sources = [source for finding in needed for source in finding.sources]
    return Finding(
        step=step.id,
        goal=step.goal,
        text=text,
        sources=list(dict.fromkeys(sources)),
        evidence=list(dict.fromkeys([*cited, *passages, *other_results])),
        quality=quality,
        failed=failed,
        log=[outcome.line(characters) for outcome in outcomes],
        calls=[outcome.fingerprint for outcome in successes],
        results=[digest(outcome.result) for outcome in successes],
    )


def passages_behind(question: str, answer: str, passages: Sequence[Passage]) -> list[Passage]:
    """Returns the one passage that an answer seems to come from, in a list that is empty if there is none.

    That passage has every word which the answer adds to the question. Of several, it is the nearest to the question.
    """
    question_words = set(terms(question))
    new_words = set(terms(answer)) - question_words
    words_of = {passage: set(terms(f"{passage.source} {passage.text}")) for passage in passages}
    candidates = [passage for passage, words in words_of.items() if new_words <= words]
    if not new_words or not candidates:
        return []
    return [max(candidates, key=lambda passage: share(question_words, words_of[passage]))]
