"""`evaluate` and `aevaluate`."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from cogloom.core.items import DEFAULT_USER
from cogloom.engine.hook import CallKind
from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.playing.models import models_for, roles_of
from cogloom.evals.playing.recordings import RecordingFile
from cogloom.evals.playing.remote import CONCURRENCY, Remote, why_local
from cogloom.evals.reports.summaries import Evaluation, summarised
from cogloom.evals.resuming import Baseline, Resumed, Settings, baseline_for
from cogloom.evals.runner import Arm, Progress, Runner, Watch
from cogloom.evals.scoring.labels import read_labels
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.origins import kept
from cogloom.evals.suites.past_runs import name_for_runs, of_past_runs
from cogloom.evals.suites.suite import Suite, read_suite, suite_in
from cogloom.evals.suites.variants import Variant
from cogloom.models.factory import override_name
from cogloom.models.spec import ModelSpec
from cogloom.spec.source import Source
from cogloom.stores.connect import open_database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.stores.temporal import temporal_address
from cogloom.util import modules
from cogloom.util.ages import instant_of
from cogloom.util.concurrency import blocking
from cogloom.util.errors import InputError
from cogloom.util.frozen import as_list
from cogloom.util.values import digest, to_json

PARTLY_REUSED = "cases were reused. The rest had not ended well, or have changed."
_REPLAYS: dict[str, tuple[CallKind, ...]] = {"all": ("model", "tool"), "tools": ("tool",)}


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
    """Runs each scenario on the graph, and scores it with each evaluator. Given a suite's file alone, runs that."""
    return blocking(aevaluate(graph, scenarios, evaluators, tool_context, **arguments))


async def aevaluate(
    graph: Any, scenarios: Any = None, evaluators: Any = None, tool_context: Any = None, **arguments: Unpack[Arguments]
) -> Evaluation:
    keys: dict[str, Any] = {"evaluators": evaluators, "tool_context": tool_context, **arguments}
    how = {key: keys.pop(key) for key in HowToRun.__optional_keys__ if key in keys}
    is_for_runs = bool(how.get("runs"))
    if scenarios is None and isinstance(graph, str | os.PathLike):
        return await run_suite(read_suite(Path(graph), keys, is_for_runs=is_for_runs), **how)
    source = Source({"graph": graph, "scenarios": scenarios, **keys})
    return await run_suite(suite_in(source, is_for_runs=is_for_runs), **how)


