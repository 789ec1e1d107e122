"""Turns stored runs into a suite's scenarios, and writes the suite if there is none."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cogloom.core.events import RunStarted
from cogloom.evals.scoring.evaluators import EvaluatorSpec, name_evaluator
from cogloom.evals.suites.adding import Edits, as_item, as_line, draft_gates, draft_scenarios
from cogloom.evals.suites.from_run import scenario_of
from cogloom.evals.suites.scenarios import Row, parse_scenarios
from cogloom.spec.yaml_file import read_source
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.stores.scores import Scores
from cogloom.util.errors import InputError
from cogloom.util.files import MAX_BYTES, read_text

_EVALS_SEARCHED = 200
_LEAST_MEAN = 0.9  # What a new suite's gate asks of `complaint` and `completed`.
_CARRIED_KEYS = ("judge", "read_only")  # Not `live_tools`, which would act on what real users asked for.
Revise = Callable[[Row], Row]


@dataclass(frozen=True)
class Addition:
    """What adding some runs to a file comes to. Nothing is written until its edits are saved."""

    scenarios: list[Row]
    new: Sequence[Row]  # Those that the file does not have already.
    edits: Edits
    is_new_suite: bool = False
    gated: Sequence[str] = ()  # The scores that are added to the gate of a suite that is there.
    ungated: Sequence[str] = ()  # Those that its scenarios now expect, and that it has no gate for.

    def list_cautions(self) -> list[str]:
        cautions = []
        if self.ungated:
            cautions.append(f"It has no gate for {', '.join(self.ungated)}. Without one, a failure exits with 0.")
        if any("ground_truth" in scenario for scenario in self.scenarios):
            cautions.append("Check each ground_truth, which is just what its run answered.")
        if any("user" in scenario for scenario in self.scenarios):
            cautions.append("The scenarios hold users' words, and erasing a user does not reach the file.")
        return cautions


def draft_addition(
    record: Record, run_ids: Sequence[str], path: Path, app: str | None = None, revise: Revise = dict
) -> Addition:
    """Drafts a scenario for each run, in a suite or a file of scenarios. A YAML file that is not there becomes a suite.

    `app` is that suite's `graph`, for runs that do not say which file they came from. `revise` changes each scenario
    before it is fitted to the suite.
    """
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    if is_yaml and not path.exists():
        return _draft_suite(record, run_ids, path, app, revise)
    suite = _read_suite(path) if is_yaml else {}
    if suite:
        return _add_to_suite(record, run_ids, path, suite, revise)
    scenarios = make_scenarios(record, run_ids, revise=revise)
    edits = Edits()
    return Addition(scenarios, draft_scenarios(scenarios, path, edits), edits)


def make_scenarios(
    record: Record, run_ids: Sequence[str], evaluators: Collection[str] = (), revise: Revise = dict
) -> list[Row]:
    """Returns a scenario for each run. A wrapped app's invocations that resume one another give one."""
    scenarios = [revise(scenario_of(record, run_id, evaluators)) for run_id in run_ids]
    return list({scenario["id"]: scenario for scenario in scenarios}.values())


def _add_to_suite(
    record: Record, run_ids: Sequence[str], path: Path, suite: Mapping[str, Any], revise: Revise
) -> Addition:
    """Adds scenarios to a suite, and what they expect to its gate, so that it cannot pass while they fail."""
    _require_one_graph(record, run_ids)
    evaluators = _evaluators_in(suite)
    usable = _usable_without_truth(evaluators)
    scenarios = make_scenarios(record, run_ids, usable, revise)
    if usable.keys() == evaluators.keys():  # None of them would look at a ground truth.
        _expect_ground_truths(scenarios)
    else:
        _excuse_from_ground_truths(scenarios)
    edits = Edits()
    new = draft_scenarios(scenarios, path, edits)

    gate = suite.get("gate") or {}
    lacking = [name for name in _names_expected(scenarios) if name not in gate]
    if gate and lacking and draft_gates({name: {"min": _LEAST_MEAN} for name in lacking}, path, edits):
        return Addition(scenarios, new, edits, gated=lacking)
    return Addition(scenarios, new, edits, ungated=lacking)


def _require_one_graph(record: Record, run_ids: Sequence[str]) -> None:
    graphs = sorted({listed.graph for listed in map(record.listing, run_ids) if listed})
    if len(graphs) > 1:
        raise InputError(f"A suite is of one graph, and these runs are of {', '.join(graphs)}. Choose with --graph.")


def _expect_ground_truths(scenarios: Sequence[Row]) -> None:
    for scenario in scenarios:
        if "ground_truth" in scenario:
            scenario["expect"] = {"contains": {}, **scenario.get("expect", {})}


def _excuse_from_ground_truths(scenarios: Sequence[Row]) -> None:
    """Marks the scenarios of runs that only failed one of the suite's evaluators, by expecting that they complete.

    An evaluator that needs a ground truth then passes over them. Otherwise they would be unscored, and fail its gate.
    """
    for scenario in scenarios:
        if scenario.keys().isdisjoint(("ground_truth", "expect")):
            scenario["expect"] = {"completed": {}}


def _names_expected(scenarios: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for scenario in scenarios for name in scenario.get("expect", ())))


