"""Makes a failing case of a run that no eval made, such as a served one, so that it can be blamed as a case is."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cogloom.blaming.forks import FailedCase
from cogloom.core.events import RunStarted
from cogloom.core.replay import ReplayIndex
from cogloom.core.run import Run
from cogloom.engine.options import Options
from cogloom.engine.past_run import history_of, program_of
from cogloom.evals.api import PARTS_WITH_USERS_WORDS
from cogloom.evals.playing.arms import case_key
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.playing.models import prepare_eval_models
from cogloom.evals.playing.program_subject import ProgramSubject
from cogloom.evals.playing.subject import Subject
from cogloom.evals.regressions import file_of_graph
from cogloom.evals.reports.summaries import summarise_eval
from cogloom.evals.scoring.cases import Case, did_the_same, has_failed
from cogloom.evals.scoring.observations import case_of, input_of, start_of
from cogloom.evals.stored_runs import keep_only_scoring
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.from_run import scenario_of
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite, load_suite, read_suite
from cogloom.evals.suites.variants import Variant
from cogloom.evals.wrapped_runs import read_whole_run, with_outer_node
from cogloom.spec.source import Source
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.util.errors import InputError
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text, digest, to_json

SUITE_ENDING = ", blame of a run"  # Of the name of an eval that is made here.
_NOTHING_WRONG = "Say what is wrong with it: give --expect TEXT, or a --suite whose evaluators it fails."


@dataclass(frozen=True)
class Standard:
    """What a real run is judged by, and what else its tries need. With neither of the first two, by its feedback."""

    suite: str | os.PathLike[str] | None = None
    expect: str | None = None
    judge: Any = None
    app: Any = None  # Its graph, if the run does not say where that is.
    tool_context: Mapping[str, Any] | None = None


def is_a_real_run(case: Case) -> bool:
    """Tells whether a case is a stored run that was only scored, as by `eval --runs`."""
    return case.run_ids == [case.id]


async def score_real_run(record: Record, run_id: str, standard: Standard, options: Options) -> tuple[StoredEval, Suite]:
    """Stores an eval whose one case is a run, and returns it with its suite. Raises InputError if the run passes."""
    run = read_whole_run(record, run_id)
    run_id = run.run_id  # That of a wrapped app's last invocation.
    if run.status in ("running", "waiting"):
        raise InputError(f"The run {run_id} has not ended, so there is no failure to look into yet.")
    suite = _suite_for(record, run, standard)
    failed = read_real_case(record, Case(id=run_id), suite, [])
    variant = Variant("", failed.model, suite.subject, suite.bare)
    # The same question gets the same eval, so that its score and its tries are not paid for twice.
    stored = StoredEval(record.database, digest(run_id, suite.name, fingerprint(standard.expect))[:12])
    options = options.with_case(eval_id=stored.eval_id)
    scorer = (await prepare_eval_models(suite, [variant], options, [])).scorer

    key = case_key(run_id, repeat=1)
    case = _observe(failed)
    saved = stored.cases().get(key)
    if saved and did_the_same(case, Case.model_validate(saved)):
        case = case.model_copy(update={"results": Case.model_validate(saved).results})
    case = await scorer.score_case(case, failed.scenario, options)
    if not has_failed(case):
        errors = [f"{result.name}: {result.error}" for result in case.results if result.error]
        raise InputError(
            f"The run {run_id} could not be scored. {errors[0]}"
            if errors
            else f"The run {run_id} passes. {_NOTHING_WRONG}"
        )

    stored.begin(suite.name)
    stored.save_now(key, run.user, case.model_dump(mode="json"))
    evaluation = summarise_eval(suite, stored.eval_id, [case], None, [], None, [])
    figures = evaluation.model_dump(mode="json", exclude=PARTS_WITH_USERS_WORDS)
    stored.end(figures | {"sketch": suite.subject.sketch.model_dump()})
    return stored, suite


def _suite_for(record: Record, run: Run, standard: Standard) -> Suite:
    """Returns the suite that scores a run. It keeps its scenarios, one of which may say what is expected."""
    if standard.suite is not None and standard.expect is not None:
        raise InputError("Give --suite or --expect, and not both.")
    changes = {"judge": standard.judge, "tool_context": standard.tool_context, "graph": standard.app}
    if standard.suite is not None:
        suite = read_suite(Path(standard.suite), changes, is_for_runs=True)
    else:
        evaluators = _choose_evaluators(record, run, standard.expect)
        graph = _find_graph(start_of(run)) if standard.app is None else standard.app
        keys = changes | {"name": run.graph, "graph": graph, "evaluators": evaluators}
        suite = load_suite(Source(keys), is_for_runs=True)
    scoring = keep_only_scoring(suite, [])
    spec = scoring.spec.model_copy(update={"gate": {}})
    return replace(scoring, name=suite.name + SUITE_ENDING, spec=spec, scenarios=suite.scenarios)


def _choose_evaluators(record: Record, run: Run, expect: str | None) -> list[dict[str, Any]]:
    if expect is not None:
        if not expect.strip():
            raise InputError("--expect needs some text that the answer should have.")
        return [{"use": "contains", "with": {"value": expect}}]
    scenario = scenario_of(record, run.run_id)
    if "ground_truth" in scenario or not scenario.get("expect"):
        raise InputError(f"The run {run.run_id} completed, and nobody has complained of it. {_NOTHING_WRONG}")
    return [{"use": name, "with": settings} for name, settings in scenario["expect"].items()]


def _find_graph(start: RunStarted) -> Any:
    return program_of(start, None) if start.origin else file_of_graph(start)


def read_real_case(record: Record, case: Case, suite: Suite, warnings: list[str]) -> FailedCase:
    """Returns a real run as a case. Its tries are made on the graph, the model and the tool context that it had."""
    run = read_whole_run(record, case.id)
    start = start_of(run)
    subject = _subject_of(start, suite)
    if start.is_wrapped:
        run = with_outer_node(run, subject.program.starts[0])

    given = suite.spec.tool_context or {}
    stored = record.tool_context(run.run_id)
    missing = [key for key, value in stored.items() if key not in given and MASK in as_text(value)]
    if missing:
        warnings.append(
            f"The tool context had {', '.join(missing)}, which was not stored, so the tries lack it. "
            "Give it with --tool-context, or in the suite."
        )
    tool_context = stored | dict.fromkeys(missing) | given

    from_run = Scenario.model_validate(scenario_of(record, run.run_id) | {"tool_results": []})
    match = _find_scenario(suite, run) or Scenario(input=from_run.input)
    expected = {"ground_truth": match.ground_truth, "expect": match.expect, "metadata": match.metadata}
    scenario = from_run.model_copy(update=expected | {"tool_context": tool_context})
    model = None if start.is_wrapped else ReplayIndex(run.events).model or None
    return FailedCase(case, scenario, [run], subject, model, history_of(record, start), is_real=True)


def _subject_of(start: RunStarted, suite: Suite) -> Subject:
    """Returns a wrapped app as the suite has it, and a graph of ours as it was when the run began."""
    if not start.is_wrapped:
        return ProgramSubject(program_of(start, suite.bare), has_real_memory=True)
    if not isinstance(suite.subject, LangGraphSubject):
        raise InputError(f'The run {start.run_id} is of the LangGraph app "{start.graph}". Name that as the graph.')
    return suite.subject


def _find_scenario(suite: Suite, run: Run) -> Scenario | None:
    """Returns the suite's scenario with a run's id, or else with its input."""
    with_the_id = [scenario for scenario in suite.scenarios if scenario.id == run.run_id]
    asked = as_text(input_of(run))
    with_the_input = [each for each in suite.scenarios if not each.turns and as_text(each.input) == asked]
    return next(iter(with_the_id or with_the_input[-1:]), None)


def _observe(failed: FailedCase) -> Case:
    assert failed.subject
    observed = to_json(failed.subject.observe(failed.runs), str)
    expected = {"ground_truth": failed.scenario.ground_truth, "metadata": failed.scenario.metadata}
    case = case_of(failed.runs, failed.history)
    return case.model_copy(
        update={"path": observed["path"], "edges": list(map(tuple, observed["edges"])), **to_json(expected, str)}
    )