async def run_suite(
    suite: Suite,
    *,
    model: Any = None,
    concurrency: int | None = None,
    resume: str | None = None,
    baseline: Any = None,
    without: str | Sequence[str] = (),
    record: bool = False,
    replay: str | None = None,
    progress: Progress | None = None,
    labels: Any = None,
    live_tools: Sequence[str] = (),
    runs: bool = False,
    user: str | None = None,
    since: str | None = None,
    announce: Callable[[ModelSpec], None] | None = None,
    on_start: Callable[[str], None] | None = None,
    watch: Watch | None = None,
    tell: Callable[[str], None] | None = None,
    owns_process: bool = False,
) -> Evaluation:
    database = open_database()
    left_out = as_list(without)
    if runs and (record or replay or left_out or model is not None):
        raise InputError("--runs runs nothing, so it takes no --model, --without, --record or --replay.")
    if not runs and (user or since):
        raise InputError("--user and --since choose among stored runs. Add --runs.")
    resumed = Resumed.find(database, resume, name_for_runs(suite) if runs else suite.name) if resume else None
    only_checks_labels = resumed is not None and labels is not None and not runs
    if only_checks_labels and (record or left_out):
        raise InputError("Checking labels runs no case, so it takes no --without or --record.")
    if resumed:
        suite = resumed.suite_for(suite, is_for_runs=runs)
        left_out = [*resumed.settings.without, *left_out]
        live_tools = [*resumed.settings.live_tools, *as_list(live_tools)]
        if not (record or replay or only_checks_labels):
            record, replay = resumed.settings.record, resumed.settings.replay
        if model is None and not runs:
            needs_a_judge = suite.spec.judge is None and any(each.needs_judge for each in suite.evaluators)
            model = resumed.model(is_needed=needs_a_judge or not only_checks_labels)

    variants = _variants(suite, model)
    warnings = list(suite.notes)
    past = None
    _check(suite, variants, concurrency, record, replay)
    if runs:
        suite, past = of_past_runs(
            suite, Record(database), user, instant_of(since, "--since") if since else 0, warnings
        )
        variants = [replace(variants[0], name="")]
    if resumed and only_checks_labels:
        variants = [replace(variants[0], name=name) for name in resumed.settings.variants or [""]]
    labelled = None if labels is None else read_labels(labels, suite.score_names)
    replayed = RecordingFile(suite.recording, _REPLAYS[replay]) if replay else None
    before = baseline_for(baseline, suite, database, resumed)
    arms = _arms(suite, variants, left_out, replayed and replayed.fingerprint)
    settings = Settings(
        models=[override_name(each) for each in as_list(model) or [None]],
        variants=[each.name for each in variants if each.name],
        without=list(dict.fromkeys(left_out)),
        changes={key: value for key, value in suite.changes.items() if isinstance(value, str | int | float)},
        live_tools=list(dict.fromkeys(as_list(live_tools))),
        record=record,
        replay=replay,
        baseline=before.name if before else None,
        stamp=_stamp_of(suite, arms),
    )
    if resumed and only_checks_labels:
        settings = resumed.settings.model_copy(update={"baseline": settings.baseline})
    if resumed and settings.baseline in resumed.lineage and settings.stamp == resumed.settings.stamp:
        raise InputError("The baseline is the eval that is resumed, so it would be compared with itself. Name another.")

    # What an eval has found is never replaced. If it could be, the work goes on in a copy.
    goes_on = resumed is not None and not resumed.stored.has_ended and settings.stamp == resumed.settings.stamp
    stored = (
        resumed.stored if resumed and goes_on and not only_checks_labels else StoredEval(database, secrets.token_hex(6))
    )
    if resumed:
        settings = settings.model_copy(update={"resumed": resumed.lineage})
    options = Options(
        live_tools=suite.live_tools(live_tools),
        host=Host(announce=None if replay == "all" else announce),
        case=EvalCase(stored.eval_id, read_only=suite.spec.read_only),
    )
    cast = await models_for(
        suite, variants, options.with_hooks(replayed.recording_for("") if replayed else None), warnings
    )
    if resume and getattr(suite.subject, "is_opaque", False):
        warnings.append("A change to this graph's model or prompt may not have been noticed. Name it as file.py:name.")
    if on_start:
        on_start(stored.eval_id)
    remote, has_workers = None, temporal_address() and not (runs or only_checks_labels)
    if has_workers and (reason := why_local(suite, [each.model for each in variants], bool(record or replay))):
        warnings.append(f"It ran here and not on workers, since {reason}.")
    elif has_workers:
        await (remote := Remote(suite, database, tell or warnings.append)).prepare()
    usual = CONCURRENCY if remote else cast.concurrency
    runner = Runner(
        suite, stored, options, cast.scorer, cast.user_model, replayed, record, progress, watch, remote, past
    )
    runner.runs_nothing = only_checks_labels
    runner.resumed = settings.resumed
    # The user's own code may count on being in one process, and the embedded model uses every core already.
    is_plain = not (modules.has_loaded_any() or record or remote or database.is_shared)
    runner.may_fork = owns_process and is_plain and usual > 1
    if resumed and stored is not resumed.stored:
        stored.copy_cases_from(resumed.stored)
    async with runner.opened(settings.model_dump()):
        _keep_baseline(stored, suite, before)
        cases = await runner.run(arms, concurrency or usual)

    if resume and runner.reused < len(cases):
        warnings.append(f"{runner.reused} of {len(cases)} {PARTLY_REUSED}")
    if only_checks_labels and (lacking := len(arms) * len(suite.scenarios) * suite.spec.repeats - len(cases)):
        warnings.append(f"{lacking} cases are new, changed or not yet run. They were left out, since labels run none.")
    warnings += sorted(suite.fixture.warnings if suite.fixture else ())[:5] + [
        f'Tools were replayed and not run. If "{name}" reads what they change, its score is wrong: use a `fixture`.'
        for name in sorted(cast.scorer.unchecked)
    ]
    made = summarised(
        suite, stored.eval_id, cases, before.cases if before else None, settings.variants, labelled, warnings
    )
    _end(stored, made, suite, settings, kept(made, suite, variants[0], model))
    return made