def _draft_suite(record: Record, run_ids: Sequence[str], path: Path, app: str | None, revise: Revise) -> Addition:
    """Drafts a suite of some runs. It has each evaluator that one of them failed, from the suite that scored them."""
    _require_one_graph(record, run_ids)
    newest = record.events_of_types(run_ids[-1], ["run_started"])[0]
    assert isinstance(newest, RunStarted)
    suite: dict[str, Any] = {"graph": _moved(app or file_of_graph(newest), Path.cwd(), path.parent)}

    scores = Scores(record.database).of_runs(run_ids)
    failed = {name for of_run in scores.values() for name, score in of_run.items() if score.passed is False}
    evaluators: dict[str, Any] = {}
    scoring_file = _find_scoring_suite(record, newest.graph, failed)
    if scoring_file:
        scoring = _read_suite(scoring_file)
        suite |= {
            key: _moved(scoring[key], scoring_file.parent, path.parent) for key in _CARRIED_KEYS if key in scoring
        }
        usable = _usable_without_truth(_evaluators_in(scoring))
        evaluators = {
            name: _moved(spec, scoring_file.parent, path.parent) for name, spec in usable.items() if name in failed
        }

    scenarios = make_scenarios(record, run_ids, evaluators, revise)
    parse_scenarios((f"The run {scenario['id']} makes no scenario", scenario) for scenario in scenarios)
    _expect_ground_truths(scenarios)
    if evaluators:
        suite["evaluators"] = list(evaluators.values())
    suite["gate"] = {name: {"min": _LEAST_MEAN} for name in _names_expected(scenarios)} | {
        name: _gate_for(spec) for name, spec in evaluators.items()
    }
    return Addition(scenarios, scenarios, _lay_out_suite(suite, scenarios, path), is_new_suite=True)


def file_of_graph(start: RunStarted) -> str:
    """Returns the file that a run's graph came from. Raises InputError if the run does not say."""
    file = start.origin.file if start.origin else start.app_file
    if file is None:
        raise InputError(
            f'The run {start.run_id} does not say which file its graph "{start.graph}" is in. '
            "Name it with --app FILE.py:NAME."
        )
    return file


def _lay_out_suite(suite: dict[str, Any], scenarios: Sequence[Row], path: Path) -> Edits:
    """Returns a suite with its scenarios in it, or beside it in a .jsonl file if they are too many for YAML."""
    keys = [f"{key}: {as_line(value)}" for key, value in suite.items()]
    text = "\n".join([*keys, "scenarios:", *(as_item(scenario, 2) for scenario in scenarios), ""])
    edits = Edits()
    if len(text.encode()) > MAX_BYTES // 2:
        beside = path.with_suffix(".jsonl")
        draft_scenarios(scenarios, beside, edits)
        text = "\n".join([*keys, f"scenarios: {as_line(beside.name)}", ""])
    edits.texts[path] = text
    return edits


def _find_scoring_suite(record: Record, graph: str, names: set[str]) -> Path | None:
    """Returns the file of the latest suite that scored a graph with any of these evaluators, if it is still there."""
    rows, _ = StoredEval.newest(record.database, _EVALS_SEARCHED)
    for row in rows:
        summary = StoredEval(record.database, row["eval_id"]).summary() or {}
        is_of_the_graph = summary.get("sketch", {}).get("name") == graph
        if is_of_the_graph and names & set(summary.get("scores", ())) and summary.get("origin"):
            file = Path(summary["origin"]["file"])
            if file.is_file():
                return file
    return None


def _read_suite(path: Path) -> dict[str, Any]:
    """Returns a suite's keys as they are written, and none for a file that only lists scenarios."""
    data = read_source(path, read_text).data
    return data if isinstance(data, dict) else {}


def _evaluators_in(suite: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a suite's evaluators as they are written, by name."""
    listed = suite.get("evaluators") or []
    specs = listed if isinstance(listed, list) else [listed]
    return {name_evaluator(EvaluatorSpec.model_validate(spec), None): spec for spec in specs}


def _usable_without_truth(evaluators: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the built-in evaluators that compare with a ground truth, which a failing run does not have."""
    usable = {}
    for name, written in evaluators.items():
        spec = EvaluatorSpec.model_validate(written)
        compares = spec.use in ("exact", "contains", "f1", "similarity", "regex", "judge")
        if not compares or spec.settings.keys() & {"value", "pattern", "none_of", "instructions"}:
            usable[name] = written
    return usable


def _gate_for(written: Any) -> dict[str, float]:
    spec = EvaluatorSpec.model_validate(written)
    if spec.higher_is_better is False:
        return {"max": spec.threshold}
    return {"min": max(spec.threshold, _LEAST_MEAN)}


def _moved(value: Any, old_folder: Path, new_folder: Path) -> Any:
    """Returns a value of a suite with each path in it, such as "checks.py:polite", made relative to another folder."""
    if isinstance(value, dict):
        return {key: _moved(item, old_folder, new_folder) if key == "use" else item for key, item in value.items()}
    if not isinstance(value, str):
        return value
    file, python, name = value.partition(".py:")
    located = old_folder / (f"{file}.py" if python else value)
    if not os.path.isfile(located):  # noqa: PTH113  It never raises.
        return value
    relative = Path(os.path.relpath(located, new_folder)).as_posix()
    return f"{relative}:{name}" if python else relative
