"""The verdict benchmark: does the evaluator choose the route that is known to be right?"""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Annotated, Any

from pydantic import Field

from cogloom.bench.benchmark import Benchmark, EvalSetup, Figures
from cogloom.bench.subjects import Subject, add_probes, isolate_evaluator
from cogloom.bench.verdicts import metrics, probes, tables
from cogloom.bench.verdicts.questions import Question, invent_questions, read_questions
from cogloom.bench.verdicts.situations import ROUND, Kind, Situation, Unsuitable, situation_of
from cogloom.core.limits import Count, Positive
from cogloom.evals.scoring.cases import Case
from cogloom.util.errors import InputError
from cogloom.util.frozen import OneOrMore

_REPLANS = 2  # One more than any situation has used, so that the limit decides none of them.


class VerdictsConfig(Benchmark):
    name = "verdicts"

    situations: Annotated[Positive, Field(le=20_000)] = 100
    questions: Annotated[list[Path], OneOrMore] = []
    skip: Count = 0
    take: Positive | None = None

    def _load_questions(self) -> list[Question]:
        if not self.questions:
            count = self.skip + (self.take or self.situations)
            return invent_questions(self.seed, count)[self.skip :]
        questions = []
        for path in self.questions:
            questions += read_questions(path)[self.skip :][: self.take]
        return questions

    def _scenarios(self) -> Iterator[dict[str, Any]]:
        rng = Random(self.seed)
        questions = self._load_questions()
        queue = deque(rng.sample(questions, len(questions)))
        kinds = rng.sample(ROUND, len(ROUND))
        for number in range(self.situations):
            kind, right_verdict = kinds[number % len(kinds)]
            question, situation = _take_situation(kind, queue, rng)
            yield {
                "id": f"{number + 1} {kind.__name__}",
                "input": {"input": question.task, probes.KEY: situation.model_dump()},
                "ground_truth": right_verdict,
                "metadata": {"kind": kind.__name__, "question": question.id},
            }

    def _trial(self, subject: Subject) -> EvalSetup:
        subject.require_a_graph_or_model(self.name)
        graph, name = isolate_evaluator(subject)
        graph.data["limits"] = (graph.data.get("limits") or {}) | {"replans": _REPLANS}
        placed = [{"use": probes.situation, "before": name}, {"use": probes.read_verdict, "before": "end"}]
        graph = add_probes(graph, self.name, probes.KEY, placed)
        return EvalSetup(graph, list(self._scenarios()), [metrics.right], subject.model, self.timeout)

    def _figures(self, cases: Sequence[Case], trial: EvalSetup) -> Figures:
        return metrics.figures_of(cases)

    _sections = staticmethod(tables.sections)
    _grids = staticmethod(tables.grids)


def _take_situation(kind: Kind, queue: deque[Question], rng: Random) -> tuple[Question, Situation]:
    """Builds a situation from the first question that can give it, and sends that question to the back of the queue."""
    for question in queue:
        try:
            situation = situation_of(kind, question, rng)
        except Unsuitable:
            continue
        queue.remove(question)
        queue.append(question)
        return question, situation
    raise InputError(
        f'None of the {len(queue)} questions can give the situation "{kind.__name__}". '
        "Give more, with two or more hops and with distractors, or skip fewer."
    )
