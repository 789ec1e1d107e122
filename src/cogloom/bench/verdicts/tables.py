"""Shows the verdict benchmark's figures as tables and grids."""

from collections.abc import Iterator, Sequence

from cogloom.bench.benchmark import Figures
from cogloom.bench.estimates import group_by
from cogloom.bench.items import Item
from cogloom.bench.verdicts.metrics import BINS, VERDICTS
from cogloom.evals.reports.tables import Section, number, span
from cogloom.viewer.grids import Cell, Grid

_STAGES = {"proposed": "The model's proposal", "final": "The final verdict"}
_SUMMARY_ROWS = (
    ("Macro-F1", "macro_f1", ".2f"),
    ("Accuracy", "accuracy", ".0%"),
    ("False terminations", "false_termination_rate", ".0%"),
    ("Brier score of confidence", "brier_score", ".2f"),
    ("Calibration error", "calibration_error", ".2f"),
)


def sections(figures: Figures) -> Iterator[Section]:
    items = figures["items"]
    yield _summary_table(figures)
    yield _situations_table(items)
    if any(item["rules"] for item in items):
        yield _rules_table(items)
    yield _calibration_table(figures)


def _summary_table(figures: Figures) -> Section:
    rows = [[f"{figures['final']['scored']} situations", "Proposal", "95% interval", "Final verdict", "95% interval"]]
    for label, key, form in _SUMMARY_ROWS:
        proposed = _summary_cells(figures["proposed"], key, form)
        final = _summary_cells(figures["final"], key, form)
        rows.append([label, *proposed, *final])
    return "Summary", rows


def _summary_cells(stage: Figures, key: str, form: str) -> list[str]:
    value = number(stage[key], form)
    if key == "false_termination_rate":
        value += f" ({stage['false_terminations']} of {stage['should_not_terminate']})"
    return [value, span(stage["intervals"][key], form)]


def _situations_table(items: Sequence[Item]) -> Section:
    scored = [item for item in items if item["final"]]
    groups = group_by(scored, lambda item: (VERDICTS.index(item["right"]), item["kind"]))
    rows = [["Situation", "Right verdict", "Proposal", "Final verdict"]]
    for (verdict_index, kind), group in sorted(groups.items()):
        rows.append([kind, VERDICTS[verdict_index], _count_right(group, "proposed"), _count_right(group, "final")])
    return "By situation", rows


def _count_right(items: Sequence[Item], stage: str) -> str:
    right = sum(item[stage] == item["right"] for item in items)
    given = sum(bool(item[stage]) for item in items)
    return f"{right} of {given}"


def _rules_table(items: Sequence[Item]) -> Section:
    by_rule: dict[str, list[Item]] = {}
    for item in items:
        for rule in item["rules"]:
            by_rule.setdefault(rule, []).append(item)
    rows = [["Rule", "Fired", "Proposal put right", "Made wrong"]]
    for rule, fired in by_rule.items():
        put_right = sum(item["final"] == item["right"] and item["proposed"] != item["right"] for item in fired)
        made_wrong = sum(item["proposed"] == item["right"] and item["final"] != item["right"] for item in fired)
        rows.append([rule, str(len(fired)), str(put_right), str(made_wrong)])
    return "Rules", rows


def _calibration_table(figures: Figures) -> Section:
    rows = [["", "Confidence", "Situations", "Mean", "Share on course"]]
    for stage, label in _STAGES.items():
        for group in figures[stage]["calibration"]:
            bounds = f"{group['from']:.1f} to {group['from'] + 1 / BINS:.1f}"
            rows.append([label, bounds, str(group["count"]), number(group["confidence"]), number(group["on_course"])])
    return "Calibration", rows


def grids(figures: Figures) -> list[Grid]:
    return [_confusion_grid(title, figures[stage]) for stage, title in _STAGES.items() if figures[stage]["scored"]]


def _confusion_grid(title: str, stage: Figures) -> Grid:
    rows = {}
    for verdict, counts in stage["confusion"].items():
        total = sum(counts.values())
        rows[verdict] = [Cell(share=count / total if total else None, text=str(count)) for count in counts.values()]
    return Grid(title=title, corner="Right verdict", columns=VERDICTS, rows=rows)
