"""The context benchmark: can the subject find, recognise and join facts in a long text?"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from cogloom.bench.benchmark import Benchmark, EvalSetup, Figures
from cogloom.bench.context import metrics, probes, tables
from cogloom.bench.context.haystack import Haystack
from cogloom.bench.context.tasks import BANDS, Kind, Position, Task, invent_needle
from cogloom.bench.invented_text import Inventor
from cogloom.bench.list_settings import Several
from cogloom.bench.subjects import Subject, add_probes
from cogloom.core.limits import Positive
from cogloom.evals.scoring.cases import Case
from cogloom.spec.source import Source
from cogloom.util.frozen import value_error

SHORTEST = 256
LONGEST = 2**20
MOST_TASKS = 100_000
_AROUND = 120  # Tokens for the instructions, the question and the reply.


def _parse_length(value: Any) -> Any:
    thousands = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?k", str(value))
    return round(float(thousands[1]) * 1024) if thousands else value


_Length = Annotated[int, BeforeValidator(_parse_length), Field(ge=SHORTEST, le=LONGEST)]


class ContextConfig(Benchmark):
    name = "context"

    lengths: Annotated[list[_Length], Several] = [1024, 2048, 4096]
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
            raise value_error("too-large", f"that makes {count:,} tasks, and the most is {MOST_TASKS:,}. Ask for fewer")
        return self

    @property
    def _forms(self) -> list[tuple[Kind, int | None]]:
        """Each kind of task with its number of hops, which only a multi-hop task has."""
        forms: list[tuple[Kind, int | None]] = []
        for kind in self.kinds:
            if kind == "multi-hop":
                forms += [(kind, hops) for hops in self.hops]
            else:
                forms.append((kind, None))
        return forms

    def _scenarios(self) -> Iterator[dict[str, Any]]:
        # Tasks of one round share their filler. From the end forwards, each begins as the one before it did,
        # and so a server can reuse its work.
        positions = [position for position in reversed(BANDS) if position in self.positions]
        rounds = range(1, self.tasks_per_position + 1)
        for number, length, position, (kind, hops) in product(rounds, sorted({*self.lengths}), positions, self._forms):
            form = f"{hops}-hop" if hops else kind
            name = f"{form} {length} {position} {number}"
            needle = invent_needle(kind, hops, Inventor(self.seed, name))
            task = Task(
                length=length,
                position=position,
                filler_seed=f"{self.seed} {number}",
                planted=needle.sentences,
                question=needle.question,
            )
            answer, *wrong_answers = needle.answers
            yield {
                "id": name,
                "input": {probes.KEY: task.model_dump()},
                "ground_truth": answer,
                "expect": {"correct": {"none_of": wrong_answers}},
                "metadata": {"kind": kind, "hops": hops, "length": length, "position": position},
            }

    def _trial(self, subject: Subject) -> EvalSetup:
        filler = Haystack(self.haystack)
        window = None if subject.program or subject.function else subject.model_or_embedded.window
        scenarios = []
        skipped = []
        for scenario in self._scenarios():
            metadata = scenario["metadata"]
            metadata["haystack"] = filler.digest
            reason = self._reason_to_skip(metadata["length"], window, filler)
            if reason:
                skipped.append({"id": scenario["id"], **metadata, "reason": reason})
            else:
                scenarios.append(scenario)
        evaluators: list[Any] = [{"name": "correct", "use": "contains"}]
        if self.similarity:
            evaluators.append("similarity")
        return EvalSetup(
            self._build_graph(subject, filler), scenarios, evaluators, subject.model, self.timeout, skipped
        )

    def _reason_to_skip(self, length: int, window: int | None, filler: Haystack) -> str | None:
        if window and length + _AROUND > window:
            return f"{length:,} tokens and a question do not fit the model's window of {window:,}."
        if filler.most_tokens is not None and length > filler.most_tokens:
            return f"{self.haystack} has {filler.most_tokens:,} tokens that do not repeat, not {length:,}."
        return None

    def _build_graph(self, subject: Subject, filler: Haystack) -> Source:
        if subject.function is not None:
            graph = subject.copy_graph(probes.call_the_function, **{"with": {"function": subject.function}})
        else:
            graph = subject.copy_graph(probes.ask_the_model)
        if not subject.program:
            graph.data["limits"] = {"tokens": 16 * LONGEST}
        probe = {"use": probes.haystack, "with": {"filler": filler}, "before": str(graph.data["start"])}
        return add_probes(graph, self.name, probes.KEY, [probe])

    def _figures(self, cases: Sequence[Case], trial: EvalSetup) -> Figures:
        return metrics.figures_of(cases, trial.skipped)

    _sections = staticmethod(tables.sections)
    _grids = staticmethod(tables.grids)
