"""`tune` and `atune`."""

import difflib
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypedDict, Unpack

from cogloom.engine.models import prepare_models
from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.playing.allowance import Allowance, OutOfBudget
from cogloom.evals.playing.models import models_for
from cogloom.evals.reports import statistics
from cogloom.evals.reports.comparisons import by_scenario, cost_changes, score_changes
from cogloom.evals.runner import Runner
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.suite import Suite, read_suite
from cogloom.evals.suites.variants import Variant
from cogloom.spec.loader import load_program
from cogloom.spec.program import BoundNode, Program
from cogloom.stores.connect import open_database
from cogloom.stores.evals import TUNING, StoredEval
from cogloom.stores.record import Record
from cogloom.tuning.graph_file import rewritten
from cogloom.tuning.instructions import SETTINGS
from cogloom.tuning.rehearsals import Rehearsals
from cogloom.tuning.search import Search
from cogloom.tuning.split import Split, split
from cogloom.tuning.trials import Changes, Trials
from cogloom.util.concurrency import blocking
from cogloom.util.errors import CogloomError, GraphError, InputError, require_positive, suggest
from cogloom.util.files import read_text, write_file
from cogloom.util.frozen import Frozen, as_list
from cogloom.util.values import digest

_SUITES, _FEWEST_CALLS = 6, 300  # The usual budget, in runs of the whole suite.
_MARGIN, _FOR_ABLATIONS = 1.25, 0.2
File = str | os.PathLike[str]


class Tuning(Frozen):
    version: int = 1
    eval_id: str
    graph: str
    before: float
    after: float
    change: float
    interval: tuple[float, float]
    verdict: str
    held_out: list[str]
    scores: dict[str, dict[str, Any]]
    tokens: dict[str, Any]
    changes: list[dict[str, Any]]
    removable: list[dict[str, Any]]
    diff: str
    usage: dict[str, int]
    warnings: list[str]

    def __str__(self) -> str:
        from cogloom.tuning.report import as_text

        return as_text(self)

    __repr__ = __str__


class Arguments(TypedDict, total=False):
    node: str | Sequence[str]
    budget: int | None
    teacher: Any
    live_tools: Sequence[str]
    model: Any
    concurrency: int | None


def tune(suite: File, output: File, **arguments: Unpack[Arguments]) -> Tuning:
    """Searches for a better version of a suite's graph, writes it, and tests it on scenarios that it never saw."""
    return blocking(atune(suite, output, **arguments))


async def atune(suite: File, output: File, **arguments: Unpack[Arguments]) -> Tuning:
    return await run_tune(Path(suite), Path(output), **arguments)


