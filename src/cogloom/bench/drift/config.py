"""The drift benchmark: which planted facts outlive a conversation's compactions?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from cogloom.agents import persona
from cogloom.bench.benchmark import Benchmark, EvalSetup, Figures
from cogloom.bench.drift import logs, metrics, probes, tables
from cogloom.bench.drift.compaction import Unaided
from cogloom.bench.drift.facts import Fact
from cogloom.bench.drift.script import TOOL_EVERY, Turn, system_prompt, write_script
from cogloom.bench.drift.stand_in import StandIn
from cogloom.bench.items import find_trouble
from cogloom.bench.list_settings import Several
from cogloom.bench.subjects import Subject, add_probes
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
from cogloom.util.frozen import value_error

MOST_PROBES = 20_000
_SUMMARY_TOKENS = 4096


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
            raise value_error("bad-value", f"{self.plant_facts} facts do not fit in {self.turns} turns. Plant fewer")
        facts = self.plant_facts
        if self.with_tool_calls:
            facts += self.turns // TOOL_EVERY
        if facts * len(self._compactions) > MOST_PROBES:
            raise value_error(
                "too-large", f"that could make over {MOST_PROBES:,} probes. Plant fewer, or compact less often"
            )
        if self.dry_run and self.judge_model:
            raise value_error("bad-value", "a dry run calls no model. Leave out the judge")
        for name in self._strategies:
            Unaided.model_validate({"strategy": name})
        return self

    @property
    def _strategies(self) -> list[str]:
        names: list[str] = []
        for name in self.strategy:
            if name == "all":
                names += [*PLAIN, CHECKED]
            else:
                names.append(name)
        return list(dict.fromkeys(names))

    @property
    def _compactions(self) -> range:
        return range(self.compact_every, self.turns, self.compact_every)

    def _log_of(self, strategy: str) -> Path | None:
        if self.log is None or len(self._strategies) == 1:
            return self.log
        return self.log.with_stem(f"{self.log.stem}-{strategy.rpartition(':')[2]}")

    def _trial(self, subject: Subject) -> EvalSetup:
        subject.require_a_graph_or_model(self.name)
        last_compaction = max(self._compactions, default=0)
        script = write_script(self.seed, self.turns, self.plant_facts, last_compaction, self.with_tool_calls)
        system = ""
        if self.realistic_system_prompt or not subject.program:
            system = system_prompt(self.realistic_system_prompt)
        model = subject.model
        if self.dry_run:
            facts = [fact for turn in script for fact in (turn.fact, turn.tool_fact) if fact]
            model = ModelSpec.model_validate(StandIn(facts))
        start = self._start_line(Subject(model, subject.program))
        scenarios = []
        for strategy in self._strategies:
            turns = list(self._scenario_turns(script, strategy, system))
            scenarios.append({"id": strategy, "turns": turns, "metadata": start | {"strategy": strategy}})
        system_tokens = tokens_in(system)
        if subject.program and subject.program.character:
            system_tokens += tokens_in(persona.system_prompt(subject.program.character))
        graph = self._build_graph(subject, system_tokens)
        return EvalSetup(graph, scenarios, [accuracy], model, self.timeout * self.turns, watch=self._make_logger())

    def _start_line(self, subject: Subject) -> logs.Line:
        line = {
            "event": "start",
            "version": logs.VERSION,
            "subject": subject.name,
            "seed": self.seed,
            "turns": self.turns,
            "compactEvery": self.compact_every,
            "plantFacts": self.plant_facts,
            "budget": self.budget,
            "dryRun": self.dry_run,
        }
        if self.judge_model:
            line["judge"] = Subject(self.judge_model).name
        return line

    def _make_logger(self) -> Watch:
        """Returns a watcher that writes each strategy's log as its conversation goes."""
        written: dict[str, list[logs.Line]] = {}

        def watch(scenario: Scenario, event: Event) -> None:
            path = self._log_of(scenario.id)
            if path is None:
                return
            if scenario.id not in written:
                written[scenario.id] = [scenario.metadata]
                logs.write(path, written[scenario.id])
            lines = written[scenario.id]
            if isinstance(event, Probed) and _is_a_line(event.value):
                lines.append(event.value)
                logs.append(path, event.value)
            elif isinstance(event, RunFinished) and lines[-1].get("phase") == "final":
                logs.append(path, metrics.summary_line(lines))

        return watch

    def _scenario_turns(self, script: list[Turn], strategy: str, system: str) -> Iterator[dict[str, Any]]:
        planted: list[Fact] = []
        for turn in script:
            planted += [fact for fact in (turn.tool_fact, turn.fact) if fact]
            phase = self._phase_of(turn)
            plan = probes.TurnPlan(
                turn=turn.number,
                strategy=strategy,
                fact_id=turn.fact.id if turn.fact else None,
                phase=phase,
                facts=planted if phase else [],
            )
            messages = list(turn.before)
            if system and turn is script[0]:
                messages.insert(0, {"role": "system", "content": system})
            yield {"input": {"input": turn.text, "messages": messages, probes.KEY: plan.model_dump()}}

    def _phase_of(self, turn: Turn) -> probes.Phase | None:
        if turn.number == self.turns:
            return "final"
        if turn.number in self._compactions:
            return "post-compact"
        return None

    def _build_graph(self, subject: Subject, system_tokens: int) -> Source:
        graph = subject.copy_graph(probes.reply)
        compact_settings = {"budget": self.budget + system_tokens}
        for declared in graph.data["nodes"].values():
            compacts = declared.get("use") == "compact"
            role = "compactor" if compacts else "agent"
            declared["request"] = (declared.get("request") or {}) | self._effort_request(role, subject)
            if compacts:
                compact_settings = (declared.get("with") or {}) | compact_settings
                declared |= {"use": probes.compact_as_told, "with": compact_settings}
        if self.judge_model:
            graph.data["models"] = (graph.data.get("models") or {}) | {"bench_judge": self.judge_model}
        placed = [
            {"name": "log turn", "use": probes.log_turn},
            self._asking_probe("ask before", is_before=True),
            {"name": "compact", "use": probes.force_compaction, "with": compact_settings},
            self._asking_probe("ask after", is_before=False),
        ]
        graph = add_probes(graph, self.name, probes.KEY, [probe | {"before": "end"} for probe in placed])
        for name, role in (("ask before", "judge"), ("compact", "compactor"), ("ask after", "judge")):
            graph.data["nodes"][f"probe {name}"]["request"] = self._effort_request(role, subject)
        if not subject.program:  # The embedded model's usual limit would cut a structured summary off.
            graph.data["nodes"]["probe compact"]["request"] |= {"max_tokens": _SUMMARY_TOKENS}
        return graph

    def _asking_probe(self, name: str, *, is_before: bool) -> dict[str, Any]:
        is_judged = self.judge_model is not None
        settings = {"max_tokens": self.probe_max_tokens, "is_judged": is_judged, "is_before": is_before}
        probe = {"name": name, "use": probes.ask_facts, "with": settings}
        if is_judged:
            probe["model"] = "bench_judge"
        return probe

    def _effort_request(self, role: str, subject: Subject) -> dict[str, Any]:
        """Returns the `request` that sets a role's reasoning effort.

        A user's graph keeps its own effort, unless one is asked for.
        """
        key = f"{role}_reasoning_effort"
        if key in self.model_fields_set or not subject.program or role == "judge":
            return {"reasoning_effort": getattr(self, key)}
        return {}

    def _figures(self, cases: Sequence[Case], trial: EvalSetup) -> Figures:
        conversations = [_lines_of(case) for case in cases]
        for case, lines in zip(cases, conversations, strict=True):
            if path := self._log_of(case.id):
                logs.write(path, lines)  # Also for a case that was reused, or that stopped.
        first_start_line = conversations[0][0]
        return metrics.figures_of(conversations) | {"subject": first_start_line["subject"]}

    _sections = staticmethod(tables.sections)
    _grids = staticmethod(tables.grids)


def _is_a_line(value: Any) -> bool:
    return isinstance(value, dict) and "event" in value


def _probed_lines(case: Case) -> list[logs.Line]:
    return [case.metadata, *(probe["value"] for probe in case.probes if _is_a_line(probe["value"]))]


def _lines_of(case: Case) -> list[logs.Line]:
    """Returns a case's whole log, which ends in its summary or in why it stopped."""
    lines = _probed_lines(case)
    if trouble := find_trouble(case):
        return [*lines, {"event": "stopped", "error": trouble}]
    return [*lines, metrics.summary_line(lines)]


def accuracy(case: Case) -> Any:
    return metrics.summary_line(_probed_lines(case))["overallAccuracy"]
