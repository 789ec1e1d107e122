"""`blame` and `ablame`."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any, TypedDict, Unpack

from cogloom.blaming.forks import FailedCase, Forks
from cogloom.blaming.inquiry import Inquiry
from cogloom.blaming.real_runs import SUITE_ENDING, Standard, is_a_real_run, read_real_case, score_real_run
from cogloom.blaming.report import Blame
from cogloom.core.items import DEFAULT_USER
from cogloom.core.run import Run
from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.origins import origin_of
from cogloom.evals.playing.actions import calls_of, fixture_tools_in
from cogloom.evals.playing.models import prepare_eval_models
from cogloom.evals.playing.program_subject import ProgramSubject
from cogloom.evals.playing.search_budget import SearchBudget
from cogloom.evals.playing.subject import Subject
from cogloom.evals.reports.summaries import Evaluation
from cogloom.evals.scoring.cases import Case, has_failed
from cogloom.evals.scoring.scorer import Scorer
from cogloom.evals.stored_runs import keep_only_scoring
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.suite import Suite
from cogloom.evals.suites.variants import Variant
from cogloom.models.factory import override
from cogloom.stores.connect import open_database
from cogloom.stores.evals import TUNING, StoredEval
from cogloom.stores.record import Record, RunFilter
from cogloom.util.concurrency import in_parallel, run_blocking
from cogloom.util.errors import InputError, require_positive, suggest
from cogloom.util.frozen import as_list

_RUNS_EACH = 30  # The usual budget, in runs for each case.
_CASES_READ = 200  # In the search for tools that read the fixture.
_EVALS_READ = 200  # In the search for what "last" means.
Progress = Callable[[dict[str, Any], int, int], None]  # What was found, how many cases are done, and of how many.


class Arguments(TypedDict, total=False):
    case: str | Sequence[str]
    tries: int
    budget: int | None
    with_model: Any
    live_tools: Sequence[str]
    concurrency: int | None
    progress: Progress | None
    # These are for a run.
    suite: str | os.PathLike[str] | None
    expect: str | None
    judge: Any
    app: Any
    tool_context: Mapping[str, Any] | None


def blame(evaluation: str | Evaluation | Run, **arguments: Unpack[Arguments]) -> Blame:
    """For each failing case of an eval, finds the last visit at which an intervention still rescues it.

    Takes an eval's id, "last", or what `evaluate` returned. It also takes a run or its id, which is then judged by the
    evaluators of `suite`, by the text that `expect` gives, or else by its feedback. Raises InputError if it cannot.
    """
    return run_blocking(ablame(evaluation, **arguments))


async def ablame(evaluation: str | Evaluation | Run, **arguments: Unpack[Arguments]) -> Blame:
    """The async form of `blame`."""
    if isinstance(evaluation, Run):
        return await run_blame(evaluation.run_id, **arguments)
    name = evaluation if isinstance(evaluation, str) else evaluation.eval_id
    return await run_blame(name, **arguments)


async def run_blame(
    name: str,
    *,
    case: str | Sequence[str] = (),
    tries: int = 10,
    budget: int | None = None,
    with_model: Any = None,
    live_tools: Sequence[str] = (),
    concurrency: int | None = None,
    progress: Progress | None = None,
    announce: Callable[[Any], None] | None = None,
    tell: Callable[[str], None] | None = None,
    fake_results: Mapping[str, str] | None = None,
    **for_a_run: Any,
) -> Blame:
    require_positive(tries=tries, budget=budget, concurrency=concurrency)
    record = Record(open_database())
    warnings: list[str] = []
    stored, suite, variant = await _find_eval(record, name, Standard(**for_a_run), Host(announce=announce), warnings)
    cases = [saved for saved in map(Case.model_validate, stored.cases().values()) if saved.is_main]
    failing = _with_their_runs(_choose_failing(cases, as_list(case)), suite, variant, record, warnings)
    calls = SearchBudget(budget or _usual_budget(failing, cases, suite))
    options = Options(
        model=variant.model,
        live_tools=suite.live_tools(live_tools),
        hooks=(calls,),
        host=Host(announce=announce),
        case=EvalCase(stored.eval_id, read_only=suite.spec.read_only),
    )
    if not failing:
        return Blame(eval_id=stored.eval_id, cases=[], nodes={}, usage=calls.usage, warnings=warnings)
    if tell:
        tell(f"Failing cases: {len(failing):,}. At most {calls.limit:,} model calls will be made; --budget sets that.")

    models = await prepare_eval_models(suite, [variant], options, [])
    _require_same_scoring(failing, models.scorer, stored.eval_id)
    fixture_tools = _find_fixture_tools(failing, cases, suite, record)
    suites_subject = suite.subject if isinstance(suite.subject, Subject) else ProgramSubject(suite.subject)
    all_forks = []
    for failed in failing:
        subject = failed.subject or suites_subject
        model = variant.model if failed.model is None else failed.model
        await subject.prepare(Options(model=model, host=options.host))
        if with_model is not None:
            await subject.prepare(Options(model=with_model, app_model=with_model, host=options.host))
        case_options = replace(options, model=model)
        all_forks.append(Forks(suite, subject, models, case_options, fixture_tools, failed, fake_results or {}))
    tell_try = None
    if tell and len(all_forks) == 1:  # With several cases, `progress` tells of each.
        tell_try = tell
        if advice := all_forks[0].advise_on_reads():
            tell(advice)
    inquiries = _Inquiries(stored, calls, tries, with_model, tell_try)
    findings = await inquiries.run_all(all_forks, concurrency or models.concurrency, progress)

    warnings += _warnings_about(findings, all_forks, suite)
    nodes = Counter(finding["cause"]["node"] for finding in findings if finding["cause"])
    return Blame(
        eval_id=stored.eval_id,
        cases=findings,
        nodes=dict(nodes.most_common()),
        usage=calls.usage,
        warnings=list(dict.fromkeys(warnings)),
    )


async def _find_eval(
    record: Record, name: str, standard: Standard, host: Host, warnings: list[str]
) -> tuple[StoredEval, Suite, Variant]:
    """Returns the eval that a name means, with its suite and first variant. A run is first made an eval of one case."""
    if name.startswith(TUNING) and not record.has(name):
        raise InputError(f"{name} is a tuning. Run its suite with `cogloom eval`, and blame that.")
    if standard == Standard() and not _names_only_a_run(record, name):
        stored = StoredEval.find(record.database, name)
        suite, variant = origin_of(stored, warnings)
        if any(map(is_a_real_run, map(Case.model_validate, stored.cases().values()))):
            suite = replace(keep_only_scoring(suite, []), scenarios=suite.scenarios)
        return stored, suite, variant
    run_id = record.find(name)
    stored, suite = await score_real_run(record, run_id, standard, Options(host=host))
    model = read_real_case(record, Case(id=run_id), suite, []).model
    return stored, suite, Variant("", model, suite.subject, suite.bare)


def _names_only_a_run(record: Record, name: str) -> bool:
    """Tells whether a name means a run and no eval. The runs of an eval's cases may begin with that eval's id."""
    if record.has(name):  # A caller's own id for a run, such as "42", may also be the start of an eval's.
        return True
    if name == "last" and _is_last_failure_a_run(record):
        return True
    with suppress(InputError):
        StoredEval.find(record.database, name)
        return False
    with suppress(InputError):
        record.find(name)
        return True
    return False


def _is_last_failure_a_run(record: Record) -> bool:
    """Tells whether the last run is failing, and no eval has begun since but those that blame made of a run."""
    last_ids = [run.run_id for run in record.newest(1, RunFilter())]
    failing = record.newest(1, RunFilter(run_ids=last_ids, is_failing=True))
    if not failing:
        return False
    evals, _ = StoredEval.newest(record.database, _EVALS_READ)
    return all(row["name"].endswith(SUITE_ENDING) for row in evals if row["started"] > failing[0].started)


class _Inquiries:
    """Looks into an eval's failing cases, and saves each try, so that the same command goes on where this stops."""

    def __init__(
        self,
        stored: StoredEval,
        budget: SearchBudget,
        most_tries: int,
        stronger: Any,
        tell: Callable[[str], None] | None,
    ) -> None:
        self._tell = tell
        self._eval_id = stored.eval_id
        self._notes = stored.blame
        self._earlier = self._notes.cases()
        self._budget = budget
        self._most_tries = most_tries
        self._stronger = stronger
        self._label = "" if stronger is None else fingerprint(override(stronger))

    async def run_all(
        self, all_forks: Sequence[Forks], concurrency: int, progress: Progress | None
    ) -> list[dict[str, Any]]:
        """Returns what was found about each case. Raises InputError if another process is looking into the eval."""
        done = 0

        async def run_and_report(forks: Forks) -> dict[str, Any]:
            nonlocal done
            finding = await self._look_into(forks)
            done += 1
            if progress:
                progress(finding, done, len(all_forks))
            return finding

        lease = self._notes.lease()
        if not lease.try_to_take(0.2):
            raise InputError(f"Another process is looking into the eval {self._eval_id}.", "busy")
        try:
            return await in_parallel(run_and_report, all_forks, concurrency)
        finally:
            lease.release()

    async def _look_into(self, forks: Forks) -> dict[str, Any]:
        case = forks.failed.case
        key = f"{case.id} #{case.repeat}"
        fixture = forks.suite.fixture.fingerprint if forks.suite.fixture else None
        stamp = fingerprint([case.run_ids, case.results, fixture, *forks.options.live_tools])
        note = self._earlier.get(key, {})
        if note.get("stamp") != stamp:
            note = {"stamp": stamp, "tries": {}}
        save_note = partial(self._notes.save, key, forks.failed.scenario.user or DEFAULT_USER, note)

        inquiry = Inquiry(forks, self._budget, self._most_tries, note["tries"], save_note, self._tell)
        diagnosis = await inquiry.diagnose(self._stronger, self._label)
        finding = {"id": case.id, "repeat": case.repeat, "run_ids": case.run_ids, **diagnosis.as_json()}
        note["found"] = finding | {"visited": diagnosis.cause.visited_node if diagnosis.cause else None}
        await save_note()
        return finding


