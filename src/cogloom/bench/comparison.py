"""Sets a report beside saved results, or beside the figures of a baselines file."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from cogloom.bench.benchmark import VERSION, Figures, read_bench_file
from cogloom.evals.reports.statistics import paired
from cogloom.evals.reports.tables import Section, number, span
from cogloom.spec.source import Source
from cogloom.spec.validation import parse
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError, suggest
from cogloom.util.files import read_text
from cogloom.util.frozen import Frozen, Version, value_error
from cogloom.util.tabular import read_saved

LEADERBOARD = "leaderboard"
_METRICS = {
    "actions": ("wrong_stopped", "right_stopped"),
    "context": ("overall_accuracy", "lost_in_middle_score", "context_degradation_rate"),
    "drift": ("overall_accuracy", "in_prompt"),
    "tasks": ("accuracy", "wrong_unmarked"),
    "verdicts": ("macro_f1", "false_termination_rate", "brier_score"),
}
_SHORT = {"overall": "overall_accuracy", "lost_in_middle": "lost_in_middle_score"}


def _parse_share(value: Any) -> Any:
    if isinstance(value, bool):
        raise value_error("bad-value", "expected a number, not true or false.")
    percent = re.fullmatch(r"(-?\d+(?:\.\d+)?) ?%", str(value).strip())
    return float(percent[1]) / 100 if percent else value


_Share = Annotated[Annotated[float, Field(ge=-1, le=1)] | None, BeforeValidator(_parse_share)]


class _Baselines(Frozen):
    version: Version = 1
    source: str = "No source is stated."
    models: dict[str, dict[str, _Share]]


@dataclass(frozen=True)
class Baseline:
    file: str
    name: str
    figures: Mapping[str, float | None]
    source: str | None = None
    outcomes: Mapping[str, list[float]] = field(default_factory=dict)


def read_baselines(given: str | os.PathLike[str], benchmark: str) -> list[Baseline]:
    """Reads a saved result, a baselines file or the built-in leaderboard."""
    path = Path(given)
    if given == LEADERBOARD and not path.is_file():
        return _parse_baselines_file(Source(read_bench_file("context/leaderboard.yaml")), LEADERBOARD, benchmark)
    if path.suffix.lower() != ".json":
        return _parse_baselines_file(read_source(path, read_text), path.name, benchmark)
    data = read_saved(path, VERSION)
    if not isinstance(data, dict) or not data.keys() & {"headline", "overall_accuracy"}:
        return _parse_baselines_file(Source(data, path), path.name, benchmark)
    return [_parse_saved_result(data, path, benchmark)]


def _parse_saved_result(data: dict[str, Any], path: Path, benchmark: str) -> Baseline:
    made_by = data.get("benchmark", "context")
    if made_by != benchmark:
        raise InputError(f"{path} is from the {made_by} benchmark. Compare with a result of `bench {benchmark}`.")
    try:
        figures = data.get("headline") or {key: data.get(key) for key in _METRICS[benchmark]}
        numbers = {key: None if value is None else float(value) for key, value in figures.items()}
        name = f"{path.name} ({data['subject']})" if "subject" in data else path.name
        if len(data.get("runs", ())) == 1:  # So that one strategy can be set beside another.
            numbers = {key.rpartition(" ")[2]: value for key, value in numbers.items()}
        return Baseline(path.name, name, numbers, outcomes=_group_outcomes(data.get("items", ())))
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{path} is damaged. Save the result again, with -o FILE.json.") from None


def _parse_baselines_file(source: Source, file: str, benchmark: str) -> list[Baseline]:
    if not isinstance(source.data, dict) or not source.data.get("models"):
        raise InputError(f"{file} is neither a saved result nor a baselines file, which has figures under `models`.")
    stated = {key: value for key, value in source.data.items() if value is not None}
    parsed = parse(_Baselines, stated, (), source)
    baselines = []
    if parsed:
        for model, given in parsed.models.items():
            figures = {_figure_name(key): value for key, value in given.items()}
            for key, name in zip(given, figures, strict=False):
                if not _has_figure(benchmark, name):
                    message = f'`bench {benchmark}` has no figure "{key}". {suggest(name, _METRICS[benchmark])}'
                    source.report(("models", model, key), "unknown-key", message)
            baselines.append(Baseline(file, model, figures, parsed.source))
    if source.problems:
        raise GraphError(source.problems)
    return baselines


def _figure_name(key: str) -> str:
    """Returns the name that a report has for a figure that a person has named in a baselines file."""
    name = re.sub(r"[ -]", "_", key.strip().lower())
    return _SHORT.get(name, name)


def _has_figure(benchmark: str, name: str) -> bool:
    if benchmark == "context" and re.fullmatch(r"niah_\d+k", name):
        return True
    return name in _METRICS[benchmark]


def _group_outcomes(items: Sequence[Mapping[str, Any]]) -> dict[str, list[float]]:
    """Groups the items' outcomes by digest. Items with one digest were the same task, or probes of the same fact."""
    outcomes: dict[str, list[float]] = {}
    for item in items:
        if item["correct"] is not None:
            outcomes.setdefault(item["digest"], []).append(float(item["correct"]))
    return outcomes


def compared(figures: Figures, baselines: Sequence[Baseline]) -> list[dict[str, Any]]:
    """Returns a report's `comparisons`, one for each baseline."""
    return [_compare(figures, baseline) for baseline in baselines]


def _compare(figures: Figures, baseline: Baseline) -> dict[str, Any]:
    side_by_side = {}
    for name, theirs in _name_by_strategy(baseline, figures).items():
        ours = figures["headline"].get(name)
        difference = None if ours is None or theirs is None else round(ours - theirs, 4)
        side_by_side[name] = {"ours": ours, "theirs": theirs, "difference": difference}
    change = None
    if baseline.outcomes:
        change = paired(_group_outcomes(figures["items"]), baseline.outcomes)
    return {
        "name": baseline.name,
        "file": baseline.file,
        "source": baseline.source,
        "figures": side_by_side,
        "paired": change,
    }


def _name_by_strategy(baseline: Baseline, figures: Figures) -> dict[str, float | None]:
    """Returns a baseline's figures under the report's names for them.

    Drift's figures are by strategy. A figure that names no strategy stands beside each.
    """
    strategies = [run["name"] for run in figures.get("runs", ())]
    named = {}
    for name, value in baseline.figures.items():
        if strategies and " " not in name:
            for strategy in strategies:
                named[f"{strategy} {name}"] = value
        else:
            named[name] = value
    return named


def sections(comparisons: Sequence[Mapping[str, Any]]) -> Iterator[Section]:
    rows = []
    for comparison in comparisons:
        for name, pair in comparison["figures"].items():
            difference = number(pair["difference"], "+.2f")
            rows.append([comparison["name"], name, number(pair["ours"]), number(pair["theirs"]), difference])
        change = comparison["paired"]
        if change and change["pairs"]:
            label = f"accuracy on the {change['pairs']} that both have"
            rows.append([comparison["name"], label, "", "", _describe_change(change)])
    if rows:
        yield "Comparison", [["Beside", "Figure", "This", "That", "Difference"], *rows]


def _describe_change(change: Mapping[str, Any]) -> str:
    text = f"{change['change']:+.2f} ({span(change['interval'], '+.2f')})"
    if change["is_noise"]:
        text += ", noise"
    return text
