"""`evaluate` and `aevaluate`. `run_suite` has the steps of an eval, in order."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.baselines import store_baseline
from cogloom.evals.origins import describe_origin, remember_origin
from cogloom.evals.planning import Plan, plan_eval
from cogloom.evals.playing.case_player import CasePlayer
from cogloom.evals.playing.models import EvalModels, prepare_eval_models
from cogloom.evals.playing.recordings import Recorder
from cogloom.evals.playing.remote import CONCURRENCY_ON_WORKERS, Remote, why_workers_cannot_play
from cogloom.evals.provenance import list_what_was_used, name_judge
from cogloom.evals.reports.summaries import Evaluation, list_undeclared_edges, summarise_eval
from cogloom.evals.request import Listeners, Request
from cogloom.evals.runner import Progress, Runner, map_with_progress
from cogloom.evals.saved_cases import SavedCases
from cogloom.evals.scoring.cases import Case
from cogloom.evals.scoring.labels import pin_to_runs
from cogloom.evals.stored_runs import StoredRunScorer
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite, load_suite, read_suite
from cogloom.spec.sketch import with_edges
from cogloom.spec.source import Source
from cogloom.stores.connect import open_database
from cogloom.stores.database import RUN_PATIENCE, patience
from cogloom.stores.record import Record, RunFilter
from cogloom.stores.temporal import temporal_address
from cogloom.util.ages import instant_of
from cogloom.util.concurrency import run_blocking, set_during
from cogloom.util.errors import InputError

PARTLY_REUSED = "cases were reused. The rest had not ended well, or have changed."
_MOST_FIXTURE_WARNINGS = 5
# The parts of an Evaluation that quote inputs and outputs, as pydantic's `exclude` takes them.
PARTS_WITH_USERS_WORDS: Any = {
    "ablations": {"__all__": {"changes"}},
    "variants": {"__all__": {"changes"}},
    "scenarios": True,
    "changes": True,
    "agreement": {"__all__": {"disagreements"}},
}


class HowToRun(TypedDict, total=False):
    """The arguments of `evaluate` that are no keys of a suite. All but `progress` become the Request."""

    model: Any
    concurrency: int | None
    resume: str | None
    baseline: str | os.PathLike[str] | Evaluation | None
    without: str | Sequence[str]
    record: bool
    replay: Literal["all", "tools"] | None
    progress: Progress | None
    labels: str | os.PathLike[str] | Mapping[str, Any] | None
    live_tools: Sequence[str]
    runs: bool
    sample: float | None


class WhichRuns(TypedDict, total=False):
    """The arguments of `evaluate` that choose among stored runs, as the command's filters do."""

    user: str | None
    since: str | None
    status: str | None
    tags: Mapping[str, str]
    graph_version: str | None
    failing: bool


class Arguments(HowToRun, WhichRuns, total=False):
    """All the keyword arguments of `evaluate`. Those that are added here are keys of a suite."""

    probes: Sequence[Mapping[str, Any]]
    gate: Mapping[str, Mapping[str, float]]
    judge: Any
    user_model: Any
    fixture: Any
    read_only: Sequence[str]
    variants: Mapping[str, Mapping[str, Any]]
    repeats: int
    timeout: float
    recording: str | os.PathLike[str]


def evaluate(
    graph: Any, scenarios: Any = None, evaluators: Any = None, tool_context: Any = None, **arguments: Unpack[Arguments]
) -> Evaluation:
    """Runs each scenario on the graph, and scores it with each evaluator. Given a suite's file alone, runs that.

    Returns the scores, the cases and whether the gates were passed. A mistake in the suite or the arguments raises
    InputError before any model is called.
    """
    return run_blocking(aevaluate(graph, scenarios, evaluators, tool_context, **arguments))


async def aevaluate(
    graph: Any, scenarios: Any = None, evaluators: Any = None, tool_context: Any = None, **arguments: Unpack[Arguments]
) -> Evaluation:
    """The async form of `evaluate`."""
    suite_keys: dict[str, Any] = {"evaluators": evaluators, "tool_context": tool_context}
    how_to_run: dict[str, Any] = {}
    which_runs: dict[str, Any] = {}
    for name, value in arguments.items():
        if name in HowToRun.__optional_keys__:
            how_to_run[name] = value
        elif name in WhichRuns.__optional_keys__:
            which_runs[name] = value
        else:
            suite_keys[name] = value
    progress = how_to_run.pop("progress", None)
    request = Request(**how_to_run, wanted=_as_filter(**which_runs))

    # A path with no scenarios beside it names a suite's file, and not a graph's.
    is_a_suite_file = scenarios is None and isinstance(graph, str | os.PathLike)
    if is_a_suite_file:
        suite = read_suite(Path(graph), suite_keys, is_for_runs=bool(request.runs))
    else:
        source = Source({"graph": graph, "scenarios": scenarios, **suite_keys})
        suite = load_suite(source, is_for_runs=bool(request.runs))
    return await run_suite(suite, request, Listeners(progress=progress))


