"""What `tune` found, and that as text."""

from typing import Any

from cogloom.evals.reports.tables import number, span
from cogloom.evals.reports.tune_wording import NO_CHANGE, VERDICTS
from cogloom.util.frozen import Frozen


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
        return as_text(self)

    __repr__ = __str__


def as_text(tuning: Tuning) -> str:
    opening = tuning.diff if tuning.changes else NO_CHANGE
    lines = [opening, ""]
    lines.append(
        f"On {len(tuning.held_out):,} held-out scenarios the score went from {tuning.before:.2f} to "
        f"{tuning.after:.2f}: {tuning.change:+.2f} (95% interval {span(tuning.interval, '+.2f')}). "
        f"{VERDICTS[tuning.verdict]}"
    )
    if len(tuning.scores) > 1:
        for name, score in tuning.scores.items():
            lines.append(f"  {name}: {number(score['change'], '+.2f')}, {score['verdict']}")
    lines.append(f"Tokens a case: {number(tuning.tokens['change'], '+,.0f')}.")
    for ablation in tuning.removable:
        lines.append(
            f'The node "{ablation["node"]}" can go: without it the score changes by {ablation["change"]:+.2f} '
            f"({span(ablation['interval'], '+.2f')}), and tokens by {ablation['tokens']:+,.0f} a case."
        )
    lines += [f"Warning: {warning}" for warning in tuning.warnings]
    usage = f"It made {tuning.usage['model_calls']:,} model calls, of {tuning.usage['tokens']:,} tokens."
    lines.append(f"{usage} Wrote {tuning.graph}.")
    lines.append(f"See it with: cogloom view {tuning.eval_id}")
    return "\n".join(lines)
