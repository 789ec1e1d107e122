"""Decides whether a score meets the limits that its suite sets."""

from typing import Annotated, Any

from pydantic import Field

from cogloom.evals.reports.statistics import TOLERANCE
from cogloom.util.frozen import Frozen

Share = Annotated[float, Field(ge=0, le=1)]


class Gate(Frozen):
    min: Share | None = None
    max: Share | None = None
    max_drop: Share | None = None
    min_scored: Share = 0.9


def check_gate(
    name: str, gate: Gate, figures: dict[str, Any], against_baseline: dict[str, Any] | None, scenarios: int
) -> dict[str, Any]:
    """Returns a gate's entry in the report. `scenarios` is the number of scenarios that have this score."""
    mean = figures["mean"]
    scored = figures["scored"]
    due = scored + figures["unscored"]
    faults = []
    if not scored or scored < gate.min_scored * due - TOLERANCE:
        faults.append(f"only {scored} of {due} scored")
    if mean is not None and gate.min is not None and mean < gate.min - TOLERANCE:
        faults.append(f"{mean:.3f} is under {gate.min:g}")
    if mean is not None and gate.max is not None and mean > gate.max + TOLERANCE:
        faults.append(f"{mean:.3f} is over {gate.max:g}")
    if gate.max_drop is not None and against_baseline is not None:
        pairs = against_baseline["pairs"]
        if not against_baseline["interval"] or pairs < gate.min_scored * scenarios:
            faults.append(f"inconclusive: {pairs} of {scenarios} scenarios pair with the baseline's")
        elif fault := describe_drop(against_baseline, gate.max_drop, figures["higher_is_better"]):
            faults.append(fault)
    return {"name": name, "passed": not faults, "reason": "; ".join(faults) or None}


def describe_drop(pair: dict[str, Any], allowed: float, higher_is_better: bool) -> str | None:
    """Says how far a score has dropped, or returns None if the whole interval of its change is allowed."""
    sign = -1 if higher_is_better else 1
    drop = sign * pair["change"]
    worst = max(sign * bound for bound in pair["interval"])
    if worst <= allowed + TOLERANCE:
        return None
    fault = f"it dropped by {drop:.3f}, and perhaps by {worst:.3f}; {allowed:g} is allowed"
    return fault if drop > allowed else f"inconclusive: {fault}"
