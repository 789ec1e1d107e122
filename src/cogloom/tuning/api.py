"""`tune` and `atune`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from math import inf
from pathlib import Path
from typing import Any, TypedDict, Unpack

from cogloom.engine.models import prepare_models
from cogloom.engine.one_node import OneNodeGraph
from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.playing.case_player import CasePlayer
from cogloom.evals.playing.langgraph_subject import LangGraphSubject
from cogloom.evals.playing.models import EvalModels, prepare_eval_models
from cogloom.evals.playing.recordings import Recorder
from cogloom.evals.playing.search_budget import OutOfBudget, SearchBudget
from cogloom.evals.reports.comparisons import cost_changes, score_changes
from cogloom.evals.runner import Runner
from cogloom.evals.saved_cases import SavedCases
from cogloom.evals.suites.suite import Suite, read_suite
from cogloom.evals.suites.variants import Variant
from cogloom.spec.program import BoundNode, Program
from cogloom.stores.connect import open_database
from cogloom.stores.evals import TUNING, StoredEval
from cogloom.stores.record import Record
from cogloom.tuning.apps.candidates import AppCandidates
from cogloom.tuning.apps.output import AppOutput
from cogloom.tuning.apps.search import AppSearch
from cogloom.tuning.apps.sources import Sources
from cogloom.tuning.candidates import Candidates, Changes, GraphCandidates
from cogloom.tuning.final_test import FinalTest, find_ablations, paired_change, run_final_test
from cogloom.tuning.output import GraphOutput, Output
from cogloom.tuning.rehearsals import Rehearsals
from cogloom.tuning.report import Tuning
from cogloom.tuning.search import Search
from cogloom.tuning.split import Split, split
from cogloom.tuning.texts import SETTINGS
from cogloom.util.concurrency import run_blocking
from cogloom.util.errors import InputError, require_positive, suggest
from cogloom.util.frozen import as_list
from cogloom.util.values import digest

_SUITES = 6  # The usual budget, in runs of the whole suite.
_FEWEST_CALLS = 300  # In the usual budget.
_MARGIN = 1.25  # On the estimate of the final test.
_FOR_ABLATIONS = 0.2  # The largest share of the search's budget that is left for them.
File = str | os.PathLike[str]


class Arguments(TypedDict, total=False):
    node: str | Sequence[str]
    budget: int | None
    teacher: Any
    live_tools: Sequence[str]
    model: Any
    concurrency: int | None


def tune(suite: File, output: File, **arguments: Unpack[Arguments]) -> Tuning:
    """Searches for a better version of a suite's graph, writes it, and tests it on scenarios that it never saw.

    For a LangGraph app it writes the texts to change, and leaves the app's own files as they are.
    Raises InputError if the suite is too small, the budget leaves no room for a search, or `output` is another's file.
    """
    return run_blocking(atune(suite, output, **arguments))


async def atune(suite: File, output: File, **arguments: Unpack[Arguments]) -> Tuning:
    """The async form of `tune`."""
    return await run_tune(Path(suite), Path(output), **arguments)


async def run_tune(
    file: Path,
    output_path: Path,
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
    output: AppOutput | GraphOutput
    if isinstance(suite.subject, LangGraphSubject):
        output = AppOutput(output_path, stored)
    else:
        output = GraphOutput(output_path, suite, stored)
        nodes = _tunable_nodes(output.graph, as_list(node))
    parts = split(suite.scenarios)
    warnings = _warnings_about(suite)

    if not model:
        model = suite.variants[0].model if suite.variants else None
    calls = SearchBudget(budget or inf)
    options = Options(
        model=model,
        live_tools=suite.live_tools(live_tools),
        hooks=(calls,),
        host=Host(announce=announce),
        case=EvalCase(stored.eval_id, read_only=suite.spec.read_only),
    )
    models = await prepare_eval_models(suite, [Variant("", model, suite.subject, suite.bare)], options, warnings)
    if suite.bare:
        await prepare_models(suite.bare, options)
    if teacher is not None:
        await prepare_models(OneNodeGraph("teacher").program, replace(options, model=teacher))

    rehearsals = Rehearsals(suite, Record(stored.database), options.live_tools)
    runner = _make_runner(suite, stored, options, models, rehearsals)
    concurrency = concurrency or models.concurrency
    search: AppSearch | Search
    if isinstance(output, AppOutput):
        app_candidates = AppCandidates(runner, concurrency, calls, rehearsals, output.texts, Sources(suite))
        search = AppSearch(app_candidates, parts, as_list(node), teacher or models.graph_model, tell, warnings)
        ablations = []
    else:
        graph_candidates = GraphCandidates(runner, concurrency, calls, rehearsals, output.graph)
        search = Search(graph_candidates, parts, nodes, models, teacher, tell, warnings)
        ablations = find_ablations(graph_candidates)

    candidates = search.candidates
    with runner.saved.opened():
        async with runner.batching():
            reserve = await _plan_budget(candidates, parts, tell)
            with calls.holding_back(reserve):
                for_ablations = min(len(ablations) * candidates.cost_of(parts.held_out), _FOR_ABLATIONS * calls.limit)
                changes = await search.run(SearchBudget(calls.limit - for_ablations, parent=calls))
            tell(f"Testing on the {len(parts.held_out)} held-out scenarios.")
            test = await run_final_test(candidates, changes, parts.held_out, ablations, warnings)
    return _end_tuning(candidates, parts, changes, test, output, warnings)


def _tunable_nodes(graph: Program, chosen: Sequence[str]) -> dict[str, BoundNode]:
    """Returns the nodes that can be tuned, or those of them that are chosen."""
    nodes = {
        name: node for name, node in graph.nodes.items() if isinstance(node.spec.use, str) and node.spec.use in SETTINGS
    }
    for name in chosen:
        if name not in nodes:
            raise InputError(f'There is no node "{name}" that can be tuned. {suggest(name, nodes)}')
    if not nodes:
        raise InputError(
            f"The graph has no node that can be tuned. Those are {', '.join(SETTINGS)}, outside subgraphs."
        )
    return {name: node for name, node in nodes.items() if name in chosen or not chosen}


def _warnings_about(suite: Suite) -> list[str]:
    warnings = list(suite.notes)
    personal = sum(scenario.is_personal for scenario in suite.scenarios)
    if personal:
        warnings.append(
            f"{personal} of {len(suite.scenarios)} scenarios have a `user` or come from a run. They were scored, but "
            "no example or instruction was drawn from them. To learn from one, rewrite it without those words and keys."
        )
    return warnings


def _make_runner(
    suite: Suite, stored: StoredEval, options: Options, models: EvalModels, rehearsals: Rehearsals
) -> Runner:
    suite = replace(suite, name=f"tune {suite.name}")
    recorder = Recorder(suite)
    player = CasePlayer(suite, stored, models.user_model, recorder, rehearse=rehearsals.make_for)
    return Runner(suite, options, models.scorer, player, SavedCases(suite, stored, models, recorder))


async def _plan_budget(candidates: Candidates, parts: Split, tell: Callable[[str], None]) -> int:
    """Gives the budget its usual limit if it has none, and returns how many calls to keep for the final test.

    A few cases are run first, to show what one costs. Raises InputError if nothing would be left for a search.
    """
    budget = candidates.budget
    try:
        await candidates.run({}, parts.validation[:3])
    except OutOfBudget:
        raise InputError(f"A budget of {budget.limit:,} model calls does not run three cases. Raise it.") from None
    cost_of_searched = candidates.cost_of([*parts.training, *parts.validation])
    cost_of_held_out = candidates.cost_of(parts.held_out)
    if budget.limit == inf:
        budget.limit = max(_FEWEST_CALLS, round(_SUITES * (cost_of_searched + cost_of_held_out)))
    reserve = round(2 * _MARGIN * cost_of_held_out)
    least = round(reserve + cost_of_searched + candidates.cost_of(parts.validation))
    if budget.limit < least:
        raise InputError(f"A budget of {budget.limit:,} model calls leaves none for a search. Give at least {least:,}.")
    tell(f"At most {budget.limit:,} model calls will be made, of which {reserve:,} are kept for the final test.")
    return reserve


def _end_tuning(
    candidates: Candidates, parts: Split, changes: Changes, test: FinalTest, output: Output, warnings: list[str]
) -> Tuning:
    """Writes the new graph, and stores and returns the tuning's figures."""
    stored = candidates.runner.saved.stored
    diff = output.write(changes)
    pair = paired_change(candidates, test.after, test.before)
    tuning = Tuning(
        eval_id=stored.eval_id,
        graph=str(output.path),
        before=round(candidates.mean(test.before), 4),
        after=round(candidates.mean(test.after), 4),
        change=pair["change"],
        interval=pair["interval"],
        verdict=_verdict_on(pair),
        held_out=[scenario.id for scenario in parts.held_out],
        scores=score_changes(test.after, test.before, candidates.runner.suite.directions),
        tokens=cost_changes(test.after, test.before)["tokens"],
        changes=output.describe(changes),
        removable=test.removable,
        diff=diff,
        usage=candidates.budget.usage,
        warnings=warnings,
    )
    texts = tuning.changes if isinstance(output, AppOutput) else []
    stored.diff.replace_cases([("diff", candidates.owner, {"diff": tuning.diff, "texts": texts})])
    figures = tuning.model_dump(mode="json", exclude={"diff", "changes"})
    stored.end({"tuning": figures, "settings": {"outputs": output.marks()}})
    return tuning


def _verdict_on(pair: dict[str, Any]) -> str:
    if pair["is_noise"]:
        return "noise"
    return "better" if pair["change"] > 0 else "worse"
