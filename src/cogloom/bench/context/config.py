"""The context benchmark: can the subject find, recognise and join facts in a long text?"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from cogloom.bench.benchmark import Benchmark, Figures, Trial
from cogloom.bench.context import metrics, probes
from cogloom.bench.context.haystack import Haystack
from cogloom.bench.context.tasks import BANDS, Kind, Position, Task, needle
from cogloom.bench.invented_text import Inventor
from cogloom.bench.list_settings import Several
from cogloom.bench.subjects import Subject, probed
from cogloom.core.limits import Positive
from cogloom.evals.scoring.cases import Case
from cogloom.util.frozen import invalid

SHORTEST, LONGEST, MOST_TASKS = 256, 2**20, 100_000
_AROUND = 120  # Tokens for the instructions, the question and the reply.


def _length(value: Any) -> Any:
    thousands = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?k", str(value))
    return round(float(thousands[1]) * 1024) if thousands else value


class ContextConfig(Benchmark):
    name = "context"

    lengths: Annotated[list[Annotated[int, BeforeValidator(_length), Field(ge=SHORTEST, le=LONGEST)]], Several] = [
        1024,
        2048,
        4096,
    ]
    positions: Annotated[list[Position], Several] = list(BANDS)
    kinds: Annotated[list[Kind], Several] = list(get_args(Kind))
    hops: Annotated[list[Annotated[int, Field(ge=1, le=3)]], Several] = [1, 2, 3]
    tasks_per_position: Positive = 2
    haystack: Path | None = None
    similarity: bool = True

    @model_validator(mode="after")
    def _is_not_too_large(self) -> Self:
        count = len(self.lengths) * len(self.positions) * len(self._forms) * self.tasks_per_position
        if count > MOST_TASKS:
            raise invalid("too-large", f"that makes {count:,} tasks, and the most is {MOST_TASKS:,}. Ask for fewer")
        return self

    @property
    def _forms(self) -> list[tuple[Kind, int | None]]:
        return [(kind, hops) for kind in self.kinds for hops in (self.hops if kind == "multi-hop" else [None])]

    def _scenarios(self) -> Iterator[dict[str, Any]]:
        # Tasks of one round share their filler. From the end forwards, each begins as the one before it did,
        # and so a server can reuse its work.
        positions = [each for each in reversed(BANDS) if each in self.positions]
        rounds = range(1, self.tasks_per_position + 1)
        for number, length, position, (kind, hops) in product(rounds, sorted({*self.lengths}), positions, self._forms):
            name = f"{f'{hops}-hop' if hops else kind} {length} {position} {number}"
            planted, question, (answer, *others) = needle(kind, hops, Inventor(self.seed, name))
            task = Task(
                length=length,
                position=position,
                filler_seed=f"{self.seed} {number}",
                planted=planted,
                question=question,
            )
            yield {
                "id": name,
                "input": {probes.KEY: task.model_dump()},
                "ground_truth": answer,
                "expect": {"correct": {"none_of": others}},
                "metadata": {"kind": kind, "hops": hops, "length": length, "position": position},
            }

    def _trial(self, subject: Subject) -> Trial:
        filler, scenarios, skipped = Haystack(self.haystack), [], []
        window = None if subject.program or subject.function else subject.own_model.window
        for scenario in self._scenarios():
            scenario["metadata"]["haystack"], length = filler.digest, scenario["metadata"]["length"]
            if window and length + _AROUND > window:
                reason = f"{length:,} tokens and a question do not fit the model's window of {window:,}."
            elif filler.most_tokens is not None and length > filler.most_tokens:
                reason = f"{self.haystack} has {filler.most_tokens:,} tokens that do not repeat, not {length:,}."
            else:
                scenarios.append(scenario)
                continue
            skipped.append({"id": scenario["id"], **scenario["metadata"], "reason": reason})
        if subject.function is not None:
            graph = subject.source(probes.call_the_function, **{"with": {"function": subject.function}})
        else:
            graph = subject.source(probes.ask_the_model)
        if not subject.program:
            graph.data["limits"] = {"tokens": 16 * LONGEST}
        before = {"use": probes.haystack, "with": {"filler": filler}, "before": str(graph.data["start"])}
        evaluators = [{"name": "correct", "use": "contains"}, *(["similarity"] if self.similarity else [])]
        graph = probed(graph, self.name, {probes.KEY: {"type": "object", "default": {}}}, [before])
        return Trial(graph, scenarios, evaluators, subject.model, self.timeout, skipped)

    def _figures(self, cases: Sequence[Case], trial: Trial) -> Figures:
        return metrics.figures_of(cases, trial.skipped)

    _sections = staticmethod(metrics.sections)
    _grids = staticmethod(metrics.grids)
