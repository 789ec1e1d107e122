"""A suite, from its file or from Python's arguments, checked whole before anything runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from cogloom.core.limits import Positive, Seconds
from cogloom.engine import inputs
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.playing.langgraph_subject import as_state as as_its_state
from cogloom.evals.playing.player import as_state
from cogloom.evals.scoring.evaluators import BUILT_IN, Evaluator, EvaluatorSpec
from cogloom.evals.scoring.observations import edges_of
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.fixtures import Fixture
from cogloom.evals.suites.loading import subject_in, variant_in
from cogloom.evals.suites.scenario_files import read_scenarios
from cogloom.evals.suites.scenarios import Scenario, scenarios_in
from cogloom.evals.suites.variants import Variant, VariantSpec
from cogloom.models.spec import ModelSpec
from cogloom.spec.actions import checked_live_tools
from cogloom.spec.loader import variant_of
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.validation import parse
from cogloom.spec.variables import fill_in
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError, suggest
from cogloom.util.files import read_text
from cogloom.util.frozen import Frozen, OneOrMore, Version, as_list
from cogloom.util.imports import locate
from cogloom.util.secrets import without_secrets

Share = Annotated[float, Field(ge=0, le=1)]


class Gate(Frozen):
    min: Share | None = None
    max: Share | None = None
    max_drop: Share | None = None
    min_scored: Share = 0.9


class SuiteSpec(Frozen):
    version: Version = 1
    name: str | None = None
    description: str | None = None
    graph: Any
    scenarios: Any = None
    evaluators: Annotated[list[EvaluatorSpec], OneOrMore] = []
    probes: Annotated[list[dict[str, Any]], OneOrMore] = []
    gate: dict[str, Gate] = {}
    judge: ModelSpec | None = None
    user_model: ModelSpec | None = None
    fixture: Any = None
    live_tools: Annotated[list[str], OneOrMore] = []
    read_only: Annotated[list[str], OneOrMore] = []
    variants: dict[str, VariantSpec | None] = {}
    repeats: Annotated[Positive, Field(le=1000)] = 1
    tool_context: dict[str, Any] | None = None
    timeout: Seconds = Field(900, description="For each case, and for each evaluator on it.")
    recording: Any = None
    variables: dict[str, str] = {}


@dataclass(frozen=True)
class Suite:
    name: str
    spec: SuiteSpec
    source: Source
    subject: Program | LangGraphSubject  # With its probes. If there are variants, the first one's.
    bare: Program | None
    scenarios: list[Scenario]
    evaluators: list[Evaluator]
    probes: dict[str, bool]  # By name, whether it gives a score.
    variants: list[Variant]
    fixture: Fixture | None
    notes: list[str]  # On how its scenarios were read.
    changes: dict[str, Any] = field(default_factory=dict)  # What the caller gave in place of the file's keys.

    @property
    def directions(self) -> dict[str, bool]:
        """By score, whether higher is better."""
        return dict.fromkeys(self.score_names, True) | {each.name: each.higher_is_better for each in self.evaluators}

    @property
    def edges(self) -> list[tuple[str, str, str]]:
        return self.subject.edges if isinstance(self.subject, LangGraphSubject) else edges_of(self.bare or self.subject)

    @property
    def score_names(self) -> list[str]:
        return [*(each.name for each in self.evaluators), *(name for name, scores in self.probes.items() if scores)]

    @property
    def recording(self) -> Path:
        if self.spec.recording is None and self.source.file is None:
            raise InputError("Name the recording's file, with --recording FILE, or recording=PATH in Python.")
        usual = self.source.file and self.source.file.with_suffix(".recording.json").name
        return locate(str(self.spec.recording or usual), self.source.folder)

    def live_tools(self, named: Sequence[str]) -> list[str]:
        """Returns the suite's own and those that its caller names. Raises InputError for one that the graph lacks."""
        subjects = [variant.subject for variant in self.variants] or [self.subject]
        programs = [each if isinstance(each, Program) else each.program for each in subjects]
        return checked_live_tools([*self.spec.live_tools, *as_list(named)], *programs)

    def tool_context_for(self, scenario: Scenario) -> dict[str, Any] | None:
        return self.spec.tool_context if scenario.tool_context is None else scenario.tool_context

    def setting_of(self, scenario: Scenario) -> str:
        """Returns a digest of the user and the tool context. Calls that were made with others do not count."""
        return fingerprint([without_secrets(self.tool_context_for(scenario)), scenario.user])

    def ablated(self, what: str) -> Program | LangGraphSubject:
        if isinstance(self.subject, LangGraphSubject):
            return self.subject.without(what)
        return variant_of(self.bare or self.subject, self.source, self.spec.probes, what)


