"""`evaluate` and `aevaluate`."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

from pydantic import ValidationError

from cogloom.core.recording import Kind
from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.cases import Case
from cogloom.evals.recordings import RecordingFile
from cogloom.evals.remote import CONCURRENCY, Remote, why_local
from cogloom.evals.runner import Progress, Runner, Watch, usual_concurrency
from cogloom.evals.scorer import Scorer
from cogloom.evals.suites import Suite, read_suite, suite_in
from cogloom.evals.summaries import VERSION, Evaluation, summarised
from cogloom.models.factory import override
from cogloom.models.spec import ModelSpec
from cogloom.spec.model_roles import Roles, embedded
from cogloom.spec.source import Source
from cogloom.stores.connect import open_database
from cogloom.stores.evals import StoredEval
from cogloom.stores.temporal import temporal_address
from cogloom.util.concurrency import blocking
from cogloom.util.errors import InputError, Problem, SetupError
from cogloom.util.tabular import read_saved

PARTLY_REUSED = "cases were reused. The rest had not ended well, or have changed."
_REPLAYS: dict[str, tuple[Kind, ...]] = {"all": ("model", "tool"), "tools": ("tool",)}


class HowToRun(TypedDict, total=False):
    model: Any
    concurrency: int | None
    resume: str | None
    baseline: str | os.PathLike[str] | Evaluation | None
    without: str | Sequence[str]
    record: bool
    replay: Literal["all", "tools"] | None
    progress: Progress | None


class Arguments(HowToRun, total=False):
    probes: Sequence[Mapping[str, Any]]
    gate: Mapping[str, Mapping[str, float]]
    judge: Any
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
    if scenarios is None and isinstance(graph, str | os.PathLike):
        return await run_suite(read_suite(Path(graph), keys), **how)
    return await run_suite(suite_in(Source({"graph": graph, "scenarios": scenarios, **keys})), **how)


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
    announce: Callable[[ModelSpec], None] | None = None,
    on_start: Callable[[str], None] | None = None,
    watch: Watch | None = None,
    tell: Callable[[str], None] | None = None,
) -> Evaluation:
    _check(suite, model, concurrency, record, replay)
    ablations = {what: suite.ablated(what) for what in ([without] if isinstance(without, str) else without)}
    replayed = RecordingFile(suite.recording, _REPLAYS[replay]) if replay else None
    before, database = _baseline(baseline, suite), open_database()
    stored = StoredEval.find(database, resume, suite.name) if resume else StoredEval(database, secrets.token_hex(6))
    roles = Roles(override(model)).within(suite.bare) if suite.bare else Roles(override(model))
    own = roles.override or roles.models.get("default") or embedded()
    options = Options(
        model=model, host=Host(announce=None if replay == "all" else announce), case=EvalCase(stored.eval_id)
    )
    judge = suite.spec.judge or (embedded() if isinstance(own, Problem) else own)
    scorer, warnings = Scorer(suite, judge, options), []
    if scorer.needs_judge and not suite.spec.judge:
        if isinstance(own, Problem) and replay != "all":
            raise SetupError(str(own))
        warnings.append("No judge is named, so the graph's own model judges it, and may favour itself. Set `judge`.")
    if resume and suite.bare is None:
        warnings.append("Cases that were cut short began again, since only a Cogloom graph's can go on from a record.")
    if resume and getattr(suite.subject, "is_opaque", False):
        warnings.append("A change to this graph's model or prompt may not have been noticed. Name it as file.py:name.")
    await scorer.prepare(replayed.recording_for("") if replayed else None)
    if on_start:
        on_start(stored.eval_id)
    models = [*(roles.in_use(suite.bare) if suite.bare else ()), *([judge] if scorer.needs_judge else [])]
    remote = None
    if temporal_address() and (reason := why_local(suite, model, bool(record or replay))):
        warnings.append(f"It ran here and not on workers, since {reason}.")
    elif temporal_address():
        await (remote := Remote(suite, database, tell or warnings.append)).prepare()
    usual = CONCURRENCY if remote else usual_concurrency(models * (replay != "all"))
    runner = Runner(suite, stored, options, scorer, replayed, record, progress, watch, remote)
    cases = await runner.run(ablations, concurrency or usual, roles.override)
    if resume and runner.reused < len(cases):
        warnings.append(f"{runner.reused} of {len(cases)} {PARTLY_REUSED}")
    made = summarised(suite, stored.eval_id, cases, before, warnings)
    stored.end(made.model_dump(mode="json", exclude={"scenarios"}) | {"sketch": suite.subject.sketch.model_dump()})
    return made


def _check(suite: Suite, model: Any, concurrency: Any, record: bool, replay: str | None) -> None:
    if concurrency is not None and not (isinstance(concurrency, int) and 1 <= concurrency <= 1000):
        raise InputError(f"The concurrency must be from 1 to 1,000, not {concurrency!r}.")
    if replay not in (None, *_REPLAYS) or (record and replay):
        raise InputError('Either record, or replay "all" or "tools".')
    if suite.bare is None and (record or replay or model is not None):
        raise InputError("Only a Cogloom graph can be recorded, replayed or given another model.")
    if record and suite.recording.is_dir():
        raise InputError(f"{suite.recording} is a folder. Name a file under `recording`.")


def _baseline(given: Any, suite: Suite) -> list[Case] | None:
    if given is None or isinstance(given, Evaluation):
        return given.scenarios if given else None
    path = Path(given)
    if not path.suffix and not path.exists():
        saved = StoredEval.find(open_database(), str(given), suite.name if given == "last" else None).cases().values()
        return [Case.model_validate(case) for case in saved if case["without"] is None]
    data = read_saved(path, VERSION)
    try:
        return [Case.model_validate(case) for case in data["scenarios"]]
    except (LookupError, TypeError, ValidationError):
        raise InputError(f"{path} is not an eval's report. Make one with `cogloom eval SUITE -o FILE.json`.") from None
