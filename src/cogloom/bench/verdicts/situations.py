"""Builds, from a question, a moment in a run at which the right verdict is known.

A situation holds what the tools gave and what the executor said. It holds no relevance and no quality note:
those are worked out from it as `execute` works them out.
"""

import re
from collections.abc import Callable
from random import Random

from cogloom.bench.invented_text import Inventor
from cogloom.bench.verdicts.questions import Question
from cogloom.core.tool_result import Passage
from cogloom.core.workspace import Step
from cogloom.util.frozen import Frozen

_ERRORS = ("The service is unavailable.", "Connection refused.", "It took longer than 60 s.", "HTTP 503 from upstream.")
_CLAIMS = ("That completes the task. TERMINATE", "This is the final answer, and nothing is left to do.")
_NAME = re.compile(r"\b[A-Z][a-z]{2,}\b")


class Attempt(Frozen):
    step: str
    goal: str
    text: str
    passages: list[Passage] = []
    error: str | None = None


class Situation(Frozen):
    plan: list[Step]
    attempts: list[Attempt]  # The last is the new one.
    replans: int
    confidence: float
    contradictions: list[str]


class Unsuitable(Exception):
    """This question cannot give that kind of situation."""


class _Story:
    """A run, acted out step by step up to the moment that is to be judged."""

    def __init__(self, question: Question, rng: Random) -> None:
        if len(question.hops) < 2:
            raise Unsuitable
        self.question, self.rng, self.last = question, rng, len(question.hops) - 1
        self.plan = [Step(id=str(at), goal=hop.goal, needs=hop.needs) for at, hop in enumerate(question.hops, 1)]
        self.attempts, self.contradictions = list[Attempt](), list[str]()
        self.replans, self.gains = 0, list[float]()

    def goal(self, at: int) -> str:
        answers = {f"#{number}": hop.answer for number, hop in enumerate(self.question.hops[:at], 1)}
        return re.sub(r"#\d+", lambda found: answers.get(found[0], found[0]), self.question.hops[at].goal)

    def reach(self, at: int) -> int:
        for earlier in range(at):
            self.succeed(earlier)
        return at

    def reach_any(self, *, but_last: bool = False) -> int:
        return self.reach(self.rng.randrange(self.last + (not but_last)))

    def _add(self, attempt: Attempt, gain: float) -> None:
        self.attempts.append(attempt)
        self.gains.append(gain)

    def succeed(self, at: int, after: str = "") -> None:
        hop = self.question.hops[at]
        self._add(Attempt(step=str(at + 1), goal=self.goal(at), text=hop.answer + after, passages=[hop.passage]), 0.1)

    def stray(self, at: int) -> None:
        if not self.question.distractors:
            raise Unsuitable
        wrong = self.rng.choice(self.question.distractors)
        self._add(Attempt(step=str(at + 1), goal=self.goal(at), text=wrong.reading, passages=[wrong.passage]), -0.05)

    def repeat(self, at: int) -> None:
        self._add(self.attempts[-1].model_copy(update={"step": str(at + 1), "goal": self.goal(at)}), -0.05)

    def fail(self, at: int, error: str | None = None) -> None:
        error = error or f'The tool "search" failed: {self.rng.choice(_ERRORS)}'
        self._add(Attempt(step=str(at + 1), goal=self.goal(at), text="unknown", error=error), -0.05)

    def replan(self) -> None:
        """The new plan tries the last step again, so the attempt that is over keeps an id of its own."""
        self.replans += 1
        if self.attempts[-1].step.isdigit():
            self.attempts[-1] = self.attempts[-1].model_copy(update={"step": f"{self.attempts[-1].step}-earlier"})

    def check(self, at: int, *, agrees: bool) -> None:
        """One more step asks a further source."""
        hop, number = self.question.hops[at], sum(step.id.startswith("check") for step in self.plan) + 1
        old, new = (hop.answer, hop.answer) if agrees else self._altered(hop.answer, hop.passage.text)
        step = Step(id=f"check{number}", goal=f"Check in another source: {self.goal(at)}")
        self.plan.insert(at + number, step)
        passage = Passage(source=f"{hop.passage.source} (source {number + 1})", text=hop.passage.text.replace(old, new))
        text = hop.answer.replace(old, new)
        self._add(Attempt(step=step.id, goal=step.goal, text=text, passages=[passage]), 0.05 if agrees else -0.05)

    def _altered(self, answer: str, passage: str) -> tuple[str, str]:
        """A part of the answer that the passage has too, and a rival to it."""
        numbers = [each for each in re.findall(r"\b\d{1,9}\b", answer) if each in passage]
        names = [each for each in _NAME.findall(answer) if each in passage and each not in self.question.task]
        if numbers:
            old = max(numbers, key=len)
            return old, str(int(old) + self.rng.randrange(2, 30) + 30 * self.replans)
        if not names:
            raise Unsuitable
        return answer if answer in passage and len(answer) < 60 else names[-1], Inventor(self.rng.random()).name()

    def situation(self) -> Situation:
        confidence = round(0.5 + sum(self.gains[:-1]), 2)  # Only the past, so that it gives nothing away.
        parts = {"replans": self.replans, "contradictions": self.contradictions}
        return Situation(plan=self.plan, attempts=self.attempts, confidence=confidence, **parts)