def read_suite(path: Path, changes: Mapping[str, Any], *, is_for_runs: bool = False) -> Suite:
    source = read_source(path, read_text)
    if not isinstance(source.data, dict) or "nodes" in source.data:
        message = "this is not a suite, which has the keys `graph`, `scenarios` and `evaluators`."
        raise GraphError([source.problem((), "not-a-suite", message)])
    variants = source.data.get("variants")
    holders: list[tuple[Any, tuple[str, ...]]] = [
        (source.data, (key,)) for key in ("judge", "user_model") if changes.get(key) is None
    ]
    holders += (
        [(each, ("variants", name, "model")) for name, each in variants.items()] if isinstance(variants, dict) else []
    )
    for holder, at in ((holder, at) for holder, at in holders if isinstance(holder, dict) and holder.get(at[-1])):
        fill_in(model := Source({"tools": {"model": holder[at[-1]]}}, path, {("tools",): source.lines.get(at, 1)}))
        holder[at[-1]], source.problems = model.data["tools"]["model"], source.problems + model.problems
    source.data |= (given := {key: value for key, value in changes.items() if value is not None})
    return replace(suite_in(source, is_for_runs=is_for_runs), changes=given)


def suite_in(source: Source, *, is_for_runs: bool = False) -> Suite:
    """Raises InputError, before any model is called, for whatever is wrong. Stored runs need no scenarios."""
    source.data = {key: value for key, value in source.data.items() if value is not None}
    if (spec := parse(SuiteSpec, source.data, (), source)) is None or source.problems:
        raise GraphError(source.problems)
    variants = [variant_in(name, each or VariantSpec(), spec, source) for name, each in spec.variants.items()]
    subject, bare = (variants[0].subject, variants[0].bare) if variants else subject_in(spec, source, VariantSpec())
    keys = subject.foreign.inputs if isinstance(subject, LangGraphSubject) else list(subject.spec.state)
    probes, notes, fixture = dict[str, bool](), list[str](), None
    scenarios = [] if is_for_runs and spec.scenarios is None else _scenarios(spec, source, keys, notes)
    try:
        fixture = None if spec.fixture is None else Fixture(spec.fixture, source.folder)
    except InputError as error:
        source.report(("fixture",), error.code, str(error))
    for node in (subject if isinstance(subject, Program) else subject.program).probes:
        if marks := node.spec.probe:
            is_own = not isinstance(node.spec.use, str) or ":" in node.spec.use
            probes[marks.name] = is_own or bool(node.spec.settings.keys() & {"that", "expect"})
    for tool in spec.read_only:
        if bare and any(tool in graph.spec.tools for graph in bare.walk()):
            message = f'"{tool}" is declared in the graph\'s `tools`. Give it `read_only: true` there.'
            source.report(("read_only",), "bad-value", message)
    evaluators = _evaluators(spec, scenarios, source)
    names = [*(each.name for each in evaluators), *(name for name, is_scored in probes.items() if is_scored)]
    if not names and not source.problems:
        source.report(("evaluators",), "missing-key", "there are no evaluators. Add one, such as `contains`.")
    for name in {name for name in names if names.count(name) > 1}:
        source.report(
            ("evaluators",), "duplicate-key", f'two evaluators or probes are called "{name}". Give one a `name`.'
        )
    for name, gate in spec.gate.items():
        if name not in names and not source.is_faulty("evaluators"):
            source.report(("gate", name), "unknown-key", f'no evaluator "{name}". {suggest(name, names)}')
        elif not gate.model_fields_set:
            source.report(("gate", name), "missing-key", "a gate needs `min`, `max` or `max_drop`.")
    if source.problems:
        raise GraphError(source.problems)
    for scenario in scenarios:
        for each in [variant.subject for variant in variants] or [subject]:
            _check(scenario, each, evaluators)
    has_no_truth = all(scenario.ground_truth is None for scenario in scenarios)
    if (
        has_no_truth
        and not is_for_runs
        and not any(probes.values())
        and all(each.needs_truth(scenarios) for each in evaluators)
    ):
        raise InputError(
            "Nothing could be scored, since no scenario has a ground truth. Name that column `ground_truth`."
        )
    name = spec.name or (source.file.stem if source.file else bare.name if bare else "graph")
    return Suite(name, spec, source, subject, bare, scenarios, evaluators, probes, variants, fixture, notes)


