"""Works out what an eval will do, and refuses a request that cannot work. Nothing here calls a model."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cogloom.engine.hook import CallKind
from cogloom.evals.baselines import Baseline
from cogloom.evals.playing.arms import Arm
from cogloom.evals.playing.models import roles_of
from cogloom.evals.playing.recordings import RecordingFile
from cogloom.evals.request import Request
from cogloom.evals.resuming import Resumed, Settings, choose_baseline
from cogloom.evals.scoring.labels import Label, read_labels
from cogloom.evals.stored_runs import RunChooser, StoredRun, find_stored_runs, keep_only_scoring, name_for_runs
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.evals.suites.variants import Variant
from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record, RunFilter
from cogloom.util.errors import InputError
from cogloom.util.frozen import as_list
from cogloom.util.values import digest

# For each value of --replay, the kinds of call that the recording answers.
_REPLAYED_CALLS: dict[str, tuple[CallKind, ...]] = {"all": ("model", "tool"), "tools": ("tool",)}


@dataclass(frozen=True)
class Plan:
    """All that is settled before an eval's first case."""

    suite: Suite
    request: Request  # The caller's, completed from the eval that is resumed.
    settings: Settings  # What is stored of the request, for a later resume.
    stored: StoredEval  # Where the cases and the figures go.
    variants: list[Variant]  # At least one. The others are compared with the first.
    arms: list[Arm]  # Every scenario is played in each.
    resumed: Resumed | None  # The eval that --resume names.
    baseline: Baseline | None  # The earlier cases that the scores are compared with.
    replayed: RecordingFile | None  # The recording that --replay reads.
    labels: list[Label] | None  # People's verdicts, which the scores are checked against.
    stored_runs: list[StoredRun]  # With --runs, the runs to score in place of playing scenarios.


def plan_eval(suite: Suite, request: Request, database: Database, warnings: list[str]) -> Plan:
    """Returns the plan of an eval. Raises InputError if the request's options conflict, or do not fit the suite."""
    request = replace(request, without=as_list(request.without), live_tools=as_list(request.live_tools))
    _check_options_of_runs(request)
    if request.budget is not None:
        raise InputError("--budget is for each hour of --follow. To score fewer runs, use --sample or --since.")

    # A resumed eval supplies what the caller leaves unsaid, so it comes before the checks of the whole request.
    resumed = _find_resumed(suite, request, database)
    if resumed:
        suite = resumed.complete_suite(suite, is_for_runs=request.runs)
        request = resumed.complete_request(request, suite)
    variants = _variants_for(suite, request.model)
    warnings += suite.notes
    _check_request(request, suite, variants)

    # Two kinds of eval play nothing. Each keeps one variant's graph and model, by which the judge is chosen.
    stored_runs = []
    if request.runs:
        stored_runs = find_stored_runs(RunChooser(suite, request.wanted, request.sample), Record(database), warnings)
        suite = keep_only_scoring(suite, warnings)
        variants = [replace(variants[0], name="")]
    elif resumed and request.only_checks_labels:
        saved_names = resumed.settings.variants or [""]  # A case is saved under its variant's name.
        variants = [replace(variants[0], name=name) for name in saved_names]

    labels = None
    if request.labels is not None:
        labels = read_labels(request.labels, suite.score_names)
    replayed = None
    if request.replay:
        replayed = RecordingFile(suite.recording, _REPLAYED_CALLS[request.replay])
    baseline = choose_baseline(request.baseline, suite, database, resumed)
    arms = _arms_for(suite, variants, request.without, replayed)

    stamp = _digest_cases(arms, stored_runs or suite.scenarios, suite.spec.repeats)
    settings = _settings_of(request, suite, variants, baseline, stamp)
    if resumed:
        settings = resumed.settings_for_successor(settings, only_checks_labels=request.only_checks_labels)
    stored = _choose_where_to_store(request, settings, resumed, database)
    return Plan(suite, request, settings, stored, variants, arms, resumed, baseline, replayed, labels, stored_runs)


def plan_following(suite: Suite, request: Request, warnings: list[str]) -> tuple[Suite, Variant]:
    """Returns the part of a suite that scores live runs, and the variant by which its judge is chosen.

    Raises InputError if the request has an option that --follow does not take.
    """
    if not request.runs:
        raise InputError("--follow scores stored runs as they end. Add --runs.")
    _check_options_of_runs(request)
    if request.resume or request.baseline or request.labels:
        raise InputError("--follow makes no report, so it takes no --resume, --baseline or --labels.")
    if request.wanted.status in ("running", "waiting"):
        raise InputError(
            f"--follow scores a run once it has ended, so it would find none that is {request.wanted.status}."
        )
    judges = sum(evaluator.needs_judge for evaluator in suite.evaluators)
    if request.budget is not None and request.budget < judges:
        raise InputError(f"The budget must pay for one run, which takes {judges} or more model calls. Raise --budget.")
    variants = _variants_for(suite, None)
    _check_request(request, suite, variants)
    warnings += suite.notes
    if suite.spec.gate:
        warnings.append("The gates are not applied while following. To gate recent runs, use `cogloom runs stats`.")
    return keep_only_scoring(suite, warnings), variants[0]


def _choose_where_to_store(
    request: Request, settings: Settings, resumed: Resumed | None, database: Database
) -> StoredEval:
    """Returns the eval that is resumed, if the work only finishes it, and otherwise a new eval.

    So what an eval has found is never replaced. A check of labels may score cases anew, so it always gets a new eval.
    """
    if resumed and resumed.can_be_finished_with(settings) and not request.only_checks_labels:
        return resumed.stored
    return StoredEval(database, secrets.token_hex(6))


