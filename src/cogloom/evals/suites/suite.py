"""A suite, from its file or from Python's arguments, checked whole before anything runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.scoring.evaluators import BUILT_IN, Evaluator, EvaluatorSpec
from cogloom.evals.scoring.observations import app_nodes_of, edges_of
from cogloom.evals.suites import checks
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.fixtures import Fixture
from cogloom.evals.suites.loading import load_subject, load_variant
from cogloom.evals.suites.scenario_files import read_scenarios
from cogloom.evals.suites.scenarios import Scenario, parse_scenarios
from cogloom.evals.suites.schema import SuiteSpec
from cogloom.evals.suites.variants import Variant, VariantSpec
from cogloom.models.factory import override_name
from cogloom.spec.actions import checked_live_tools
from cogloom.spec.loader import variant_of
from cogloom.spec.program import Program
from cogloom.spec.source import Source
from cogloom.spec.validation import parse
from cogloom.spec.variables import fill_variables
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError
from cogloom.util.files import read_text
from cogloom.util.frozen import as_list
from cogloom.util.imports import locate
from cogloom.util.secrets import without_secrets


@dataclass(frozen=True)
class Suite:
    name: str
    spec: SuiteSpec
    source: Source
    subject: Program | LangGraphSubject  # With its probes. If there are variants, the first one's.
    bare: Program | None  # Without its probes. None for a LangGraph graph.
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
        directions = dict.fromkeys(self.score_names, True)
        for evaluator in self.evaluators:
            directions[evaluator.name] = evaluator.higher_is_better
        return directions

    @property
    def edges(self) -> list[tuple[str, str, str]]:
        if isinstance(self.subject, LangGraphSubject):
            return self.subject.edges
        return edges_of(self.bare or self.subject)

    @property
    def app_nodes(self) -> list[str]:
        """The paths of its LangGraph nodes, which may take edges that they do not declare."""
        if not isinstance(self.subject, LangGraphSubject):
            return app_nodes_of(self.bare or self.subject)
        foreign = self.subject.foreign
        return [] if foreign.is_function else list(foreign.owners)

    @property
    def score_names(self) -> list[str]:
        return _list_score_names(self.evaluators, self.probes)

    @property
    def recording(self) -> Path:
        if self.spec.recording is None and self.source.file is None:
            raise InputError("Name the recording's file, with --recording FILE, or recording=PATH in Python.")
        usual = self.source.file and self.source.file.with_suffix(".recording.json").name
        return locate(str(self.spec.recording or usual), self.source.folder)

    def live_tools(self, named: Sequence[str]) -> list[str]:
        """Returns the suite's own and those that its caller names. Raises InputError for one that the graph lacks."""
        subjects = [variant.subject for variant in self.variants] or [self.subject]
        return checked_live_tools([*self.spec.live_tools, *as_list(named)], *map(_program_of, subjects))

    def name_model(self, model: Any) -> str | None:
        """Returns the name of what replaces the graph's models, as `override_name` does.

        COGLOOM_MODEL does not replace those of a LangGraph app.
        """
        if model is None and self.bare is None:
            return None
        return override_name(model)

    def with_tool_context(self, scenario: Scenario, changes: Mapping[str, Any]) -> Scenario:
        """Returns a scenario as a variant plays it, which is with the variant's keys in its tool context."""
        if not changes:
            return scenario
        return scenario.model_copy(update={"tool_context": {**(self.tool_context_for(scenario) or {}), **changes}})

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
    """Reads a suite's file. Each of `changes` that is not None takes the place of the file's key."""
    source = read_source(path, read_text)
    if not isinstance(source.data, dict) or "nodes" in source.data:
        message = "this is not a suite, which has the keys `graph`, `scenarios` and `evaluators`."
        raise GraphError([source.problem((), "not-a-suite", message)])
    given = {key: value for key, value in changes.items() if value is not None}
    for key in ("judge", "user_model"):
        if key not in given:
            _fill_in_model(source.data, (key,), source)
    variants = source.data.get("variants")
    if isinstance(variants, dict):
        for name, variant in variants.items():
            _fill_in_model(variant, ("variants", name, "model"), source)
    source.data |= given
    return replace(load_suite(source, is_for_runs=is_for_runs), changes=given)


def _fill_in_model(holder: Any, at: tuple[str, ...], source: Source) -> None:
    """Fills in the `${VARIABLES}` of the model at a place in the suite. `holder` is the mapping that has its key."""
    key = at[-1]
    if not isinstance(holder, dict) or not holder.get(key):
        return
    # `fill_variables` looks only in certain sections of a graph, so the model poses as one of those.
    section = Source({"tools": {"model": holder[key]}}, source.file, {("tools",): source.lines.get(at, 1)})
    fill_variables(section)
    holder[key] = section.data["tools"]["model"]
    source.problems = source.problems + section.problems