def _scenarios(spec: SuiteSpec, source: Source, keys: list[str], notes: list[str]) -> list[Scenario]:
    given = [] if spec.scenarios is None else spec.scenarios
    if isinstance(given, str | os.PathLike):
        found = read_scenarios(locate(str(given), source.file.parent if source.file else Path()), keys, notes)
    elif isinstance(given, Mapping) or not hasattr(given, "__iter__"):
        raise GraphError([source.problem(("scenarios",), "bad-value", "give a list of scenarios, or a file of them.")])
    else:
        lines = {at[1]: f"{source.file}:{line}" for at, line in source.lines.items() if at[:-1] == ("scenarios",)}
        found = scenarios_in((lines.get(number, f"Scenario {number + 1}"), row) for number, row in enumerate(given))
    if not found:
        source.report(("scenarios",), "missing-key", "there are no scenarios. Add one, with an `input`.")
    return found


def _evaluators(spec: SuiteSpec, scenarios: list[Scenario], source: Source) -> list[Evaluator]:
    found = []
    for index, given in enumerate(spec.evaluators):
        try:
            found.append(Evaluator(given, source.folder, has_fixture=spec.fixture is not None))
        except InputError as error:
            source.report(("evaluators", index), error.code, str(error))
    expected = dict.fromkeys(name for scenario in scenarios for name in scenario.expect)
    unlisted = [name for name in expected if name in BUILT_IN and name not in [each.name for each in found]]
    return found + [Evaluator(EvaluatorSpec(use=name), source.folder, only_if_expected=True) for name in unlisted]


def _check_names(evaluator: Evaluator, arguments: dict[str, Any], subject: Program | LangGraphSubject) -> None:
    """A name that is misspelt under `excludes` would always pass."""
    known: list[str] | None = None
    if evaluator.built_in == "path":
        known = [node for node, _, _ in subject.edges] if isinstance(subject, LangGraphSubject) else list(subject.nodes)
    elif evaluator.built_in == "tool_calls" and isinstance(subject, Program) and not subject.subgraphs:
        known = None if any(tool.mcp for tool in subject.spec.tools.values()) else list(subject.tools)
    for name in arguments.get("excludes") or () if known is not None else ():
        if isinstance(name, str) and name not in (known or ()):
            raise InputError(
                f'"{evaluator.name}" excludes "{name}", which the graph does not have. {suggest(name, known or ())}'
            )


def _check(scenario: Scenario, subject: Program | LangGraphSubject, evaluators: list[Evaluator]) -> None:
    try:
        for name in scenario.expect.keys() - (names := {each.name for each in evaluators}):
            raise InputError(f'it expects "{name}", which is no evaluator. {suggest(name, [*names, *BUILT_IN])}')
        for evaluator in evaluators:
            _check_names(evaluator, evaluator.arguments_for(scenario), subject)
        for number, turn in enumerate(turn for turn in scenario.script if turn.input):
            if isinstance(subject, LangGraphSubject):
                as_its_state(subject.foreign, turn.input)
                continue
            values = inputs.accepted(subject, inputs.with_attachments(as_state(turn.input, subject), ()))
            if values and not number:
                inputs.require_inputs(subject, values)
    except InputError as error:
        raise InputError(f'The scenario "{scenario.id}" is wrong: {error}', error.code) from None
