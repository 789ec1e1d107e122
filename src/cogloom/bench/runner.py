"""Hands a benchmark's probed graph to the eval runner, and makes a report of the cases."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack

from cogloom.api.graph import Graph
from cogloom.bench.benchmark import Benchmark, Trial
from cogloom.bench.comparison import Baseline, compared, read_baselines
from cogloom.bench.context.config import ContextConfig
from cogloom.bench.report import Report
from cogloom.bench.subjects import subject_of
from cogloom.evals.api import PARTLY_REUSED, run_suite
from cogloom.evals.runner import Progress
from cogloom.evals.suites.suite import Suite, suite_in
from cogloom.spec.loader import load_program
from cogloom.spec.source import Source
from cogloom.stores.connect import open_database
from cogloom.stores.evals import StoredEval
from cogloom.util.concurrency import blocking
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
    return blocking(arun(config, subject, **arguments))


async def arun(config: Benchmark, subject: Any = None, **arguments: Unpack[Arguments]) -> Report:
    require_known(arguments, Arguments)
    return await measure(config, subject, **arguments)


def quick_test(subject: Any = None, **arguments: Unpack[Arguments]) -> Report:
    """The context benchmark in twelve tasks."""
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
    announce: Callable[[Any], None] | None = None,
    on_start: Callable[[str], None] | None = None,
    **how: Any,
) -> Report:
    if not isinstance(config, Benchmark):
        raise InputError("Give a benchmark's settings first, such as a TasksConfig, and then the subject.")
    files = [compare] if isinstance(compare, str | os.PathLike) else compare
    baselines = [baseline for file in files for baseline in read_baselines(file, config.name)]
    subject = subject_of(given, model)
    trial = config._trial(subject)
    suite = _suite(config.name, trial, recording, may_act=given is None or config.name == "tasks")
    settings = config.model_dump(mode="json")
    same = {key: value for key, value in settings.items() if key not in ("log", "timeout")} | {"subject": subject.name}
    if how.get("resume"):
        _require_same(StoredEval.find(open_database(), how["resume"], suite.name), same)

    def begun(eval_id: str) -> None:
        (stored := StoredEval(open_database(), eval_id)).begin(suite.name)
        stored.end((stored.summary() or {}) | {"settings": same})
        if on_start:
            on_start(eval_id)

    made = await run_suite(
        suite,
        model=trial.model,
        watch=trial.watch,
        announce=announce,
        on_start=begun,
        **how,
    )
    figures = config._figures(made.scenarios, trial)
    # The runner's other warnings are of what a benchmark has its own figures for.
    warnings = [*figures.pop("warnings", ()), *(each for each in made.warnings if PARTLY_REUSED in each)]
    known = {"benchmark": config.name, "subject": subject.name, "eval_id": made.eval_id, "config": settings}
    report = beside(Report(**known | figures, warnings=warnings), baselines)
    stored = StoredEval(open_database(), made.eval_id)
    shown = {"sections": list(report._sections(with_grids=False)), "grids": report._grids(), "notes": report._notes}
    stored.end((stored.summary() or {}) | {"settings": same, "benchmark": to_json(shown | {"name": config.name})})
    return report


def _require_same(stored: StoredEval, settings: dict[str, Any]) -> None:
    """A flag that was forgotten must not cost the finished cases."""
    for key, was in (stored.summary() or {}).get("settings", {}).items():
        if settings.get(key) != was:
            raise InputError(
                f"The eval {stored.eval_id} had {key} {as_text(was)}, and this has {as_text(settings.get(key))}. "
                "Give the same settings to resume it, or leave --resume out."
            )


def beside(report: Report, baselines: Sequence[Baseline]) -> Report:
    comparisons = compared(dict(report), baselines)
    differences = {c["name"]: {name: pair["difference"] for name, pair in c["figures"].items()} for c in comparisons}
    more = {"comparison_to_leaderboard": differences} if report.benchmark == "context" else {}
    return Report(**dict(report) | {"comparisons": comparisons, **more})


def _suite(name: str, trial: Trial, recording: File | None, *, may_act: bool) -> Suite:
    """No user wrote its scenarios, so the tools of a user's graph act only if they are named."""
    if not trial.scenarios:
        raise InputError(f"Nothing can be run. {trial.skipped[0]['reason']}")
    keys = {"scenarios": trial.scenarios, "evaluators": trial.evaluators, "timeout": trial.timeout}
    graph = Graph._of(load_program(trial.graph))
    suite = suite_in(Source({"name": f"bench {name}", "graph": graph, "recording": recording, **keys}))
    if not may_act:
        suite = replace(suite, scenarios=[each.model_copy(update={"tool_results": []}) for each in suite.scenarios])
    return replace(suite, probes={})  # They are the instrument, and get no score.
