"""Signs of trouble that code can see in the findings, whatever the evaluator says of them.

All but the last look only at findings that were read from passages. An action's result may rightly change or repeat.
"""

from __future__ import annotations

import re

from cogloom.core.values import shorten
from cogloom.core.words import same_wording, specifics_in, terms
from cogloom.core.work import Finding, Workspace

_FEWEST_UNASKED, _SHARE_UNASKED = 2, 0.3
_REQUEST = re.compile(
    r"\b(please|kindly|tell|explain|briefly|exactly|know|find|give|let|help|want|like|thanks?)\b", re.I
)
_REQUEST_ID = re.compile(r"\b(?=[\w-]*\d)[\w-]{12,}")


def _was_read(finding: Finding) -> bool:
    return finding.relevance is not None and not finding.problem


def _asks_again(later: Finding, earlier: Finding) -> bool:
    """Its goal is the earlier one, perhaps after a clause that names nothing. "The spouse of" is no clause."""
    quoted, whole = (same_wording(each.goal) for each in (earlier, later))
    is_quoted = bool(quoted) and whole.endswith(quoted) and whole.removesuffix(quoted).rstrip()[-1:] in ":;,."
    return is_quoted and specifics_in(later.goal) <= set(terms(earlier.goal))


def _differ(one: Finding, other: Finding) -> bool:
    """Each has a name or a number that the other's sources lack. One that only says more does not differ."""

    def adds(this: Finding, that: Finding) -> bool:
        known = set(terms(" ".join([that.text, *(passage.text for passage in that.evidence)])))
        return bool(specifics_in(f"is {this.text}") - known)

    says_more = any(set(terms(a.text)) <= set(terms(b.text)) for a, b in ((one, other), (other, one)))
    return not says_more and (adds(one, other) or adds(other, one))


def conflicts(work: Workspace) -> list[str]:
    """For each new finding that answers an earlier question otherwise, and that no other answer bears out."""
    found = []
    for new in filter(_was_read, work.new):
        others = [each for each in work.standing if each in work.earlier and _was_read(each) and _asks_again(new, each)]
        if others and all(_differ(new, other) for other in others):
            answers = " and ".join(f'"{shorten(each.text, 200)}"' for each in (others[0], new))
            found.append(f"{shorten(others[0].goal, 200)} has two answers: {answers}.")
    return found


def _cited(finding: Finding) -> set[str]:
    return set(terms(" ".join(f"{passage.source} {passage.text}" for passage in finding.evidence)))


def echoes(work: Workspace) -> bool:
    """Whether each new finding gave the answer to another question, from results that do not cover its own."""

    def is_echo(new: Finding, old: Finding) -> bool:
        is_same = (same_wording(new.text), new.results) == (same_wording(old.text), old.results)
        return is_same and not _asks_again(new, old) and not set(terms(new.goal)) - set(terms(old.goal)) <= _cited(new)

    earlier = [finding for finding in work.earlier if not finding.failed]
    return bool(work.new) and all(
        new.relevance is not None and any(is_echo(new, old) for old in earlier) for new in work.new
    )


def unasked(work: Workspace) -> list[str]:
    """The task's words that no step, finding or cited passage has, if they are a large part of it."""
    if not work.standing or any(finding.relevance is None for finding in work.standing):
        return []
    present = {term for f in work.standing for term in (*terms(f"{f.goal} {f.text}"), *_cited(f))}
    task = " ".join(re.findall(r"(?:[^.!?]|\.(?! [A-Z]))*\?", work.task[:2000])) or work.task[:2000]
    words = {stems[0]: word for word in re.findall(r"[A-Za-z]+|\d+", _REQUEST.sub("", task)) if (stems := terms(word))}
    missing = [word for stem, word in words.items() if stem not in present]
    return missing if len(missing) >= max(_FEWEST_UNASKED, _SHARE_UNASKED * len(words)) else []


def fails_again(work: Workspace) -> bool:
    """Whether no call has worked since a replan, and the error is the one that came before it."""

    def error_of(finding: Finding) -> str | None:
        return _REQUEST_ID.sub("", finding.quality or "") if finding.failed and not finding.calls else None

    before = work.earlier and error_of(work.earlier[-1])
    return bool(work.progress.replans and work.new and before) and all(error_of(each) == before for each in work.new)
