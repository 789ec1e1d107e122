"""`evaluate` and `aevaluate`. `run_suite` has the steps of an eval, in order."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.baselines import store_baseline
from cogloom.evals.origins import kept
from cogloom.evals.planning import Plan, plan_eval
from cogloom.evals.playing.case_player import CasePlayer
from cogloom.evals.playing.models import EvalModels, prepare_eval_models
from cogloom.evals.playing.recordings import Recorder
from cogloom.evals.playing.remote import CONCURRENCY, Remote, why_local
from cogloom.evals.reports.summaries import Evaluation, summarise_eval
from cogloom.evals.request import Listeners, Request
from cogloom.evals.runner import Progress, Runner
from cogloom.evals.saved_cases import SavedCases
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.suite import Suite, load_suite, read_suite
from cogloom.spec.source import Source
from cogloom.stores.connect import open_database
from cogloom.stores.temporal import temporal_address
from cogloom.util.concurrency import run_blocking

PARTLY_REUSED = "cases were reused. The rest had not ended well, or have changed."


class HowToRun(TypedDict, total=False):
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
    user: str | None
    since: str | None


class Arguments(HowToRun, total=False):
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
    suite_keys: dict[str, Any] = {"evaluators": evaluators, "tool_context": tool_context, **arguments}
    run_arguments = {key: suite_keys.pop(key) for key in HowToRun.__optional_keys__ if key in suite_keys}
    listeners = Listeners(progress=run_arguments.pop("progress", None))
    request = Request(**run_arguments)
    if scenarios is None and isinstance(graph, str | os.PathLike):
        suite = read_suite(Path(graph), suite_keys, is_for_runs=bool(request.runs))
    else:
        source = Source({"graph": graph, "scenarios": scenarios, **suite_keys})
        suite = load_suite(source, is_for_runs=bool(request.runs))
    return await run_suite(suite, request, listeners)


async def run_suite(suite: Suite, request: Request, listeners: Listeners) -> Evaluation:
    """Plans an eval, runs its cases, and stores and returns its figures."""
    warnings: list[str] = []
    plan = plan_eval(suite, request, open_database(), warnings)
    options = _options_for(plan, listeners)
    replay = plan.replayed.recording_for("") if plan.replayed else None
    models = await prepare_eval_models(plan.suite, plan.variants, options.with_hooks(replay), warnings)
    if plan.resumed and getattr(plan.suite.subject, "is_opaque", False):
        warnings.append("A change to this graph's model or prompt may not have been noticed. Name it as file.py:name.")
    if listeners.on_start:
        listeners.on_start(plan.stored.eval_id)

    remote = await _reach_workers(plan, listeners, warnings)
    runner = _make_runner(plan, options, models, remote, listeners)
    usual_concurrency = CONCURRENCY if remote else models.concurrency
    if plan.resumed and plan.stored is not plan.resumed.stored:
        plan.stored.copy_cases_from(plan.resumed.stored)
    with runner.saved.opened(plan.settings.model_dump()):
        store_baseline(plan.stored, plan.suite, plan.baseline)
        cases = await runner.run_all(plan.arms, request.concurrency or usual_concurrency, listeners.progress)

    warnings += _warnings_after_running(plan, runner, cases)
    return _end_eval(plan, cases, warnings)


def _options_for(plan: Plan, listeners: Listeners) -> Options:
    """Returns what all the runs of an eval are started with."""
    loads_no_model = plan.request.replay == "all"
    return Options(
        live_tools=plan.suite.live_tools(plan.request.live_tools),
        host=Host(announce=None if loads_no_model else listeners.announce),
        case=EvalCase(plan.stored.eval_id, read_only=plan.suite.spec.read_only),
    )


async def _reach_workers(plan: Plan, listeners: Listeners, warnings: list[str]) -> Remote | None:
    """Returns the way to the workers, if there are any and they can play this suite."""
    request = plan.request
    if not temporal_address() or request.runs or request.only_checks_labels:
        return None
    models = [variant.model for variant in plan.variants]
    if reason := why_local(plan.suite, models, bool(request.record or request.replay)):
        warnings.append(f"It ran here and not on workers, since {reason}.")
        return None
    remote = Remote(plan.suite, plan.stored.database, listeners.tell or warnings.append)
    await remote.warn_if_no_worker()
    return remote


def _make_runner(
    plan: Plan, options: Options, models: EvalModels, remote: Remote | None, listeners: Listeners
) -> Runner:
    recorder = Recorder(plan.suite, plan.replayed, plan.request.record)
    player = CasePlayer(plan.suite, plan.stored, models.user_model, recorder, remote, listeners.watch)
    saved = SavedCases(plan.suite, plan.stored, models, recorder, plan.settings.resumed, plan.past_runs)
    return Runner(plan.suite, options, models.scorer, player, saved, plays_nothing=plan.request.only_checks_labels)


def _warnings_after_running(plan: Plan, runner: Runner, cases: Sequence[Case]) -> list[str]:
    suite = plan.suite
    warnings = []
    if plan.resumed and runner.reused < len(cases):
        warnings.append(f"{runner.reused} of {len(cases)} {PARTLY_REUSED}")
    lacking = len(plan.arms) * len(suite.scenarios) * suite.spec.repeats - len(cases)
    if plan.request.only_checks_labels and lacking:
        warnings.append(f"{lacking} cases are new, changed or not yet run. They were left out, since labels run none.")
    if suite.fixture:
        warnings += sorted(suite.fixture.warnings)[:5]
    for name in sorted(runner.scorer.unchecked):
        warnings.append(
            f'Tools were replayed and not run. If "{name}" reads what they change, its score is wrong: use a `fixture`.'
        )
    return warnings


def _end_eval(plan: Plan, cases: Sequence[Case], warnings: list[str]) -> Evaluation:
    """Works out an eval's figures, and stores them as its summary.

    Inputs and outputs stay out of the summary. They go only in rows that have an owner, who can be erased.
    """
    baseline_cases = plan.baseline.cases if plan.baseline else None
    evaluation = summarise_eval(
        plan.suite, plan.stored.eval_id, cases, baseline_cases, plan.settings.variants, plan.labels, warnings
    )
    origin = kept(evaluation, plan.suite, plan.variants[0], plan.request.model)
    with_users_words: Any = {
        "ablations": {"__all__": {"changes"}},
        "variants": {"__all__": {"changes"}},
        "scenarios": True,
        "changes": True,
        "agreement": {"__all__": {"disagreements"}},
    }
    summary = evaluation.model_dump(mode="json", exclude=with_users_words) | {
        "sketch": plan.suite.subject.sketch.model_dump(),
        "origin": origin,
        "asked": plan.settings.model_dump(),
        "baseline_name": plan.settings.baseline,
    }
    plan.stored.end(summary)
    return evaluation
