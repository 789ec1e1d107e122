"""Hands a benchmark's probed graph to the eval runner, and makes a report of the cases."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

from cogloom.api.graph import Graph
from cogloom.bench.benchmark import Benchmark, EvalSetup
from cogloom.bench.comparison import Baseline, compared, read_baselines
from cogloom.bench.context.config import ContextConfig
from cogloom.bench.report import Report
from cogloom.bench.subjects import resolve_subject
from cogloom.evals.api import PARTLY_REUSED, run_suite
from cogloom.evals.request import Listeners, Request
from cogloom.evals.runner import Progress
from cogloom.evals.suites.suite import Suite, load_suite
from cogloom.spec.loader import load_program
from cogloom.spec.source import Source
from cogloom.stores.connect import open_database
from cogloom.stores.evals import StoredEval
from cogloom.util.concurrency import run_blocking
from cogloom.util.errors import InputError
from cogloom.util.signatures import require_known
from cogloom.util.values import as_text, to_json

File = str | os.PathLike[str]


class Arguments(TypedDict, total=False):
    model: Any
    progress: Progress | None
    concurrency: int | None
    resume: str | None
    live_tools: Sequence[str]
    record: bool
    replay: Literal["all"] | None
    recording: File | None
    compare: File | Sequence[File]


def run(config: Benchmark, subject: Any = None, **arguments: Unpack[Arguments]) -> Report:
    """Measures a graph or, in the context benchmark, a function of (context, question). With neither, the model."""
    return run_blocking(arun(config, subject, **arguments))


async def arun(config: Benchmark, subject: Any = None, **arguments: Unpack[Arguments]) -> Report:
    """The async form of `run`."""
    require_known(arguments, Arguments)
    return await measure(config, subject, **arguments)


def quick_test(subject: Any = None, **arguments: Unpack[Arguments]) -> Report:
    """Runs the context benchmark in twelve tasks."""
    config = ContextConfig(
        lengths=[1024, 2048], positions=["start", "middle", "end"], kinds=["basic"], similarity=False
    )
    return run(config, subject, **arguments)


async def measure(
    config: Benchmark,
    given: Any,
    *,
    model: Any = None,
    recording: File | None = None,
    compare: File | Sequence[File] = (),
    progress: Progress | None = None,
    announce: Callable[[Any], None] | None = None,
    on_start: Callable[[str], None] | None = None,
    **eval_arguments: Any,
) -> Report:
    """Runs a benchmark as an eval, and returns its report. `eval_arguments` are fields of the eval's Request."""
    if not isinstance(config, Benchmark):
        raise InputError("Give a benchmark's settings first, such as a TasksConfig, and then the subject.")
    files = [compare] if isinstance(compare, str | os.PathLike) else compare
    baselines = [baseline for file in files for baseline in read_baselines(file, config.name)]
    subject = resolve_subject(given, model)
    trial = config._trial(subject)
    suite = _make_suite(config.name, trial, recording, may_act=given is None or config.name == "tasks")
    request = Request(model=trial.model, **eval_arguments)
    settings = config.model_dump(mode="json")
    fixed_settings = {key: value for key, value in settings.items() if key not in ("log", "timeout")}
    fixed_settings["subject"] = subject.name
    if request.resume:
        _require_same_settings(StoredEval.find(open_database(), request.resume, suite.name), fixed_settings)

    def store_settings(eval_id: str) -> None:
        StoredEval(open_database(), eval_id).begin(suite.name)
        _add_to_summary(eval_id, {"settings": fixed_settings})
        if on_start:
            on_start(eval_id)

    listeners = Listeners(on_start=store_settings, announce=announce, watch=trial.watch, progress=progress)
    evaluation = await run_suite(suite, request, listeners)

    figures = config._figures(evaluation.scenarios, trial)
    warnings = list(figures.pop("warnings", ()))
    # The runner's other warnings are of what a benchmark has its own figures for.
    warnings += [warning for warning in evaluation.warnings if PARTLY_REUSED in warning]
    heading = {"benchmark": config.name, "subject": subject.name, "eval_id": evaluation.eval_id, "config": settings}
    report = beside(Report(**heading | figures, warnings=warnings), baselines)
    for_viewer = {
        "sections": list(report._sections(with_grids=False)),
        "grids": report._grids(),
        "notes": report._notes,
        "name": config.name,
    }
    _add_to_summary(evaluation.eval_id, {"settings": fixed_settings, "benchmark": to_json(for_viewer)})
    return report


def _add_to_summary(eval_id: str, fields: dict[str, Any]) -> None:
    stored = StoredEval(open_database(), eval_id)
    stored.end((stored.summary() or {}) | fields)


def _require_same_settings(stored: StoredEval, settings: dict[str, Any]) -> None:
    """Refuses to resume with other settings, so that a flag that was forgotten does not cost the finished cases."""
    for key, was in (stored.summary() or {}).get("settings", {}).items():
        if settings.get(key) != was:
            raise InputError(
                f"The eval {stored.eval_id} had {key} {as_text(was)}, and this has {as_text(settings.get(key))}. "
                "Give the same settings to resume it, or leave --resume out."
            )


def beside(report: Report, baselines: Sequence[Baseline]) -> Report:
    """Returns a report with its comparisons to some baselines."""
    comparisons = compared(dict(report), baselines)
    fields = dict(report) | {"comparisons": comparisons}
    if report.benchmark == "context":
        fields["comparison_to_leaderboard"] = {
            comparison["name"]: {name: pair["difference"] for name, pair in comparison["figures"].items()}
            for comparison in comparisons
        }
    return Report(**fields)


def _make_suite(name: str, trial: EvalSetup, recording: File | None, *, may_act: bool) -> Suite:
    """Returns a benchmark's suite.

    No user wrote its scenarios, so the tools of a user's graph act only if they are named.
    """
    if not trial.scenarios:
        raise InputError(f"Nothing can be run. {trial.skipped[0]['reason']}")
    keys = {"scenarios": trial.scenarios, "evaluators": trial.evaluators, "timeout": trial.timeout}
    graph = Graph._of(load_program(trial.graph))
    suite = load_suite(Source({"name": f"bench {name}", "graph": graph, "recording": recording, **keys}))
    if not may_act:
        scenarios = [scenario.model_copy(update={"tool_results": []}) for scenario in suite.scenarios]
        suite = replace(suite, scenarios=scenarios)
    return replace(suite, probes={})  # They are the instrument, and get no score.