def _stamp_of(suite: Suite, arms: Sequence[Arm]) -> str:
    scenarios = [(each.id, each.fingerprint) for each in suite.scenarios]
    return digest([(arm.fingerprint, arm.variant, arm.without) for arm in arms], scenarios, suite.spec.repeats)


def _keep_baseline(stored: StoredEval, suite: Suite, baseline: Baseline | None) -> None:
    """Stores the cases that can be compared, so that a resume and the viewer have them when their eval has gone."""
    scenarios = {scenario.id: scenario for scenario in suite.scenarios}
    rows = []
    for at, case in enumerate(baseline.cases if baseline else ()):
        scenario = scenarios.get(case.id)
        if scenario and (case.digest, case.ground_truth) == (scenario.fingerprint, to_json(scenario.ground_truth, str)):
            rows.append((str(at), scenario.user or DEFAULT_USER, case.model_dump(mode="json")))
    stored.baseline.replace_cases(rows)


def _end(stored: StoredEval, made: Evaluation, suite: Suite, settings: Settings, origin: dict[str, Any] | None) -> None:
    """Inputs and outputs stay out of the summary. They go only in rows that have an owner, who can be erased."""
    words: Any = {name: {"__all__": {"changes"}} for name in ("ablations", "variants")}
    words |= {"scenarios": True, "changes": True, "agreement": {"__all__": {"disagreements"}}}
    private = {"sketch": suite.subject.sketch.model_dump(), "origin": origin, "asked": settings.model_dump()}
    stored.end(made.model_dump(mode="json", exclude=words) | private | {"baseline_name": settings.baseline})


def _variants(suite: Suite, model: Any) -> list[Variant]:
    """At least one, which has no name if it is the only one. Several models make a variant each."""
    models = list(model) if isinstance(model, list | tuple) else [model]
    if len(models) < 2:
        usual = models[0] if models else None
        if usual is not None and suite.variants and all(each.model is not None for each in suite.variants):
            raise InputError(
                "Each variant of the suite names its own model, so --model would do nothing. Leave it out."
            )
        named = [replace(each, model=usual) if each.model is None else each for each in suite.variants]
        return named or [Variant("", usual, suite.subject, suite.bare)]
    if suite.variants:
        raise InputError("The suite has variants, so it takes one --model at most. Give each variant its `model`.")
    names = [each if isinstance(each, str) else f"model {number}" for number, each in enumerate(models, 1)]
    if len(set(names)) < len(names):
        raise InputError("The same --model is given twice. To run it several times, use --repeats.")
    return [Variant(name, each, suite.subject, suite.bare) for name, each in zip(names, models, strict=True)]


def _arms(suite: Suite, variants: Sequence[Variant], left_out: Sequence[str], replayed: Any) -> list[Arm]:
    """Nodes are left out of the first variant."""

    def arm(variant: Variant, subject: Any, /, **names: Any) -> Arm:
        stamp = fingerprint([getattr(subject, "code", subject), roles_of(variant).override, replayed])
        return Arm(subject, variant.model, stamp, variant.name or None, variant is variants[0], **names)

    first, *others = variants
    return [
        arm(first, first.subject),
        *(arm(first, suite.ablated(what), without=what) for what in dict.fromkeys(left_out)),
        *(arm(each, each.subject) for each in others),
    ]


def _check(suite: Suite, variants: Sequence[Variant], concurrency: Any, record: bool, replay: str | None) -> None:
    if concurrency is not None and not (isinstance(concurrency, int) and 1 <= concurrency <= 1000):
        raise InputError(f"The concurrency must be from 1 to 1,000, not {concurrency!r}.")
    if replay not in (None, *_REPLAYS) or (record and replay == "all"):
        raise InputError('Replay "all" or "tools". Only with "tools" can the models be recorded again.')
    if any(each.bare is None and (record or replay or each.model is not None) for each in variants):
        raise InputError("Only a Cogloom graph can be recorded, replayed or given another model.")
    if record and suite.recording.is_dir():
        raise InputError(f"{suite.recording} is a folder. Name a file under `recording`.")
