"""The verdict benchmark: does the evaluator choose the route that is known to be right?"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Annotated, Any

from pydantic import Field

from cogloom.bench.benchmark import Benchmark, Figures, Trial
from cogloom.bench.subjects import Subject, evaluator_alone, probed
from cogloom.bench.verdicts import metrics, probes
from cogloom.bench.verdicts.questions import Question, built_in, read_questions
from cogloom.bench.verdicts.situations import ROUND, Unsuitable, situation_of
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

    def _pool(self) -> list[Question]:
        if not self.questions:
            return built_in(self.seed, self.skip + (self.take or self.situations))[self.skip :]
        return [each for path in self.questions for each in read_questions(path)[self.skip :][: self.take]]

    def _scenarios(self) -> Iterator[dict[str, Any]]:
        rng, pool = Random(self.seed), self._pool()
        waiting, kinds = deque(rng.sample(pool, len(pool))), rng.sample(ROUND, len(ROUND))
        for number in range(self.situations):
            (kind, right), made = kinds[number % len(kinds)], None
            for question in waiting:
                with suppress(Unsuitable):
                    made = situation_of(kind, question, rng)
                    break
            if made is None:
                raise InputError(
                    f'None of the {len(pool)} questions can give the situation "{kind.__name__}". '
                    "Give more, with two or more hops and with distractors, or skip fewer."
                )
            waiting.remove(question)
            waiting.append(question)
            yield {
                "id": f"{number + 1} {kind.__name__}",
                "input": {"input": question.task, probes.KEY: made.model_dump()},
                "ground_truth": right,
                "metadata": {"kind": kind.__name__, "question": question.id},
            }

    def _trial(self, subject: Subject) -> Trial:
        subject.require_a_graph_or_model(self.name)
        graph, name = evaluator_alone(subject)
        graph.data["limits"] = (graph.data.get("limits") or {}) | {"replans": _REPLANS}
        placed = [{"use": probes.situation, "before": name}, {"use": probes.read_verdict, "before": "end"}]
        graph = probed(graph, self.name, {probes.KEY: {"type": "object", "default": {}}}, placed)
        return Trial(graph, list(self._scenarios()), [metrics.right], subject.model, self.timeout)

    def _figures(self, cases: Sequence[Case], trial: Trial) -> Figures:
        return metrics.figures_of(cases)

    _sections = staticmethod(metrics.sections)
    _grids = staticmethod(metrics.grids)