def _as_filter(since: str | None = None, failing: bool = False, tags: Any = None, **others: Any) -> RunFilter:
    if not isinstance(tags, Mapping | None):
        raise InputError('`tags` takes a dict, such as {"plan": "pro"}.')
    return RunFilter(since=instant_of(since, "--since") if since else 0, is_failing=failing, tags=tags or {}, **others)


def evaluate_scenario(suite: Suite, scenario: Scenario, replay: str | None) -> Evaluation:
    """Runs one scenario of a suite, on its first variant. Gates are left out, since they limit the suite's means."""
    spec = suite.spec.model_copy(update={"gate": {}})
    alone = replace(suite, spec=spec, scenarios=[scenario], variants=suite.variants[:1])
    return run_blocking(run_suite(alone, Request(replay=replay), Listeners()))


async def run_suite(suite: Suite, request: Request, listeners: Listeners) -> Evaluation:
    """Plans an eval, plays and scores its cases, and stores and returns its figures.

    With `request.runs` nothing is played, and the cases are runs from the record. Each step may add to `warnings`,
    which end up in the report.
    """
    warnings: list[str] = []
    plan = plan_eval(suite, request, open_database(), warnings)
    options = _options_for(plan, listeners)
    models = await _prepare_models(plan, options, warnings)
    # Without the file that makes a LangGraph graph, its fingerprint may miss a change, and stale cases be reused.
    if plan.resumed and getattr(plan.suite.subject, "is_opaque", False):
        warnings.append("A change to this graph's model or prompt may not have been noticed. Name it as file.py:name.")
    if listeners.on_start:
        listeners.on_start(plan.stored.eval_id)

    if plan.stored_runs:
        cases = await _score_stored_runs(plan, models, listeners, warnings)
    else:
        cases = await _run_scenarios(plan, options, models, listeners, warnings)
    return _end_eval(plan, cases, models, warnings)


def _options_for(plan: Plan, listeners: Listeners) -> Options:
    """Returns the options that all the runs of an eval are started with."""
    loads_no_model = plan.request.replay == "all"  # Every reply comes from the recording.
    announce_model = None if loads_no_model else listeners.announce
    return Options(
        live_tools=plan.suite.live_tools(plan.request.live_tools),
        host=Host(announce=announce_model),
        case=EvalCase(plan.stored.eval_id, read_only=plan.suite.spec.read_only),
    ).with_hooks(plan.request.rehearsal)


async def _prepare_models(plan: Plan, options: Options, warnings: list[str]) -> EvalModels:
    """Chooses the judge and the simulated user's model, and loads them unless their replies are replayed."""
    if plan.replayed:
        options = options.with_hooks(plan.replayed.empty_recording())  # This hook says which calls are replayed.
    return await prepare_eval_models(plan.suite, plan.variants, options, warnings)


async def _run_scenarios(
    plan: Plan, options: Options, models: EvalModels, listeners: Listeners, warnings: list[str]
) -> list[Case]:
    """Plays or reuses each case of the suite's scenarios, and returns the cases with their scores."""
    remote = await _reach_workers(plan, listeners, warnings)
    recorder = Recorder(plan.suite, plan.replayed, plan.request.record)
    player = CasePlayer(plan.suite, plan.stored, models.user_model, recorder, remote, listeners.watch)
    saved = SavedCases(plan.suite, plan.stored, models, recorder, plan.settings.resumed)
    runner = Runner(plan.suite, options, models.scorer, player, saved, plays_nothing=plan.request.only_checks_labels)
    default_concurrency = CONCURRENCY_ON_WORKERS if remote else models.concurrency

    with _open_eval(plan, saved):
        cases = await runner.run_all(plan.arms, plan.request.concurrency or default_concurrency, listeners.progress)

    warnings += _warn_of_partial_reuse(plan, runner.reused, cases)
    warnings += _warnings_after_playing(plan, runner, cases)
    return cases


