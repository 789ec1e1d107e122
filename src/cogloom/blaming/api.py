"""`blame` and `ablame`."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, TypedDict, Unpack

from cogloom.blaming.forks import Forks, calls_of
from cogloom.blaming.inquiry import Inquiry, has_failed
from cogloom.core.items import DEFAULT_USER
from cogloom.core.run import Run
from cogloom.engine.models import prepare_models
from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.playing.actions import fixture_tools_in
from cogloom.evals.playing.allowance import Allowance
from cogloom.evals.playing.models import models_for
from cogloom.evals.reports.summaries import Evaluation
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.origins import origin_of
from cogloom.evals.suites.scenarios import Scenario
from cogloom.evals.suites.suite import Suite
from cogloom.models.factory import override
from cogloom.spec.program import Program
from cogloom.stores.connect import open_database
from cogloom.stores.evals import StoredEval
from cogloom.stores.record import Record
from cogloom.util.concurrency import blocking, in_parallel
from cogloom.util.errors import InputError, require_positive, suggest
from cogloom.util.frozen import Frozen, as_list

_RUNS_EACH = 30  # The usual budget, in runs for each case.


class Blame(Frozen):
    version: int = 1
    eval_id: str
    cases: list[dict[str, Any]]
    nodes: dict[str, int]
    usage: dict[str, int]
    warnings: list[str]

    def __str__(self) -> str:
        from cogloom.blaming.report import as_text

        return as_text(self)

    __repr__ = __str__


class Arguments(TypedDict, total=False):
    case: str | Sequence[str]
    tries: int
    budget: int | None
    with_model: Any
    live_tools: Sequence[str]
    concurrency: int | None
    progress: Callable[[dict[str, Any], int, int], None] | None


def blame(evaluation: str | Evaluation, **arguments: Unpack[Arguments]) -> Blame:
    """For each failing case of an eval, finds the last visit at which an intervention still rescues it."""
    return blocking(ablame(evaluation, **arguments))


async def ablame(evaluation: str | Evaluation, **arguments: Unpack[Arguments]) -> Blame:
    return await run_blame(evaluation if isinstance(evaluation, str) else evaluation.eval_id, **arguments)


async def run_blame(
    name: str,
    *,
    case: str | Sequence[str] = (),
    tries: int = 10,
    budget: int | None = None,
    with_model: Any = None,
    live_tools: Sequence[str] = (),
    concurrency: int | None = None,
    progress: Callable[[dict[str, Any], int, int], None] | None = None,
    announce: Callable[[Any], None] | None = None,
    tell: Callable[[str], None] | None = None,
) -> Blame:
    require_positive(tries=tries, budget=budget, concurrency=concurrency)
    record, warnings = Record(open_database()), list[str]()
    stored = StoredEval.find(record.database, name)
    suite, variant = origin_of(stored, warnings)
    if not isinstance(program := suite.subject, Program):
        raise InputError("A LangGraph graph cannot be forked. Make it a node of a Cogloom graph, and evaluate that.")
    everything = [each for each in map(Case.model_validate, stored.cases().values()) if each.is_main]
    failing = _failing(everything, as_list(case), suite, record, warnings)
    usual = fmean(each.usage.get("model_calls") or 0 for each in everything) if everything else 0
    each_run = [max(each.usage.get("model_calls") or 0, usual) + len(suite.evaluators) for each, _, _ in failing]
    allowance = Allowance(budget or round(_RUNS_EACH * sum(each_run)))
    options = Options(
        model=variant.model,
        live_tools=suite.live_tools(live_tools),
        hooks=(allowance,),
        host=Host(announce=announce),
        case=EvalCase(stored.eval_id, read_only=suite.spec.read_only),
    )
    if tell and failing:
        tell(
            f"Failing cases: {len(failing):,}. At most {allowance.most:,} model calls will be made; --budget sets that."
        )
    if not failing:
        return Blame(eval_id=stored.eval_id, cases=[], nodes={}, usage=allowance.usage, warnings=warnings)
    cast = await models_for(suite, [variant], options, [])
    if not all(cast.scorer.is_current(each, scenario) for each, scenario, _ in failing):
        raise InputError(
            "The suite's evaluators or ground truths have changed since the eval, so a try would not be scored as its "
            f"case was. First run `cogloom eval SUITE --resume {stored.eval_id}`, and blame the eval that it gives."
        )
    for model in (variant.model, *[with_model] * (with_model is not None)):
        await prepare_models(program, Options(model=model, host=options.host))
    seen = [record.run(id) for each in everything[:200] for id in each.run_ids if suite.fixture and record.has(id)]
    fixture_tools = fixture_tools_in(calls_of([*seen, *(run for _, _, runs in failing for run in runs)]))
    answered: set[str] = set()
    notes, done = stored.blame, Counter[str]()
    earlier, label = notes.cases(), fingerprint(override(with_model)) if with_model is not None else ""

    async def one(task: tuple[Case, Scenario, list[Run]]) -> dict[str, Any]:
        failed, scenario, runs = task
        key, stamp = (
            f"{failed.id} #{failed.repeat}",
            fingerprint(
                [failed.run_ids, failed.results, suite.fixture and suite.fixture.fingerprint, *options.live_tools]
            ),
        )
        kept = saved if (saved := earlier.get(key, {})).get("stamp") == stamp else dict[str, Any](stamp=stamp, tries={})

        async def keep() -> None:
            await notes.save(key, scenario.user or DEFAULT_USER, kept)

        forks = Forks(suite, program, cast, options, fixture_tools, scenario, failed, runs)
        found = await Inquiry(forks, tries, kept["tries"], keep).outcome(with_model, label)
        answered.update(forks.answered)
        kept["found"] = found = {"id": failed.id, "repeat": failed.repeat, "run_ids": failed.run_ids, **found}
        await keep()
        done["cases"] += 1
        if progress:
            progress(found, done["cases"], len(failing))
        return found

    if not (lease := notes.lease()).try_to_take(0.2):
        raise InputError(f"Another process is looking into the eval {stored.eval_id}.", "busy")
    try:
        cases = await in_parallel(one, failing, concurrency or cast.concurrency)
    finally:
        lease.release()
    if unfinished := sum(not each["finished"] for each in cases):
        warnings.append(
            f"The budget ran out before {unfinished} of {len(cases)} cases. Give the same command to go on."
        )
    if suite.fixture and answered:
        warnings.append(
            f"The record answered for {', '.join(sorted(answered))}, which did not read `ctx.fixture`. If such a tool "
            "changes only what the fixture resets, name it under `live_tools`."
        )
    nodes = Counter(each["cause"]["node"] for each in cases if each["cause"])
    return Blame(
        eval_id=stored.eval_id, cases=cases, nodes=dict(nodes.most_common()), usage=allowance.usage, warnings=warnings
    )


def _failing(
    cases: Sequence[Case], chosen: Sequence[str], suite: Suite, record: Record, warnings: list[str]
) -> list[tuple[Case, Scenario, list[Run]]]:
    scenarios = {scenario.id: scenario for scenario in suite.scenarios}
    failing = [case for case in cases if has_failed(case) and (not chosen or case.id in chosen)]
    for id in (id for id in chosen if id not in {case.id for case in failing}):
        if id in {case.id for case in cases}:
            raise InputError(f'The case "{id}" did not fail.')
        raise InputError(f'The eval has no case "{id}". {suggest(id, [case.id for case in cases])}')
    order, found = {id: at for at, id in enumerate(scenarios)}, []
    for case in sorted(failing, key=lambda case: (order.get(case.id, 0), case.repeat)):
        scenario = scenarios.get(case.id)
        if scenario and scenario.fingerprint == case.digest and case.run_ids and all(map(record.has, case.run_ids)):
            found.append((case, scenario, list(map(record.run, case.run_ids))))
    why = "they have no run, or are not among the suite's scenarios, as with `eval --runs`"
    if failing and not found:
        raise InputError(f"No failing case can be examined, since {why}. Add them to the suite, and run it.")
    if lost := len(failing) - len(found):
        warnings.append(f"{lost} failing cases were left out, since {why}.")
    return found