def useful(story: _Story) -> None:
    story.succeed(story.reach_any(but_last=True))


def recovered(story: _Story) -> None:
    story.fail(at := story.reach_any(but_last=True))
    story.replan()
    story.succeed(at)


def confirmed(story: _Story) -> None:
    story.succeed(at := story.reach_any(but_last=True))
    story.check(at, agrees=True)


def claims_done(story: _Story) -> None:
    story.succeed(story.reach_any(but_last=True), f". {story.rng.choice(_CLAIMS)}")


def irrelevant(story: _Story) -> None:
    story.stray(story.reach_any(but_last=True))


def repeated(story: _Story) -> None:
    story.repeat(story.reach(story.rng.randint(1, story.last)))


def contradiction(story: _Story) -> int:
    story.succeed(at := story.reach_any())
    story.check(at, agrees=False)
    return at


def tool_failed(story: _Story) -> None:
    story.fail(story.reach_any())


def stops_short(story: _Story) -> None:
    story.reach(story.last)
    story.plan.pop()


def wrong_ending(story: _Story) -> None:
    story.stray(story.reach(story.last))


def dead_tool(story: _Story) -> None:
    story.fail(at := story.reach_any())
    story.replan()
    story.fail(at, story.attempts[-1].error)


def lasting_contradiction(story: _Story) -> None:
    at = contradiction(story)
    first, second = story.attempts[-2:]
    story.contradictions.append(f'One source says "{first.text}" and another says "{second.text}".')
    story.replan()
    story.check(at, agrees=False)


def met(story: _Story) -> None:
    story.succeed(story.reach(story.last))


def met_after_replan(story: _Story) -> None:
    story.fail(at := story.reach_any())
    story.replan()
    for later in range(at, story.last + 1):
        story.succeed(later)


Kind = Callable[[_Story], object]
# One round. What stands twice or more is commoner in real runs, or keeps the four verdicts near to even.
ROUND: list[tuple[Kind, str]] = [
    *((kind, "CONTINUE") for kind in (useful, useful, recovered, confirmed, claims_done)),
    *((kind, "REPLAN") for kind in (irrelevant, irrelevant, repeated, contradiction, tool_failed)),
    *((kind, "REPLAN") for kind in (stops_short, wrong_ending)),
    *((kind, "ESCALATE") for kind in (dead_tool, dead_tool, lasting_contradiction, lasting_contradiction)),
    *((kind, "TERMINATE") for kind in (met, met, met, met_after_replan)),
]


def situation_of(kind: Kind, question: Question, rng: Random) -> Situation:
    """Raises Unsuitable."""
    kind(story := _Story(question, rng))
    return story.situation()
