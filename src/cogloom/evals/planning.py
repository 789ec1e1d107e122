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
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.past_runs import Seen, name_for_runs, suite_from_runs
from cogloom.evals.suites.suite import Suite
from cogloom.evals.suites.variants import Variant
from cogloom.models.factory import override_name
from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.util.ages import instant_of
from cogloom.util.errors import InputError
from cogloom.util.frozen import as_list
from cogloom.util.values import digest

_REPLAYS: dict[str, tuple[CallKind, ...]] = {"all": ("model", "tool"), "tools": ("tool",)}


@dataclass(frozen=True)
class Plan:
    """All that is settled before an eval's first case."""

    suite: Suite
    request: Request  # With what it keeps of the eval that it resumes.
    settings: Settings
    stored: StoredEval  # Where its cases and its figures go.
    variants: list[Variant]
    arms: list[Arm]
    resumed: Resumed | None
    baseline: Baseline | None
    replayed: RecordingFile | None
    labels: list[Label] | None
    past_runs: Seen | None  # Stored runs, to score in place of playing anything.


def plan_eval(suite: Suite, request: Request, database: Database, warnings: list[str]) -> Plan:
    """Returns the plan of an eval. Raises InputError if the request does not fit itself or the suite."""
    request = replace(request, without=as_list(request.without), live_tools=as_list(request.live_tools))
    _check_choice_of_runs(request)
    resumed = _find_resumed(suite, request, database)
    if resumed:
        suite = resumed.suite_for(suite, is_for_runs=request.runs)
        request = resumed.complete_request(request, suite)

    variants = _variants_for(suite, request.model)
    warnings += suite.notes
    _check_request(request, suite, variants)
    past_runs = None
    if request.runs:
        since = instant_of(request.since, "--since") if request.since else 0
        suite, past_runs = suite_from_runs(suite, Record(database), request.user, since, warnings)
        variants = [replace(variants[0], name="")]
    if resumed and request.only_checks_labels:
        variants = [replace(variants[0], name=name) for name in resumed.settings.variants or [""]]

    labels = None if request.labels is None else read_labels(request.labels, suite.score_names)
    replayed = RecordingFile(suite.recording, _REPLAYS[request.replay]) if request.replay else None
    baseline = choose_baseline(request.baseline, suite, database, resumed)
    arms = _arms_for(suite, variants, request.without, replayed)
    settings = _settings_of(request, suite, variants, arms, baseline)
    if resumed:
        settings = resumed.carry_settings_on(settings, only_checks_labels=request.only_checks_labels)

    # What an eval has found is never replaced. If it could be, the work goes on in a copy.
    if resumed and resumed.can_go_on_with(settings) and not request.only_checks_labels:
        stored = resumed.stored
    else:
        stored = StoredEval(database, secrets.token_hex(6))
    return Plan(suite, request, settings, stored, variants, arms, resumed, baseline, replayed, labels, past_runs)


def _check_choice_of_runs(request: Request) -> None:
    if request.runs and (request.record or request.replay or request.without or request.model is not None):
        raise InputError("--runs runs nothing, so it takes no --model, --without, --record or --replay.")
    if not request.runs and (request.user or request.since):
        raise InputError("--user and --since choose among stored runs. Add --runs.")


def _find_resumed(suite: Suite, request: Request, database: Database) -> Resumed | None:
    if not request.resume:
        return None
    suite_name = name_for_runs(suite) if request.runs else suite.name
    resumed = Resumed.find(database, request.resume, suite_name)
    if request.only_checks_labels and (request.record or request.without):
        raise InputError("Checking labels runs no case, so it takes no --without or --record.")
    return resumed


def _check_request(request: Request, suite: Suite, variants: Sequence[Variant]) -> None:
    concurrency = request.concurrency
    if concurrency is not None and not (isinstance(concurrency, int) and 1 <= concurrency <= 1000):
        raise InputError(f"The concurrency must be from 1 to 1,000, not {concurrency!r}.")
    if request.replay not in (None, *_REPLAYS) or (request.record and request.replay == "all"):
        raise InputError('Replay "all" or "tools". Only with "tools" can the models be recorded again.')
    for variant in variants:
        if variant.bare is None and (request.record or request.replay or variant.model is not None):
            raise InputError("Only a Cogloom graph can be recorded, replayed or given another model.")
    if request.record and suite.recording.is_dir():
        raise InputError(f"{suite.recording} is a folder. Name a file under `recording`.")


def _variants_for(suite: Suite, model: Any) -> list[Variant]:
    """Returns the variants to run. There is at least one, which has no name if it is the only one."""
    models = list(model) if isinstance(model, list | tuple) else [model]
    if len(models) > 1:
        return _variant_for_each_model(suite, models)
    usual = models[0] if models else None
    if not suite.variants:
        return [Variant("", usual, suite.subject, suite.bare)]
    if usual is not None and all(variant.model is not None for variant in suite.variants):
        raise InputError("Each variant of the suite names its own model, so --model would do nothing. Leave it out.")
    return [replace(variant, model=usual) if variant.model is None else variant for variant in suite.variants]


def _variant_for_each_model(suite: Suite, models: Sequence[Any]) -> list[Variant]:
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
    """Returns an arm for each variant, and one for each node that is left out of the first variant."""
    first, *others = variants
    of_recording = replayed.fingerprint if replayed else None

    def make_arm(variant: Variant, subject: Any, without: str | None = None) -> Arm:
        stamp = fingerprint([getattr(subject, "code", subject), roles_of(variant).override, of_recording])
        return Arm(subject, variant.model, stamp, variant.name or None, is_first=variant is first, without=without)

    arms = [make_arm(first, first.subject)]
    arms += [make_arm(first, suite.ablated(node), without=node) for node in dict.fromkeys(left_out)]
    arms += [make_arm(variant, variant.subject) for variant in others]
    return arms


def _settings_of(
    request: Request, suite: Suite, variants: Sequence[Variant], arms: Sequence[Arm], baseline: Baseline | None
) -> Settings:
    arm_stamps = [(arm.fingerprint, arm.variant, arm.without) for arm in arms]
    scenario_stamps = [(scenario.id, scenario.fingerprint) for scenario in suite.scenarios]
    return Settings(
        models=[override_name(model) for model in as_list(request.model) or [None]],
        variants=[variant.name for variant in variants if variant.name],
        without=list(dict.fromkeys(request.without)),
        changes={key: value for key, value in suite.changes.items() if isinstance(value, str | int | float)},
        live_tools=list(dict.fromkeys(request.live_tools)),
        record=request.record,
        replay=request.replay,
        baseline=baseline.name if baseline else None,
        stamp=digest(arm_stamps, scenario_stamps, suite.spec.repeats),
    )
