"""Fits a long task's findings to a budget. Each keeps its place, its goal and its sources."""

from collections.abc import Sequence

from cogloom.compaction.exact import condensed
from cogloom.compaction.sizes import tokens_in
from cogloom.core.tool_result import Passage
from cogloom.core.workspace import Finding, Workspace
from cogloom.util.errors import InputError
from cogloom.util.words import share, terms

_PER_LINE, _LEAST, _MASK = 6, 16, 60


def size_of_findings(findings: Sequence[Finding]) -> int:
    passages = {passage for finding in findings for passage in finding.evidence}
    lines = [*(f"{each.goal} {each.text}" for each in findings), *(f"{each.source} {each.text}" for each in passages)]
    return sum(tokens_in(line) + _PER_LINE for line in lines)


def fitted(work: Workspace, task: str, budget: int) -> list[Finding]:
    """Evidence is masked and then dropped before any finding's own text is cut."""
    findings, wanted = list(work.findings), set(terms(" ".join([task[:2000], *(step.goal for step in work.untried)])))
    newest = {passage: at for at, finding in enumerate(findings) for passage in finding.evidence}
    order = sorted(
        newest, key=lambda p: (newest[p] >= work.progress.judged, share(wanted, set(terms(p.text))), newest[p])
    )
    forms: dict[Passage, Passage | None] = {passage: passage for passage in order}
    excess = size_of_findings(findings) - budget
    for is_dropping in (False, True):
        for passage in order:
            if excess > 0 and (old := forms[passage]):
                new = None if is_dropping else Passage(source=old.source, text=condensed(old.text, _MASK))
                excess -= _size(old) - _size(new)
                forms[passage] = new
    findings = [f.model_copy(update={"evidence": [new for p in f.evidence if (new := forms[p])]}) for f in findings]
    needed = {need for step in work.untried for need in step.needs}
    whole, cap = list(findings), max((tokens_in(finding.text) for finding in findings), default=0)
    while (size := size_of_findings(findings)) > budget:
        if cap <= _LEAST // 4:
            raise InputError(
                f"The plan's {len(findings)} finished steps need {size:,} tokens at the least, and the budget leaves "
                f"them {budget:,}. Raise the budget.",
                "too-large",
            )
        cap = cap * 3 // 4
        caps = [max(cap * 4 if finding.step in needed else cap, _LEAST) for finding in whole]
        findings = [f.model_copy(update={"text": condensed(f.text, most)}) for f, most in zip(whole, caps, strict=True)]
    return findings


def _size(passage: Passage | None) -> int:
    return tokens_in(f"{passage.source} {passage.text}") + _PER_LINE if passage else 0