def _check_options_of_runs(request: Request) -> None:
    """Raises InputError if --runs comes with options for playing, or if its own options come without it."""
    has_options_for_playing = request.record or request.replay or request.without or request.model is not None
    if request.runs and has_options_for_playing:
        raise InputError("--runs runs nothing, so it takes no --model, --without, --record or --replay.")
    if not request.runs and (request.wanted != RunFilter() or request.sample is not None):
        raise InputError("--sample, and filters such as --user and --since, choose among stored runs. Add --runs.")
    is_a_share = isinstance(request.sample, int | float) and 0 < request.sample <= 1
    if request.sample is not None and not is_a_share:
        raise InputError(f"--sample takes a share above 0 and up to 1, as in 0.1, not {request.sample!r}.")


def _find_resumed(suite: Suite, request: Request, database: Database) -> Resumed | None:
    """Returns the eval that --resume names, if any. Raises InputError if that eval cannot be resumed as asked."""
    if not request.resume:
        return None
    suite_name = name_for_runs(suite) if request.runs else suite.name
    resumed = Resumed.find(database, request.resume, suite_name)
    if request.only_checks_labels and (request.record or request.without):
        raise InputError("Checking labels runs no case, so it takes no --without or --record.")
    return resumed


def _check_request(request: Request, suite: Suite, variants: Sequence[Variant]) -> None:
    """Raises InputError if the concurrency, the recording, the replay or a model cannot work as asked."""
    concurrency = request.concurrency
    is_in_range = isinstance(concurrency, int) and 1 <= concurrency <= 1000
    if concurrency is not None and not is_in_range:
        raise InputError(f"The concurrency must be from 1 to 1,000, not {concurrency!r}.")

    is_unknown_replay = request.replay not in (None, *_REPLAYED_CALLS)
    has_nothing_to_record = request.record and request.replay == "all"
    if is_unknown_replay or has_nothing_to_record:
        raise InputError('Replay "all" or "tools". Only with "tools" can the models be recorded again.')

    if request.record and suite.recording.is_dir():
        raise InputError(f"{suite.recording} is a folder. Name a file under `recording`.")


def _variants_for(suite: Suite, model: Any) -> list[Variant]:
    """Returns the variants to run, given the caller's `model`, which is None, one model or a list.

    Several models make a variant each. Otherwise the variants are the suite's, and the caller's model goes to those
    that name none. A suite without variants gets one, which has no name.
    """
    models = list(model) if isinstance(model, list | tuple) else [model]
    if len(models) > 1:
        return _variant_for_each_model(suite, models)
    callers_model = models[0] if models else None
    if not suite.variants:
        return [Variant("", callers_model, suite.subject, suite.bare)]
    if callers_model is not None and all(variant.model is not None for variant in suite.variants):
        raise InputError("Each variant of the suite names its own model, so --model would do nothing. Leave it out.")
    variants = []
    for variant in suite.variants:
        if variant.model is None:
            variant = replace(variant, model=callers_model)
        variants.append(variant)
    return variants


def _variant_for_each_model(suite: Suite, models: Sequence[Any]) -> list[Variant]:
    """Returns a variant of the suite's graph for each model. A model that is given as an object is named by number."""
    if suite.variants:
        raise InputError("The suite has variants, so it takes one --model at most. Give each variant its `model`.")
    variants = []
    for number, model in enumerate(models, 1):
        name = model if isinstance(model, str) else f"model {number}"
        variants.append(Variant(name, model, suite.subject, suite.bare))
    if len({variant.name for variant in variants}) < len(variants):
        raise InputError("The same --model is given twice. To run it several times, use --repeats.")
    return variants


def _arms_for(
    suite: Suite, variants: Sequence[Variant], left_out: Sequence[str], replayed: RecordingFile | None
) -> list[Arm]:
    """Returns the arms, which are the ways in which every scenario is played.

    They are the first variant, then that variant without each of the nodes in `left_out`, and then the other variants.
    """
    first, *others = variants
    recording_fingerprint = replayed.fingerprint if replayed else None

    def make_arm(variant: Variant, subject: Any, without: str | None = None) -> Arm:
        graph = getattr(subject, "code", subject)  # A LangGraph app is known by its code, and our own by its Program.
        arm_fingerprint = fingerprint([graph, roles_of(variant).override, recording_fingerprint])
        name = variant.name or None
        return Arm(subject, variant.model, arm_fingerprint, name, variant is first, without, variant.tool_context)

    arms = [make_arm(first, first.subject)]
    arms += [make_arm(first, suite.ablated(node), without=node) for node in dict.fromkeys(left_out)]
    arms += [make_arm(variant, variant.subject) for variant in others]
    return arms


def _digest_cases(arms: Sequence[Arm], sources: Sequence[Scenario | StoredRun], repeats: int) -> str:
    """Returns a digest of which cases an eval has, and of what they run on. A resume compares it with its own."""
    arm_parts = [(arm.fingerprint, arm.variant, arm.without) for arm in arms]
    source_parts = [(source.id, source.fingerprint) for source in sources]
    return digest(arm_parts, source_parts, repeats)


def _settings_of(
    request: Request, suite: Suite, variants: Sequence[Variant], baseline: Baseline | None, stamp: str
) -> Settings:
    """Returns what is stored of a request, so that a resume need not repeat it. Python objects cannot be stored."""
    models = as_list(request.model) or [None]
    plain_changes = {key: value for key, value in suite.changes.items() if isinstance(value, str | int | float)}
    return Settings(
        models=[suite.name_model(model) for model in models],
        variants=[variant.name for variant in variants if variant.name],
        without=list(dict.fromkeys(request.without)),
        changes=plain_changes,
        live_tools=list(dict.fromkeys(request.live_tools)),
        record=request.record,
        replay=request.replay,
        baseline=baseline.name if baseline else None,
        stamp=stamp,
    )
