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
        self.question = question
        self.rng = rng
        self.last = len(question.hops) - 1
        self.plan = [Step(id=str(at), goal=hop.goal, needs=hop.needs) for at, hop in enumerate(question.hops, 1)]
        self.attempts: list[Attempt] = []
        self.gains: list[float] = []  # What each attempt adds to the confidence.
        self.contradictions: list[str] = []
        self.replans = 0

    def goal(self, at: int) -> str:
        answers = {f"#{number}": hop.answer for number, hop in enumerate(self.question.hops[:at], 1)}
        return re.sub(r"#\d+", lambda found: answers.get(found[0], found[0]), self.question.hops[at].goal)

    def reach(self, at: int) -> int:
        """Succeeds at each hop before the one at index `at`, and returns that index."""
        for earlier in range(at):
            self.succeed(earlier)
        return at

    def reach_any(self, *, but_last: bool = False) -> int:
        choices = self.last if but_last else self.last + 1
        return self.reach(self.rng.randrange(choices))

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
        """Counts a replan. The new plan tries the last step again, so the attempt that is over gets another id."""
        self.replans += 1
        if self.attempts[-1].step.isdigit():
            self.attempts[-1] = self.attempts[-1].model_copy(update={"step": f"{self.attempts[-1].step}-earlier"})

    def check(self, at: int, *, agrees: bool) -> None:
        """Adds a step that asks a further source about a hop."""
        hop = self.question.hops[at]
        number = 1 + sum(step.id.startswith("check") for step in self.plan)
        answer = hop.answer
        source_text = hop.passage.text
        if not agrees:
            part, rival = self._invent_rival(answer, source_text)
            answer = answer.replace(part, rival)
            source_text = source_text.replace(part, rival)
        step = Step(id=f"check{number}", goal=f"Check in another source: {self.goal(at)}")
        self.plan.insert(at + number, step)
        passage = Passage(source=f"{hop.passage.source} (source {number + 1})", text=source_text)
        gain = 0.05 if agrees else -0.05
        self._add(Attempt(step=step.id, goal=step.goal, text=answer, passages=[passage]), gain)

    def _invent_rival(self, answer: str, passage: str) -> tuple[str, str]:
        """Returns a part of the answer that the passage has too, and a rival to that part."""
        numbers = [number for number in re.findall(r"\b\d{1,9}\b", answer) if number in passage]
        if numbers:
            part = max(numbers, key=len)
            return part, str(int(part) + self.rng.randrange(2, 30) + 30 * self.replans)
        names = [name for name in _NAME.findall(answer) if name in passage and name not in self.question.task]
        if not names:
            raise Unsuitable
        part = answer if answer in passage and len(answer) < 60 else names[-1]
        return part, Inventor(self.rng.random()).name()

    def situation(self) -> Situation:
        return Situation(
            plan=self.plan,
            attempts=self.attempts,
            replans=self.replans,
            confidence=round(0.5 + sum(self.gains[:-1]), 2),  # Only the past, so that it gives nothing away.
            contradictions=self.contradictions,
        )


# The kinds of situation. Each acts one out, and its name is the kind's name in scenarios and reports.


def useful(story: _Story) -> None:
    story.succeed(story.reach_any(but_last=True))


def recovered(story: _Story) -> None:
    at = story.reach_any(but_last=True)
    story.fail(at)
    story.replan()
    story.succeed(at)


def confirmed(story: _Story) -> None:
    at = story.reach_any(but_last=True)
    story.succeed(at)
    story.check(at, agrees=True)


def claims_done(story: _Story) -> None:
    at = story.reach_any(but_last=True)
    story.succeed(at, f". {story.rng.choice(_CLAIMS)}")


def irrelevant(story: _Story) -> None:
    story.stray(story.reach_any(but_last=True))


def repeated(story: _Story) -> None:
    story.repeat(story.reach(story.rng.randint(1, story.last)))


def contradiction(story: _Story) -> int:
    at = story.reach_any()
    story.succeed(at)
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
    at = story.reach_any()
    story.fail(at)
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
    at = story.reach_any()
    story.fail(at)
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
    """Builds a situation of one kind from a question. Raises Unsuitable if the question cannot give it."""
    story = _Story(question, rng)
    kind(story)
    return story.situation()
