"""The drift benchmark: which planted facts outlive a conversation's compactions?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from cogloom.agents import persona
from cogloom.bench.benchmark import Benchmark, Figures, Trial, trouble_in
from cogloom.bench.drift import logs, metrics, probes
from cogloom.bench.drift.compaction import Unaided
from cogloom.bench.drift.facts import Fact
from cogloom.bench.drift.script import Line, script, system_prompt
from cogloom.bench.drift.stand_in import StandIn
from cogloom.bench.list_settings import Several
from cogloom.bench.subjects import Subject, probed
from cogloom.compaction.sizes import tokens_in
from cogloom.core.events import Event, Probed, RunFinished
from cogloom.core.limits import Positive
from cogloom.evals.runner import Watch
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.scenarios import Scenario
from cogloom.models.spec import ModelSpec
from cogloom.nodes.compaction.apply_strategy import CHECKED
from cogloom.nodes.compaction.strategies import PLAIN
from cogloom.spec.source import Source
from cogloom.util.frozen import invalid

MOST_PROBES, _SUMMARY_TOKENS = 20_000, 4096


class DriftConfig(Benchmark):
    name = "drift"

    strategy: Annotated[list[str], Several] = [CHECKED]
    turns: Annotated[Positive, Field(le=5000)] = 50
    compact_every: Positive = 10
    plant_facts: Annotated[Positive, Field(le=1000)] = 5
    budget: Annotated[int, Field(ge=200)] = 1000
    with_tool_calls: bool = False
    realistic_system_prompt: bool = False
    dry_run: bool = False
    judge_model: ModelSpec | None = Field(None, exclude=True)
    probe_max_tokens: Annotated[int, Field(ge=16)] = 600
    agent_reasoning_effort: str = "medium"
    judge_reasoning_effort: str = "medium"
    compactor_reasoning_effort: str = "low"
    log: Path | None = None

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.plant_facts > self.turns:
            raise invalid("bad-value", f"{self.plant_facts} facts do not fit in {self.turns} turns. Plant fewer")
        if (self.plant_facts + self.turns // 5 * self.with_tool_calls) * len(self._compactions) > MOST_PROBES:
            raise invalid(
                "too-large", f"that could make over {MOST_PROBES:,} probes. Plant fewer, or compact less often"
            )
        if self.dry_run and self.judge_model:
            raise invalid("bad-value", "a dry run calls no model. Leave out the judge")
        for name in self._strategies:
            Unaided.model_validate({"strategy": name})
        return self

    @property
    def _strategies(self) -> list[str]:
        named = (each for name in self.strategy for each in ([*PLAIN, CHECKED] if name == "all" else [name]))
        return list(dict.fromkeys(named))

    @property
    def _compactions(self) -> range:
        return range(self.compact_every, self.turns, self.compact_every)

    def _log_of(self, strategy: str) -> Path | None:
        if self.log is None or len(self._strategies) == 1:
            return self.log
        return self.log.with_stem(f"{self.log.stem}-{strategy.rpartition(':')[2]}")

    def _trial(self, subject: Subject) -> Trial:
        subject.require_a_graph_or_model(self.name)
        lines = script(self.seed, self.turns, self.plant_facts, max(self._compactions, default=0), self.with_tool_calls)
        system = (
            system_prompt(self.realistic_system_prompt) if self.realistic_system_prompt or not subject.program else ""
        )
        facts = [fact for line in lines for fact in (line.fact, line.tool_fact) if fact]
        model = ModelSpec.model_validate(StandIn(facts)) if self.dry_run else subject.model
        start = {"event": "start", "version": logs.VERSION, "subject": Subject(model, subject.program).name}
        start |= {"seed": self.seed, "turns": self.turns, "compactEvery": self.compact_every}
        start |= {"plantFacts": self.plant_facts, "budget": self.budget, "dryRun": self.dry_run}
        start |= {"judge": Subject(self.judge_model).name} if self.judge_model else {}
        scenarios = [
            {"id": name, "turns": list(self._turns(lines, name, system)), "metadata": start | {"strategy": name}}
            for name in self._strategies
        ]
        character = subject.program and subject.program.character
        graph = self._graph(
            subject, tokens_in(system) + (tokens_in(persona.system_prompt(character)) if character else 0)
        )
        return Trial(graph, scenarios, [accuracy], model, self.timeout * self.turns, watch=self._logger())

    def _logger(self) -> Watch:
        so_far: dict[str, list[logs.Line]] = {}

        def watch(scenario: Scenario, event: Event) -> None:
            if (path := self._log_of(scenario.id)) is None:
                return
            if (lines := so_far.get(scenario.id)) is None:
                logs.write(path, lines := so_far.setdefault(scenario.id, [scenario.metadata]))
            if isinstance(event, Probed) and _is_a_line(event.value):
                lines.append(event.value)
                logs.append(path, event.value)
            elif isinstance(event, RunFinished) and lines[-1].get("phase") == "final":
                logs.append(path, metrics.summary_line(lines))

        return watch

    def _turns(self, lines: list[Line], strategy: str, system: str) -> Iterator[dict[str, Any]]:
        planted: list[Fact] = []
        for line in lines:
            planted += filter(None, (line.tool_fact, line.fact))
            phase: Any = "final" if line is lines[-1] else "post-compact" if line.turn in self._compactions else None
            fact_id = line.fact.id if line.fact else None
            told = probes.Told(
                turn=line.turn, strategy=strategy, fact_id=fact_id, phase=phase, facts=planted if phase else []
            )
            opening = [{"role": "system", "content": system}] if system and line is lines[0] else []
            yield {"input": {"input": line.text, "messages": opening + line.before, probes.KEY: told.model_dump()}}

    def _graph(self, subject: Subject, for_the_system: int) -> Source:
        def effort(role: str) -> dict[str, Any]:
            """A user's graph keeps its own, unless one is asked for."""
            key = f"{role}_reasoning_effort"
            is_wanted = key in self.model_fields_set or not subject.program or role == "judge"
            return {"reasoning_effort": getattr(self, key)} if is_wanted else {}

        graph, compacting = subject.source(probes.reply), {"budget": self.budget + for_the_system}
        for declared in graph.data["nodes"].values():
            compacts = declared.get("use") == "compact"
            declared["request"] = (declared.get("request") or {}) | effort("compactor" if compacts else "agent")
            if compacts:
                compacting = (declared.get("with") or {}) | compacting
                declared |= {"use": probes.compact_as_told, "with": compacting}
        asking = {"max_tokens": self.probe_max_tokens, "is_judged": self.judge_model is not None}
        judged = {"model": "bench_judge"} if self.judge_model else {}
        if self.judge_model:
            graph.data["models"] = (graph.data.get("models") or {}) | {"bench_judge": self.judge_model}
        placed = [
            {"name": "log turn", "use": probes.log_turn},
            {"name": "ask before", "use": probes.ask_facts, "with": asking | {"is_before": True}, **judged},
            {"name": "compact", "use": probes.force_compaction, "with": compacting},
            {"name": "ask after", "use": probes.ask_facts, "with": asking | {"is_before": False}, **judged},
        ]
        state = {probes.KEY: {"type": "object", "default": {}}}
        graph = probed(graph, self.name, state, [probe | {"before": "end"} for probe in placed])
        for name, role in (("ask before", "judge"), ("compact", "compactor"), ("ask after", "judge")):
            graph.data["nodes"][f"probe {name}"]["request"] = effort(role)
        if not subject.program:  # The embedded model's usual limit would cut a structured summary off.
            graph.data["nodes"]["probe compact"]["request"] |= {"max_tokens": _SUMMARY_TOKENS}
        return graph

    def _figures(self, cases: Sequence[Case], trial: Trial) -> Figures:
        whole = [_lines_of(case) for case in cases]
        for case, lines in zip(cases, whole, strict=True):
            if path := self._log_of(case.id):
                logs.write(path, lines)  # Also for a case that was reused, or that stopped.
        return metrics.figures_of(whole) | {"subject": whole[0][0]["subject"]}

    _sections = staticmethod(metrics.sections)
    _grids = staticmethod(metrics.grids)


def _is_a_line(value: Any) -> bool:
    return isinstance(value, dict) and "event" in value


def _lines_of(case: Case) -> list[logs.Line]:
    lines = [case.metadata, *(probe["value"] for probe in case.probes if _is_a_line(probe["value"]))]
    trouble = trouble_in(case)
    return [*lines, {"event": "stopped", "error": trouble} if trouble else metrics.summary_line(lines)]


def accuracy(case: Case) -> Any:
    return metrics.summary_line([line for line in _lines_of(case) if line["event"] != "summary"])["overallAccuracy"]
