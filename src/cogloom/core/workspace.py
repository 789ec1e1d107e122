"""The plan, what carrying it out found, and how the run is getting on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from cogloom.core.tool_result import Passage, ToolResult
from cogloom.core.transcript import ProposedCall, Round, Transcript
from cogloom.util.frozen import Frozen

LOW_RELEVANCE = 0.3
UNSUPPORTED = "its sources do not support it"
OUT_OF_ROUNDS = "its rounds ran out, so it may be unfinished"


class Step(Frozen):
    id: str
    goal: str
    needs: list[str] = []


class SentBack(Frozen):
    """A plan that a person did not take, and what they said."""

    plan: list[Step]
    text: str


class Finding(Frozen):
    step: str = ""
    goal: str = ""
    text: str
    sources: list[str] = []
    evidence: list[Passage] = []
    relevance: float | None = Field(None, ge=0, le=1)  # For a graph's own nodes to set.
    quality: str | None = None  # What is wrong with it, if anything is.
    failed: bool = False
    stalled: bool = False  # It repeated its calls, and nothing had changed.
    log: list[str] = []  # Each tool call in order, with its arguments and what came of it.
    calls: list[str] = []  # A digest of each tool call with its result,
    results: list[str] = []  # and of each result alone.

    @property
    def problem(self) -> str | None:
        """Why this finding should not raise confidence, if it should not."""
        if self.quality or self.failed:
            return self.quality or "the step failed"
        if self.relevance is not None and self.relevance < LOW_RELEVANCE:
            return "its sources have little to do with the step"
        return None

    @property
    def is_read(self) -> bool:
        """Whether all its evidence is passages, as a search gives, and none is the result of another kind of call."""
        return bool(self.evidence) and not any(passage.text in self.log for passage in self.evidence)

    def as_unsupported(self) -> Finding:
        return self.model_copy(
            update={"quality": UNSUPPORTED if self.quality in (None, OUT_OF_ROUNDS) else self.quality}
        )


class Progress(Frozen):
    """The counters behind the verdict rules."""

    judged: int = 0  # Findings that have had a verdict.
    stalls: int = 0  # Visits in a row that brought nothing new.
    replans: int = 0
    answers: int = 0  # Each grants one more replan.
    is_answered: bool = False  # A person has answered since the last verdict.
    barren: bool = False  # The last replan found no new step.
    wrong_actions: list[str] = []  # What the user has to be told of actions that turned out wrong.
    rejected: list[int] = []  # The positions of findings that were turned down,
    unsupported: list[int] = []  # and of those that their evidence does not bear out.


@dataclass(frozen=True)
class Workspace:
    """The built-in state keys of the planner-executor loop, parsed."""

    plan: list[Step]
    findings: list[Finding]
    progress: Progress
    confidence: float
    contradictions: list[str]
    task: str = ""
    transcript: Transcript = field(default_factory=Transcript)

    @classmethod
    def of(cls, state: Mapping[str, Any]) -> Workspace:
        progress = Progress.model_validate(state["progress"])
        findings = map(Finding.model_validate, state["findings"])
        return cls(
            plan=[Step.model_validate(step) for step in state.get("plan", [])],
            findings=[
                each.as_unsupported() if at in progress.unsupported else each for at, each in enumerate(findings)
            ],
            progress=progress,
            confidence=state["confidence"],
            contradictions=state["contradictions"],
            task=state["input"],
            transcript=_transcript_in(state),
        )

    @property
    def standing(self) -> list[Finding]:
        """The findings that neither failed nor were turned down."""
        return [each for at, each in enumerate(self.findings) if not each.failed and at not in self.progress.rejected]

    @property
    def done(self) -> dict[str, Finding]:
        return {finding.step: finding for finding in self.standing}

    @property
    def untried(self) -> list[Step]:
        tried = {finding.step for finding in self.findings}
        return [step for step in self.plan if step.id not in tried]

    @property
    def ready(self) -> list[Step]:
        done = self.done
        return [step for step in self.untried if all(need in done for need in step.needs)]

    @property
    def action(self) -> list[ProposedCall]:
        """The calls that wait for a verdict."""
        proposed = self.transcript.proposed
        return proposed.actions if proposed else []

    @property
    def reply(self) -> str | None:
        """The executor's reply to the user, if nothing has come after it."""
        last = self.transcript.last_remark("reply")
        return last.text if last and last.text else None

    @property
    def ending(self) -> ToolResult | None:
        """The result of a tool that has ended the turn."""
        return next((result for result in self.transcript.results if result.ends_turn), None)

    @property
    def wrong_actions(self) -> list[str]:
        """What the user has to be told of actions that turned out wrong, here or in a graph that was called."""
        reported = [text for result in self.transcript.results for text in result.reported("wrong_actions")]
        return [*self.progress.wrong_actions, *reported]

    @property
    def is_plain_turn(self) -> bool:
        """Whether there has been no plan, action, review or trouble, so that a reply needs no judgement."""
        has_actions = any(each.actions for each in self.transcript.rounds)
        has_other_work = len(self.findings) > (1 if self.reply else 0)
        return not (self.plan or has_actions or has_other_work or any(each.problem for each in self.findings))

    @property
    def unreported_rounds(self) -> list[Round]:
        """The rounds of the steps that have no finding, because they were dropped or are still under way."""
        reported = {finding.step for finding in self.findings}
        return [each for each in self.transcript.rounds if each.step and each.step not in reported]

    @property
    def replans(self) -> int:
        return self.progress.replans

    @property
    def earlier(self) -> list[Finding]:
        return self.findings[: self.progress.judged]

    @property
    def new(self) -> list[Finding]:
        return self.findings[self.progress.judged :]


def _transcript_in(state: Mapping[str, Any]) -> Transcript:
    read = getattr(state, "_transcript", None)  # A `State` has it, and may have parsed most of it already.
    return read() if read else Transcript.of(state["cogloom_transcript"])