def _choose_failing(cases: Sequence[Case], chosen_ids: Sequence[str]) -> list[Case]:
    """Returns the failing cases, or those of them that are chosen. Raises InputError if a chosen one is not there."""
    failing = [case for case in cases if has_failed(case) and (not chosen_ids or case.id in chosen_ids)]
    all_ids = [case.id for case in cases]
    failing_ids = {case.id for case in failing}
    for id in chosen_ids:
        if id not in all_ids:
            raise InputError(f'The eval has no case "{id}". {suggest(id, all_ids)}')
        if id not in failing_ids:
            raise InputError(f'The case "{id}" did not fail.')
    return failing


def _with_their_runs(
    cases: Sequence[Case], suite: Suite, variant: Variant, record: Record, warnings: list[str]
) -> list[FailedCase]:
    """Returns, in the suite's order, the cases whose scenario and runs are still there."""
    scenarios = {scenario.id: suite.with_tool_context(scenario, variant.tool_context) for scenario in suite.scenarios}
    order = {id: at for at, id in enumerate(scenarios)}
    failing = []
    for case in sorted(cases, key=lambda case: (order.get(case.id, 0), case.repeat)):
        scenario = scenarios.get(case.id)
        if is_a_real_run(case) and record.has(case.id):
            failing.append(read_real_case(record, case, suite, warnings))
        elif scenario and scenario.fingerprint == case.digest and case.run_ids and all(map(record.has, case.run_ids)):
            failing.append(FailedCase(case, scenario, list(map(record.run, case.run_ids))))
    why = "they have no run, or are no longer among the suite's scenarios"
    if cases and not failing:
        raise InputError(f"No failing case can be examined, since {why}. Add them to the suite, and run it.")
    if len(failing) < len(cases):
        warnings.append(f"{len(cases) - len(failing)} failing cases were left out, since {why}.")
    return failing


