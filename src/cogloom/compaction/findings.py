"""Fits a long task's findings to a budget. Each keeps its place, its goal and its sources."""

from collections.abc import Sequence

from cogloom.compaction.exact import condense
from cogloom.compaction.sizes import tokens_in
from cogloom.core.tool_result import Passage
from cogloom.core.workspace import Finding, Workspace
from cogloom.util.errors import InputError
from cogloom.util.words import share, terms

_PER_LINE = 6
_LEAST_TEXT_TOKENS = 16
_MASKED_PASSAGE_TOKENS = 60


def size_of_findings(findings: Sequence[Finding]) -> int:
    passages = {passage for finding in findings for passage in finding.evidence}
    of_texts = sum(tokens_in(f"{finding.goal} {finding.text}") + _PER_LINE for finding in findings)
    return of_texts + sum(map(_size_of_passage, passages))


def _size_of_passage(passage: Passage) -> int:
    return tokens_in(f"{passage.source} {passage.text}") + _PER_LINE


def fit_findings(work: Workspace, task: str, budget: int) -> list[Finding]:
    """Returns the findings in at most `budget` tokens, or raises InputError.

    Evidence is masked and then dropped before any finding's own text is cut.
    """
    findings = _shrink_evidence(work, task, budget)
    return _shrink_texts(findings, work, budget)


def _shrink_evidence(work: Workspace, task: str, budget: int) -> list[Finding]:
    passages = _least_useful_first(work, task)
    forms = {passage: passage for passage in passages}
    excess = size_of_findings(work.findings) - budget
    for passage in passages:
        if excess > 0:
            forms[passage] = Passage(source=passage.source, text=condense(passage.text, _MASKED_PASSAGE_TOKENS))
            excess -= _size_of_passage(passage) - _size_of_passage(forms[passage])
    for passage in passages:
        if excess > 0:
            excess -= _size_of_passage(forms[passage])
            del forms[passage]

    findings = []
    for finding in work.findings:
        evidence = [forms[passage] for passage in finding.evidence if passage in forms]
        findings.append(finding.model_copy(update={"evidence": evidence}))
    return findings


def _least_useful_first(work: Workspace, task: str) -> list[Passage]:
    """Sorts the evidence: what was judged already, then what bears least on the work ahead, then the oldest."""
    goals = [step.goal for step in work.untried]
    wanted = set(terms(" ".join([task[:2000], *goals])))
    last_cited = {passage: at for at, finding in enumerate(work.findings) for passage in finding.evidence}

    def usefulness(passage: Passage) -> tuple[bool, float, int]:
        is_unjudged = last_cited[passage] >= work.progress.judged
        return is_unjudged, share(wanted, set(terms(passage.text))), last_cited[passage]

    return sorted(last_cited, key=usefulness)


def _shrink_texts(originals: list[Finding], work: Workspace, budget: int) -> list[Finding]:
    """Lowers a cap on the findings' texts until they fit. One that a later step needs may be four times as long."""
    needed = {need for step in work.untried for need in step.needs}
    cap = max((tokens_in(finding.text) for finding in originals), default=0)
    findings = originals
    while (size := size_of_findings(findings)) > budget:
        if cap <= _LEAST_TEXT_TOKENS // 4:
            raise InputError(
                f"The plan's {len(findings)} finished steps need {size:,} tokens at the least, and the budget leaves "
                f"them {budget:,}. Raise the budget.",
                "too-large",
            )
        cap = cap * 3 // 4
        findings = []
        for finding in originals:
            most = cap * 4 if finding.step in needed else cap
            text = condense(finding.text, max(most, _LEAST_TEXT_TOKENS))
            findings.append(finding.model_copy(update={"text": text}))
    return findings