async def _score_stored_runs(plan: Plan, models: EvalModels, listeners: Listeners, warnings: list[str]) -> list[Case]:
    """Scores each of the plan's stored runs, and returns a case for each."""
    saved = SavedCases(plan.suite, plan.stored, models, Recorder(plan.suite), plan.settings.resumed)
    run_scorer = StoredRunScorer(Record(plan.stored.database), models.scorer, plan.suite.subject)
    concurrency = plan.request.concurrency or models.concurrency

    with _open_eval(plan, saved), set_during(patience, RUN_PATIENCE):
        score_and_save = partial(run_scorer.score_and_save, saved)
        cases = await map_with_progress(score_and_save, plan.stored_runs, concurrency, listeners.progress)
        saved.drop_all_but({run.key for run in plan.stored_runs})

    warnings += _warn_of_partial_reuse(plan, run_scorer.reused, cases)
    return cases


@contextmanager
def _open_eval(plan: Plan, saved: SavedCases) -> Iterator[None]:
    """Stores the eval's settings and baseline, and keeps other processes from the eval during the work inside.

    An eval that goes on from another under a new id begins with a copy of the other's cases.
    """
    if plan.resumed and plan.stored is not plan.resumed.stored:
        plan.stored.copy_cases_from(plan.resumed.stored)
    with saved.opened(plan.settings.model_dump()):
        store_baseline(plan.stored, plan.baseline, plan.stored_runs or plan.suite.scenarios)
        yield


async def _reach_workers(plan: Plan, listeners: Listeners, warnings: list[str]) -> Remote | None:
    """Returns a Remote that sends cases to Temporal's workers, or None if the cases are played in this process."""
    request = plan.request
    if not temporal_address():
        return None
    if request.only_checks_labels or request.rehearsal:  # No case is played, or its guard cannot leave this process.
        return None
    models = [variant.model for variant in plan.variants]
    reason = why_workers_cannot_play(plan.suite, models, uses_recording=bool(request.record or request.replay))
    if reason:
        warnings.append(f"It ran here and not on workers, since {reason}.")
        return None
    remote = Remote(plan.suite, plan.stored.database, listeners.tell or warnings.append)
    await remote.warn_if_no_worker()
    return remote


def _warn_of_partial_reuse(plan: Plan, reused: int, cases: Sequence[Case]) -> list[str]:
    """Returns a warning if a resumed eval could not reuse all of its cases."""
    if plan.resumed and reused < len(cases):
        return [f"{reused} of {len(cases)} {PARTLY_REUSED}"]
    return []


def _warnings_after_playing(plan: Plan, runner: Runner, cases: Sequence[Case]) -> list[str]:
    """Returns warnings about cases that were left out, about the fixture, and about scores that a replay may skew."""
    suite = plan.suite
    warnings = []
    planned_count = len(plan.arms) * len(suite.scenarios) * suite.spec.repeats
    left_out = planned_count - len(cases)
    if plan.request.only_checks_labels and left_out:
        warnings.append(f"{left_out} cases are new, changed or not yet run. They were left out, since labels run none.")
    if suite.fixture:
        warnings += sorted(suite.fixture.warnings)[:_MOST_FIXTURE_WARNINGS]
    for name in sorted(runner.scorer.unverified_in_replay):
        warnings.append(
            f'Tools were replayed and not run. If "{name}" reads what they change, its score is wrong: use a `fixture`.'
        )
    return warnings


def _end_eval(plan: Plan, cases: Sequence[Case], models: EvalModels, warnings: list[str]) -> Evaluation:
    """Works out an eval's figures, stores them as its summary, and returns them.

    Inputs and outputs stay out of the stored summary. It belongs to no user, so erasing a user would not remove them.
    """
    baseline_cases = plan.baseline.cases if plan.baseline else None
    evaluation = summarise_eval(
        plan.suite, plan.stored.eval_id, cases, baseline_cases, plan.settings.variants, plan.labels, warnings
    )
    remember_origin(evaluation, plan.suite, plan.variants[0], plan.stored_runs)  # For `blame` in this process.

    figures = evaluation.model_dump(mode="json", exclude=PARTS_WITH_USERS_WORDS)
    undeclared = [(node, way) for node, way, _ in list_undeclared_edges(plan.suite, evaluation.scenarios)]
    summary = figures | {
        "sketch": with_edges(plan.suite.subject.sketch, undeclared).model_dump(),  # The viewer draws the graph from it.
        "origin": describe_origin(plan.suite, plan.request.model),  # For `blame` in another process.
        "asked": plan.settings.model_dump(),  # For `--resume`.
        "baseline_name": plan.settings.baseline,
        "used": list_what_was_used(plan.variants, cases),  # These three are for the viewer too.
        "judge": name_judge(models.scorer.judge),
        "labels": pin_to_runs(plan.labels, cases) if plan.labels else {},
    }
    plan.stored.end(summary)
    return evaluation