def _usual_budget(failing: Sequence[FailedCase], cases: Sequence[Case], suite: Suite) -> int:
    """Returns the model calls of `_RUNS_EACH` runs of each failing case, which take at least as many as the mean."""
    mean = fmean(map(_model_calls_of, cases)) if cases else 0
    calls_of_runs = [max(_model_calls_of(failed.case), mean) + len(suite.evaluators) for failed in failing]
    return round(_RUNS_EACH * sum(calls_of_runs))


def _model_calls_of(case: Case) -> int:
    return case.usage.get("model_calls") or 0


def _require_same_scoring(failing: Sequence[FailedCase], scorer: Scorer, eval_id: str) -> None:
    if not all(scorer.is_current(failed.case, failed.scenario) for failed in failing):
        raise InputError(
            "The suite's evaluators or ground truths have changed since the eval, or Cogloom was upgraded, so a try "
            f"would not be scored as its case was. First run `cogloom eval SUITE --resume {eval_id}`, and blame the "
            "eval that it gives."
        )


def _find_fixture_tools(failing: Sequence[FailedCase], cases: Sequence[Case], suite: Suite, record: Record) -> set[str]:
    """Returns the tools that read the fixture in the failing cases, or in the first of the others."""
    runs: list[Run] = []
    if suite.fixture:
        for case in cases[:_CASES_READ]:
            runs += [record.run(run_id) for run_id in case.run_ids if record.has(run_id)]
    for failed in failing:
        runs += failed.runs
    return fixture_tools_in(calls_of(runs))


def _warnings_about(findings: Sequence[dict[str, Any]], all_forks: Sequence[Forks], suite: Suite) -> list[str]:
    warnings = []
    unfinished = sum(not finding["finished"] for finding in findings)
    if unfinished:
        warnings.append(
            f"The budget ran out before {unfinished} of {len(findings)} cases. Give the same command to go on."
        )
    answered = {tool for forks in all_forks for tool in forks.answered}
    if suite.fixture and answered:
        warnings.append(
            f"The record answered for {', '.join(sorted(answered))}, which did not read `ctx.fixture`. If such a tool "
            "changes only what the fixture resets, name it under `live_tools`."
        )
    return warnings
