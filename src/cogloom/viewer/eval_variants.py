"""An eval's variants side by side, in a table and in a plot of each score against tokens."""

from collections.abc import Sequence
from typing import Any

from cogloom.evals.reports import wording
from cogloom.evals.reports.comparisons import Directions
from cogloom.evals.reports.variants import mean_at_worst, measure_variants
from cogloom.evals.reports.wording import Figures
from cogloom.evals.scoring.cases import Case
from cogloom.viewer import blocks
from cogloom.viewer.blocks import Block, styled, write_cost, write_number
from cogloom.viewer.eval_heading import describe_use, word_mean
from cogloom.viewer.trends import make_axis, round_up


def variant_section(summary: Figures, groups: Sequence[Sequence[Case]], directions: Directions) -> Block:
    """Lists and plots the variants. `groups` has each one's cases, for the figures that an older summary lacks."""
    measures = measure_variants(groups, directions)
    variants = [measured | stored for measured, stored in zip(measures, summary["variants"], strict=True)]
    uses = [describe_use(summary, at) for at in range(len(variants))]
    differing = [name for name in ("Model", "Version") if len({use.get(name) for use in uses}) > 1]
    total = len(groups[0])
    rows = []
    for variant, use, cases in zip(variants, uses, groups, strict=True):
        facts = " · ".join(use[name] for name in differing if use.get(name, variant["name"]) != variant["name"])
        means = [
            word_mean(variant["scores"][name], variant["evaluators"][name], directions[name]) for name in directions
        ]
        errors = f"{variant['errors']} of {len(cases)}"
        rows.append(
            [
                [styled("bold", variant["name"]), styled("aside", facts)],
                *means,
                write_number(variant["mean_usage"]["tokens"], ",.0f"),
                write_cost(variant["mean_usage"]["cost"]),
                styled("problem", errors) if variant["errors"] else errors,
            ]
        )
    table = blocks.table(["Variant", *directions, *wording.MEAN_USAGE_HEAD, "Failed to run"], rows)
    plots = [_plot_score(variants, name, directions[name]) for name in directions]
    return blocks.section(
        "Variants", table, styled("aside", wording.qualify_usage(variants, total)), blocks.abreast(*plots)
    )


def _plot_score(variants: Sequence[Figures], name: str, higher_is_better: bool) -> Block:
    """Plots a score against tokens. A variant with unscored cases is at its worst, with a line to its mean."""
    points: list[dict[str, Any]] = []
    for variant in variants:
        mean = variant["scores"][name]
        tokens = variant["mean_usage"]["tokens"]
        counts = variant["evaluators"][name]
        point = {"name": variant["name"], "x": tokens, "y": mean, "y_of_rest": None, "note": ""}
        if mean is None or tokens is None:
            point["note"] = "not plotted, for want of " + ("a score" if mean is None else "a count of tokens")
        elif counts["unscored"]:
            point["y"] = mean_at_worst(mean, counts, higher_is_better=higher_is_better)
            point["y_of_rest"] = mean
            point["note"] = f"at its worst, as {counts['unscored']:,} of {sum(counts.values()):,} have no score"
        elif twin := next((other for other in points if (other["x"], other["y"]) == (tokens, mean)), None):
            point["note"] = f"the same as {twin['name']}"
        points.append(point)
    label = name if higher_is_better else f"{name} ({wording.LOWER_IS_BETTER})"
    most_tokens = max(point["x"] or 0 for point in points)
    return {
        "kind": "scatter",
        "title": f"{label} against tokens a case",
        "points": points,
        "x_axis": make_axis(round_up(max(most_tokens, 1)), lambda tokens: write_number(tokens, ",.0f")),
        "y_axis": make_axis(1, lambda share: write_number(share, ".1f")),
    }