def load_suite(source: Source, *, is_for_runs: bool = False) -> Suite:
    """Loads and checks all that a suite declares.

    Raises InputError, before any model is called, for whatever is wrong. Stored runs need no scenarios.
    """
    source.data = {key: value for key, value in source.data.items() if value is not None}
    spec = parse(SuiteSpec, source.data, (), source)
    if spec is None or source.problems:
        raise GraphError(source.problems)

    variants = [load_variant(name, given or VariantSpec(), spec, source) for name, given in spec.variants.items()]
    if variants:
        subject = variants[0].subject
        bare = variants[0].bare
    else:
        subject, bare = load_subject(spec, source, VariantSpec())
    notes: list[str] = []
    scenarios = []
    if spec.scenarios is not None or not is_for_runs:
        scenarios = _load_scenarios(spec, source, subject, notes)
    fixture = _load_fixture(spec, source)
    probes = _list_probes(_program_of(subject))
    if bare:
        checks.check_read_only(spec, bare, source)
    evaluators = _load_evaluators(spec, scenarios, source)
    checks.check_score_names(spec, _list_score_names(evaluators, probes), source)
    if source.problems:
        raise GraphError(source.problems)

    subjects = [variant.subject for variant in variants] or [subject]
    checks.require_playable(scenarios, subjects, evaluators, source)
    if not is_for_runs and not any(probes.values()):
        checks.require_ground_truth(scenarios, evaluators)
    name = _name_suite(spec, source, bare)
    return Suite(name, spec, source, subject, bare, scenarios, evaluators, probes, variants, fixture, notes)


def _load_scenarios(
    spec: SuiteSpec, source: Source, subject: Program | LangGraphSubject, notes: list[str]
) -> list[Scenario]:
    given = [] if spec.scenarios is None else spec.scenarios
    if isinstance(given, str | os.PathLike):
        keys = subject.foreign.inputs if isinstance(subject, LangGraphSubject) else list(subject.spec.state)
        folder = source.file.parent if source.file else Path()
        scenarios = read_scenarios(locate(str(given), folder), keys, notes)
    elif isinstance(given, Mapping) or not hasattr(given, "__iter__"):
        raise GraphError([source.problem(("scenarios",), "bad-value", "give a list of scenarios, or a file of them.")])
    else:
        scenarios = parse_scenarios((_place_scenario(source, index), row) for index, row in enumerate(given))
    if not scenarios:
        source.report(("scenarios",), "missing-key", "there are no scenarios. Add one, with an `input`.")
    return scenarios


def _place_scenario(source: Source, index: int) -> str:
    """Says where a scenario is, for a message about it."""
    if ("scenarios", index) in source.lines:
        return f"{source.file}:{source.lines['scenarios', index]}"
    return f"Scenario {index + 1}"


def _load_fixture(spec: SuiteSpec, source: Source) -> Fixture | None:
    if spec.fixture is None:
        return None
    try:
        return Fixture(spec.fixture, source.folder)
    except InputError as error:
        source.report(("fixture",), error.code, str(error))
        return None


def _list_probes(program: Program) -> dict[str, bool]:
    """Returns, by each probe's name, whether it gives a score."""
    probes = {}
    for node in program.probes:
        if marks := node.spec.probe:
            is_custom = not isinstance(node.spec.use, str) or ":" in node.spec.use
            probes[marks.name] = is_custom or "that" in node.spec.settings or "expect" in node.spec.settings
    return probes


def _load_evaluators(spec: SuiteSpec, scenarios: list[Scenario], source: Source) -> list[Evaluator]:
    """Returns the suite's evaluators, and then the built-in ones that only a scenario's `expect` names."""
    evaluators = []
    for index, given in enumerate(spec.evaluators):
        try:
            evaluators.append(Evaluator(given, source.folder, has_fixture=spec.fixture is not None))
        except InputError as error:
            source.report(("evaluators", index), error.code, str(error))
    listed = {evaluator.name for evaluator in evaluators}
    expected = dict.fromkeys(name for scenario in scenarios for name in scenario.expect)
    for name in expected:
        if name in BUILT_IN and name not in listed:
            evaluators.append(Evaluator(EvaluatorSpec(use=name), source.folder, only_if_expected=True))
    return evaluators


def _list_score_names(evaluators: Sequence[Evaluator], probes: Mapping[str, bool]) -> list[str]:
    scoring_probes = [name for name, gives_a_score in probes.items() if gives_a_score]
    return [evaluator.name for evaluator in evaluators] + scoring_probes


def _name_suite(spec: SuiteSpec, source: Source, bare: Program | None) -> str:
    if spec.name:
        return spec.name
    if source.file:
        return source.file.stem
    return bare.name if bare else "graph"


def _program_of(subject: Program | LangGraphSubject) -> Program:
    return subject if isinstance(subject, Program) else subject.program