async def run_tune(
    file: Path,
    output: Path,
    *,
    node: str | Sequence[str] = (),
    budget: int | None = None,
    teacher: Any = None,
    live_tools: Sequence[str] = (),
    model: Any = None,
    concurrency: int | None = None,
    announce: Callable[[Any], None] | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Tuning:
    require_positive(budget=budget, concurrency=concurrency)
    if find_spec("gepa") is None:
        raise InputError('Tuning needs Cogloom\'s `tune` extra. Install it, as in pip install ".[tune]" in the clone.')
    suite = read_suite(file, {})
    stored = StoredEval(open_database(), TUNING + digest(str(file.resolve()))[:12])
    written = (stored.summary() or {}).get("settings", {}).get("outputs", [])
    _protect(output, written, "Give -o a new name.")
    graph, original = _graph_of(suite, output)
    nodes, parts, warnings = _tunable(graph, as_list(node)), split(suite.scenarios), list(suite.notes)
    model = model or (suite.variants[0].model if suite.variants else None)
    allowance = Allowance(budget or float("inf"))
    live_tools = suite.live_tools(live_tools)
    case = EvalCase(stored.eval_id, read_only=suite.spec.read_only)
    options = Options(model=model, live_tools=live_tools, hooks=(allowance,), host=Host(announce=announce), case=case)
    if personal := sum(scenario.is_personal for scenario in suite.scenarios):
        warnings.append(
            f"{personal} of {len(suite.scenarios)} scenarios have a `user` or come from a run. They were scored, but "
            "no example or instruction was drawn from them. To learn from one, rewrite it without those words and keys."
        )
    cast = await models_for(suite, [Variant("", model, suite.subject, graph)], options, warnings)
    for each in (model, *[teacher] * (teacher is not None)):
        await prepare_models(graph, replace(options, model=each))
    runner = Runner(replace(suite, name=f"tune {suite.name}"), stored, options, cast.scorer, cast.user_model)
    runner.rehearse = rehearsals = Rehearsals(suite, Record(stored.database), live_tools)
    async with runner.opened(), runner.batching():
        trials = Trials(runner, graph, concurrency or cast.concurrency, allowance, rehearsals, stored.cases())
        budget, reserve = await _planned(trials, parts, budget, tell)
        ablations = _ablations(trials)
        trials.limit = allowance.most = budget - reserve
        trials.limit -= min(len(ablations) * trials.cost_of(parts.held_out), _FOR_ABLATIONS * trials.limit)
        changes = await Search(trials, parts, nodes, cast, teacher, tell).run()
        warnings += trials.failures[:1]
        trials.limit, allowance.most, allowance.is_spent = float("inf"), budget, False
        tell(f"Testing on the {len(parts.held_out)} held-out scenarios.")
        try:
            before, after = await trials.run({}, parts.held_out), await trials.run(changes, parts.held_out)
        except OutOfBudget:
            raise CogloomError(
                "The budget ran out in the final test. Give the same command to go on with it."
            ) from None
        before, after = _scored_on_both_sides(before, after, warnings)
        trials.limit = budget
        removable = await _removable(trials, changes, ablations, parts, after, warnings)
    text = rewritten(original, changes, as_json=output.suffix.lower() == ".json")
    advice = "The search is saved: give the same command with another -o."
    _protect(output, written, advice)  # A search can take hours.
    write_file(output, text, advice)
    diff = difflib.unified_diff(
        original.splitlines(), text.splitlines(), str(graph.source.file), str(output), lineterm=""
    )
    pair = statistics.paired(*(by_scenario(cases, trials.score) for cases in (after, before)))
    made = Tuning(
        eval_id=stored.eval_id,
        graph=str(output),
        before=round(trials.mean(before), 4),
        after=round(trials.mean(after), 4),
        change=pair["change"],
        interval=pair["interval"],
        verdict="noise" if pair["is_noise"] else "better" if pair["change"] > 0 else "worse",
        held_out=[scenario.id for scenario in parts.held_out],
        scores=score_changes(after, before, suite.directions),
        tokens=cost_changes(after, before)["tokens"],
        changes=[{"path": path, "value": value} for path, value in changes.items()],
        removable=removable,
        diff="\n".join(diff),
        usage=allowance.usage,
        warnings=warnings,
    )
    stored.diff.replace_cases([("diff", trials.owner, {"diff": made.diff})])
    figures = made.model_dump(mode="json", exclude={"diff", "changes"})
    stored.end({"tuning": figures, "settings": {"outputs": sorted({*written, _mark_of(output)})}})
    return made


def _protect(output: Path, written: Sequence[str], advice: str) -> None:
    if output.exists() and (not output.is_file() or _mark_of(output) not in written):
        raise InputError(f"{output} exists already, and is not as tuning this suite wrote it. {advice}")


def _mark_of(output: Path) -> str:
    return digest(str(output.resolve()), output.read_bytes().hex())


def _scored_on_both_sides(before: list[Case], after: list[Case], warnings: list[str]) -> tuple[list[Case], list[Case]]:
    """An evaluator's failure is not the graph's, so its scenario is left out. A case that failed to run counts as 0."""
    cases = [*before, *after]
    lacking = {case.id: result.error for case in cases for result in case.results if result.error and not case.error}
    if all(case.id in lacking for case in cases):
        raise CogloomError(f"No held-out scenario could be scored on both graphs: {lacking[cases[0].id]}")
    if lacking:
        warnings.append(f"{len(lacking)} held-out scenarios were left out, since an evaluator failed on them.")
    if failed := sum(bool(case.error) for case in cases):
        warnings.append(f"{failed} held-out cases failed to run, and count as 0.")
    return [case for case in before if case.id not in lacking], [case for case in after if case.id not in lacking]


def _graph_of(suite: Suite, output: Path) -> tuple[Program, str]:
    """With its file's text. It is found out now if the result could not be written, or would not load."""
    if suite.bare is None or suite.bare.source.file is None:
        raise InputError(
            "Only a graph's file can be tuned, since the result is one. Name it under the suite's `graph`."
        )
    source, first = suite.bare.source, next(iter(suite.spec.variants.values()), None)
    if "nodes" not in source.data or (first and first.changes):
        raise InputError(
            "The graph is not as its file has it. Tune a graph's own file, with no `set` in the first variant."
        )
    inputs = [suite.source.file, *(each.source.file for each in suite.bare.walk())]
    if output.exists() and any(each and each.exists() and output.samefile(each) for each in inputs):
        raise InputError(f"{output} is a file that the suite uses. Give -o a new name.")
    try:
        load_program(replace(source, file=output.absolute(), problems=[]))
    except GraphError:
        raise InputError(f"The graph's paths would lead astray from {output}. Write it beside {source.file}.") from None
    return suite.bare, read_text(suite.bare.source.file)


def _tunable(graph: Program, chosen: Sequence[str]) -> dict[str, BoundNode]:
    nodes = {
        name: node for name, node in graph.nodes.items() if isinstance(node.spec.use, str) and node.spec.use in SETTINGS
    }
    for name in (name for name in chosen if name not in nodes):
        raise InputError(f'There is no node "{name}" that can be tuned. {suggest(name, nodes)}')
    if not nodes:
        raise InputError(
            f"The graph has no node that can be tuned. Those are {', '.join(SETTINGS)}, outside subgraphs."
        )
    return {name: node for name, node in nodes.items() if name in chosen or not chosen}


async def _planned(trials: Trials, parts: Split, budget: int | None, tell: Callable[[str], None]) -> tuple[int, int]:
    """The budget, and how much of it is kept for the final test. A few cases show what one costs."""
    try:
        await trials.run({}, parts.validation[:3])
    except OutOfBudget:
        raise InputError(f"A budget of {budget:,} model calls does not run three cases. Raise it.") from None
    searched = trials.cost_of([*parts.training, *parts.validation])
    budget = budget or max(_FEWEST_CALLS, round(_SUITES * (searched + trials.cost_of(parts.held_out))))
    reserve = round(2 * _MARGIN * trials.cost_of(parts.held_out))
    if budget < (least := round(reserve + searched + trials.cost_of(parts.validation))):
        raise InputError(f"A budget of {budget:,} model calls leaves none for a search. Give at least {least:,}.")
    tell(f"At most {budget:,} model calls will be made, of which {reserve:,} are kept for the final test.")
    return budget, reserve


def _ablations(trials: Trials) -> list[str]:
    """The nodes that may call a model, and that the graph can run without."""
    found = []
    for name in (name for name, node in trials.graph.nodes.items() if node.model_calls != 0):
        try:
            trials.program({}, name)
            found.append(name)
        except InputError:
            continue
    return found


async def _removable(
    trials: Trials, changes: Changes, nodes: Sequence[str], parts: Split, full: Sequence[Case], warnings: list[str]
) -> list[dict[str, Any]]:
    found = []
    for at, name in enumerate(nodes):
        try:
            cut = await trials.run(changes, parts.held_out, without=name)
        except OutOfBudget:
            warnings.append(f"The budget did not reach to leaving out {', '.join(nodes[at:])}.")
            break
        pair = statistics.paired(by_scenario(cut, trials.score), by_scenario(full, trials.score))
        tokens = cost_changes(cut, full)["tokens"]["change"]
        if pair["change"] >= 0 and trials.mean(cut) > 0 and (tokens or 0) < 0:
            found.append({"node": name, "change": pair["change"], "interval": pair["interval"], "tokens": tokens})
    return found
