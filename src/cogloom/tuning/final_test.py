"""Tests the best graph against the original on the held-out scenarios, and looks for nodes that it can do without."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.evals.playing.search_budget import OutOfBudget
from cogloom.evals.reports import statistics
from cogloom.evals.reports.comparisons import by_scenario, cost_changes
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.scenarios import Scenario
from cogloom.tuning.candidates import Candidates, Changes, GraphCandidates
from cogloom.util.errors import CogloomError, InputError


@dataclass(frozen=True)
class FinalTest:
    before: list[Case]  # Of the original graph.
    after: list[Case]
    removable: list[dict[str, Any]]  # The nodes without which the new graph scores no worse, on fewer tokens.


async def run_final_test(
    candidates: Candidates,
    changes: Changes,
    held_out: Sequence[Scenario],
    ablations: Sequence[str],
    warnings: list[str],
) -> FinalTest:
    """Runs both graphs, and then the new one without each of the `ablations`, as far as the budget reaches."""
    try:
        before = await candidates.run({}, held_out)
        after = await candidates.run(changes, held_out)
    except OutOfBudget:
        raise CogloomError("The budget ran out in the final test. Give the same command to go on with it.") from None
    left_out = _unscored_scenarios([*before, *after], warnings)
    before = [case for case in before if case.id not in left_out]
    after = [case for case in after if case.id not in left_out]

    removable = []
    for at, node in enumerate(ablations):
        try:
            without = await candidates.run(changes, held_out, within=candidates.budget, without=node)
        except OutOfBudget:
            warnings.append(f"The budget did not reach to leaving out {', '.join(ablations[at:])}.")
            break
        pair = paired_change(candidates, without, after)
        tokens = cost_changes(without, after)["tokens"]["change"]
        if pair["change"] >= 0 and candidates.mean(without) > 0 and (tokens or 0) < 0:
            removable.append({"node": node, "change": pair["change"], "interval": pair["interval"], "tokens": tokens})
    return FinalTest(before, after, removable)


def paired_change(candidates: Candidates, now: Sequence[Case], before: Sequence[Case]) -> dict[str, Any]:
    """Returns the change in the score, paired by scenario, with its interval."""
    return statistics.paired(by_scenario(now, candidates.score), by_scenario(before, candidates.score))


def find_ablations(candidates: GraphCandidates) -> list[str]:
    """Returns the nodes that may call a model, and that the graph can run without."""
    names = []
    for name, node in candidates.graph.nodes.items():
        if node.model_calls == 0:
            continue
        try:
            candidates.load({}, without=name)
        except InputError:
            continue
        names.append(name)
    return names


def _unscored_scenarios(cases: Sequence[Case], warnings: list[str]) -> set[str]:
    """Returns the ids of the scenarios on which an evaluator failed.

    That failure is not the graph's, so they are left out. A case that failed to run stays in, and counts as 0.
    """
    errors = {}
    for case in cases:
        for result in case.results:
            if result.error and not case.error:
                errors[case.id] = result.error
    if all(case.id in errors for case in cases):
        raise CogloomError(f"No held-out scenario could be scored on both graphs: {errors[cases[0].id]}")
    if errors:
        warnings.append(f"{len(errors)} held-out scenarios were left out, since an evaluator failed on them.")
    failed = sum(bool(case.error) for case in cases)
    if failed:
        warnings.append(f"{failed} held-out cases failed to run, and count as 0.")
    return set(errors)
