"""What `tune` found, as text."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cogloom.evals.reports.tables import number, span

if TYPE_CHECKING:
    from cogloom.tuning.api import Tuning

_VERDICTS = {
    "better": "That is a real gain.",
    "worse": "It is worse, so keep the original.",
    "noise": "That is noise: nothing shows that the new graph is better.",
}


def as_text(made: Tuning) -> str:
    lines = [made.diff, ""] if made.changes else ["No change scored better than the graph as it is.", ""]
    lines.append(
        f"On {len(made.held_out):,} held-out scenarios the score went from {made.before:.2f} to {made.after:.2f}: "
        f"{made.change:+.2f} (95% interval {span(made.interval, '+.2f')}). {_VERDICTS[made.verdict]}"
    )
    if len(made.scores) > 1:
        lines += [
            f"  {name}: {number(each['change'], '+.2f')}, {each['verdict']}" for name, each in made.scores.items()
        ]
    lines.append(f"Tokens a case: {number(made.tokens['change'], '+,.0f')}.")
    lines += [
        f'The node "{each["node"]}" can go: without it the score changes by {each["change"]:+.2f} '
        f"({span(each['interval'], '+.2f')}), and tokens by {each['tokens']:+,.0f} a case."
        for each in made.removable
    ]
    lines += [f"Warning: {warning}" for warning in made.warnings]
    usage = f"It made {made.usage['model_calls']:,} model calls, of {made.usage['tokens']:,} tokens."
    return "\n".join([*lines, f"{usage} Wrote {made.graph}.", f"See it with: cogloom view {made.eval_id}"])
