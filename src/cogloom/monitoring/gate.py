"""Decides whether a graph's recent runs meet some limits. Too few runs fail a gate, as a bad figure does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from cogloom.evals.reports.gates import Gate, Share, check_gate, describe_drop
from cogloom.monitoring.figures import UNFINISHED, ScoresByName, sample_completion, sample_score
from cogloom.monitoring.results import COMPLETED, GateResult
from cogloom.monitoring.versions import FEWEST, Version, compare_with_earlier
from cogloom.stores.run_stats import RunRow


class RunGate(Gate):
    """A suite's gate, for real runs. Most of those are never rated, so it asks for a count and not for a share."""

    min_scored: Share = 0
    min_runs: Annotated[int, Field(ge=1)] = 10


@dataclass(frozen=True)
class GatedRuns:
    """One graph's chosen runs, and what `max_drop` compares."""

    runs: Sequence[RunRow]
    scores: ScoresByName
    newest: Version | None
    earlier: Sequence[Version]  # With all of their runs, however old.


def check_gates(gates: Mapping[str, RunGate], graphs: Mapping[str, GatedRuns]) -> list[GateResult]:
    """Checks each gate on each graph apart. With no graph, every gate fails."""
    if not graphs:
        return [GateResult(graph=None, name=name, passed=False, reason="no runs were found") for name in gates]
    results = []
    for graph, gated in graphs.items():
        for name, gate in gates.items():
            reason = _check_level(name, gate, gated) or _check_drop(name, gate, gated)
            results.append(GateResult(graph=graph, name=name, passed=reason is None, reason=reason))
    return results


def _check_level(name: str, gate: RunGate, gated: GatedRuns) -> str | None:
    """Says why a figure misses its limits, or returns None if it meets them."""
    if name == COMPLETED:
        sample = sample_completion(gated.runs)
    elif name in gated.scores:
        sample = sample_score(gated.runs, gated.scores[name])
    else:
        return f"no run has this score; there are only {', '.join([COMPLETED, *gated.scores])}"
    if sample.size < gate.min_runs:
        return f"too few runs to tell: {sample.size} of the {gate.min_runs} that are needed"
    finished = sum(run.status not in UNFINISHED for run in gated.runs)
    figures = {"mean": sample.mean, "scored": sample.size, "unscored": max(finished - sample.size, 0)}
    reason: str | None = check_gate(name, gate, figures, None, 0)["reason"]
    return reason


def _check_drop(name: str, gate: RunGate, gated: GatedRuns) -> str | None:
    """Says why the newest version may have dropped too far, or returns None if it has not, or is the first."""
    if gate.max_drop is None:
        return None
    if gated.newest is None:
        return "inconclusive: these runs have no graph version"
    if not gated.earlier:
        return None
    comparison = compare_with_earlier(gated.newest, gated.earlier, name)
    if comparison is None:
        return f"inconclusive: version {gated.newest.name} and an earlier one each need it for {FEWEST} conversations"
    pair = {"change": comparison.change, "interval": comparison.interval}
    return describe_drop(pair, gate.max_drop, comparison.higher_is_better)
