"""How a small model judges: by questions of yes or no, since it is too lenient when it writes a whole verdict."""

import math
from dataclasses import dataclass
from typing import Any

from cogloom.core.context import Context
from cogloom.core.profiles import PROFILES
from cogloom.core.state import State
from cogloom.core.verdict import Proposal, Recommendation
from cogloom.core.workspace import Finding, Workspace
from cogloom.loop.evidence import fair_length
from cogloom.nodes.prompt_settings import PromptSettings
from cogloom.util.concurrency import in_parallel
from cogloom.util.values import cut_middle, shorten

_MOST_FINDINGS = 8
MOST_CALLS = _MOST_FINDINGS + 2
# A small model leans to "no", and is far too sure of itself. These are added to its log odds, and divide them.
# They were fitted on the embedded model.
_CALIBRATION = {"answer": (3, 3.5), "actions": (0.7, 0.7), "agreement": (0, 4), "completeness": (3, 3.5)}
_SUREST = 0.97


class _NeitherYesNorNo(Exception):
    pass


async def propose_by_checks(state: State, ctx: Context, work: Workspace, conversation: str) -> Proposal | None:
    """Returns a proposal that code builds from a small model's answers of yes or no about the new findings.

    Returns None if such questions cannot settle it, as when a finding has no evidence to be held against.
    """
    results = [result for each in work.transcript.rounds for result in each.action_results]
    if work.reply and results and results[-1].was_refused:
        # Asked whether every change was made, it would send the work back to overturn a person's no.
        return Proposal(progress_assessment="The action was refused.", recommendation="TERMINATE", verified=True)
    if len(work.new) > _MOST_FINDINGS or not all(each.log or each.evidence or each.problem for each in work.new):
        return None
    try:
        return await _Checks(state, ctx, work, conversation).propose()
    except _NeitherYesNorNo:
        return None


@dataclass
class _Checks:
    state: State
    ctx: Context
    work: Workspace
    conversation: str

    async def propose(self) -> Proposal:
        """Asks whether each new finding is supported, then whether they all agree, and then whether they are enough."""
        work = self.work
        new = {each.step or str(at): each for at, each in enumerate(work.new, len(work.earlier) + 1)}  # By name.
        chances = dict(zip(new, await in_parallel(self._chance_of_support, work.new, _MOST_FINDINGS), strict=True))
        doubted = {name: new[name] for name, chance in chances.items() if chance < 0.5}
        sound = [each for each in work.standing if not each.problem and each not in doubted.values()]
        notes = [_describe_finding(name, finding, name in doubted) for name, finding in new.items()]
        if doubted:  # The work goes back in any case, so nothing more is asked.
            contradictions = list(work.contradictions)
            confidence = min(chances.values())
        else:
            contradictions = await self._find_contradictions(sound)
            confidence = sum(chances.values()) / len(chances)
        choice = self._recommend(bool(doubted), contradictions)
        missing = []
        if choice == "TERMINATE" and not await self._is_complete(sound):
            missing = [work.task]
            notes.append("The findings do not yet settle the task.")
        return Proposal(
            progress_assessment=" ".join(notes),
            consistency_check=not contradictions,
            contradictions=contradictions,
            unsupported=[name for name, finding in doubted.items() if not finding.failed],
            missing=missing,
            confidence=confidence,
            recommendation=choice,
        )

    async def _find_contradictions(self, sound: list[Finding]) -> list[str]:
        """Returns the open contradictions, if the model says that the new findings and the earlier ones disagree."""
        if not any(each in self.work.earlier for each in sound):
            return []
        chance_of_conflict = await self._chance("agreement", findings=sound)
        if chance_of_conflict <= 0.5:
            return []
        return list(self.work.contradictions) or [f"The findings disagree: {'; '.join(map(_brief, sound))}"]

    def _recommend(self, has_doubts: bool, contradictions: list[str]) -> Recommendation:
        work = self.work
        if contradictions and work.contradictions and work.progress.replans:
            return "ESCALATE"  # Looking again did not settle it.
        if has_doubts or contradictions:
            return "REPLAN"
        if work.untried:
            return "CONTINUE"
        return "TERMINATE"

    async def _is_complete(self, sound: list[Finding]) -> bool:
        if any(each.goal == self.work.task for each in sound):  # That finding's own check was of the whole task.
            return True
        return await self._chance("completeness", findings=sound) >= 0.5

    async def _chance_of_support(self, finding: Finding) -> float:
        """Returns the chance that a finding's passages bear it out, or that its calls did what its step asked."""
        if finding.problem:
            return 0
        lines = [each.text for each in finding.evidence] if finding.is_read else finding.log
        length = fair_length(lines, PROFILES["small"].evidence_tokens)
        evidence = "\n".join(cut_middle(line, length) for line in lines)
        # Findings are checked side by side, so each has a branch of the context.
        own = _Checks(self.state, self.ctx.branch(f"f{self.work.new.index(finding) + 1}"), self.work, self.conversation)
        return await own._chance("answer" if finding.is_read else "actions", finding=finding, evidence=evidence)

    async def _chance(self, check: str, **variables: Any) -> float:
        """Puts the question in the prompt `check_<check>` to the model, and returns the calibrated chance of yes."""
        messages = PromptSettings().messages(
            self.ctx, f"check_{check}", self.state, conversation=self.conversation, **variables
        )
        chance = await self.ctx.chance(messages)
        if chance is None:
            raise _NeitherYesNorNo
        chance = min(max(chance, 1e-6), 1 - 1e-6)
        shift, temperature = _CALIBRATION[check]
        log_odds = (math.log(chance / (1 - chance)) + shift) / temperature
        return min(1 / (1 + math.exp(-log_odds)), _SUREST)


def _brief(finding: Finding) -> str:
    return f"{finding.goal} => {shorten(finding.text, 200)}"


def _describe_finding(name: str, finding: Finding, is_doubted: bool) -> str:
    if finding.problem:
        return f"Step {name} gained nothing: {finding.problem}."
    if is_doubted:
        doubt = "its passages do not bear that out" if finding.is_read else "its calls do not do all that was asked"
        return f'Step {name} says "{shorten(finding.text, 200)}", but {doubt}.'
    return f'Step {name} says "{shorten(finding.text, 200)}", and its evidence bears that out.'
