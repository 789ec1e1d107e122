"""Sets a report beside saved results, or beside the figures of a baselines file."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from cogloom.bench.benchmark import VERSION, Figures, material
from cogloom.evals.reports.statistics import paired
from cogloom.evals.reports.tables import Section, number, span
from cogloom.spec.source import Source
from cogloom.spec.validation import parse
from cogloom.spec.yaml_file import read_source
from cogloom.util.errors import GraphError, InputError, suggest
from cogloom.util.files import read_text
from cogloom.util.frozen import Frozen, Version, invalid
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


def _share(value: Any) -> Any:
    if isinstance(value, bool):
        raise invalid("bad-value", "expected a number, not true or false.")
    percent = re.fullmatch(r"(-?\d+(?:\.\d+)?) ?%", str(value).strip())
    return float(percent[1]) / 100 if percent else value


class _Baselines(Frozen):
    version: Version = 1
    source: str = "No source is stated."
    models: dict[str, dict[str, Annotated[Annotated[float, Field(ge=-1, le=1)] | None, BeforeValidator(_share)]]]


@dataclass(frozen=True)
class Baseline:
    file: str
    name: str
    figures: Mapping[str, float | None]
    source: str | None = None
    outcomes: Mapping[str, list[float]] = field(default_factory=dict)


def read_baselines(given: str | os.PathLike[str], benchmark: str) -> list[Baseline]:
    path = Path(given)
    if given == LEADERBOARD and not path.is_file():
        return _listed(Source(material("context/leaderboard.yaml")), LEADERBOARD, benchmark)
    if path.suffix.lower() != ".json":
        return _listed(read_source(path, read_text), path.name, benchmark)
    data = read_saved(path, VERSION)
    if not isinstance(data, dict) or not data.keys() & {"headline", "overall_accuracy"}:
        return _listed(Source(data, path), path.name, benchmark)
    if (made_by := data.get("benchmark", "context")) != benchmark:
        raise InputError(f"{path} is from the {made_by} benchmark. Compare with a result of `bench {benchmark}`.")
    try:
        figures = data.get("headline") or {key: data.get(key) for key in _METRICS[benchmark]}
        numbers = {key: None if value is None else float(value) for key, value in figures.items()}
        name = f"{path.name} ({data['subject']})" if "subject" in data else path.name
        if len(data.get("runs", ())) == 1:  # So that one strategy can be set beside another.
            numbers = {key.rpartition(" ")[2]: value for key, value in numbers.items()}
        return [Baseline(path.name, name, numbers, outcomes=_outcomes(data.get("items", ())))]
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{path} is damaged. Save the result again, with -o FILE.json.") from None


def _listed(source: Source, file: str, benchmark: str) -> list[Baseline]:
    if not isinstance(source.data, dict) or not source.data.get("models"):
        raise InputError(f"{file} is neither a saved result nor a baselines file, which has figures under `models`.")
    stated = {key: value for key, value in source.data.items() if value is not None}
    read, found = parse(_Baselines, stated, (), source), []
    for name, given in read.models.items() if read else ():
        keys = {key: re.sub(r"[ -]", "_", key.strip().lower()) for key in given}
        figures = {_SHORT.get(keys[key], keys[key]): value for key, value in given.items()}
        for key, meant in zip(given, figures, strict=False):
            if meant not in _METRICS[benchmark] and not (benchmark == "context" and re.fullmatch(r"niah_\d+k", meant)):
                message = f'`bench {benchmark}` has no figure "{key}". {suggest(meant, _METRICS[benchmark])}'
                source.report(("models", name, key), "unknown-key", message)
        found.append(Baseline(file, name, figures, read.source if read else None))
    if source.problems:
        raise GraphError(source.problems)
    return found


def _outcomes(items: Sequence[Mapping[str, Any]]) -> dict[str, list[float]]:
    """Items with one digest were the same task, or probes of the same fact."""
    found: dict[str, list[float]] = {}
    for item in items:
        if item["correct"] is not None:
            found.setdefault(item["digest"], []).append(float(item["correct"]))
    return found


def compared(figures: Figures, baselines: Sequence[Baseline]) -> list[dict[str, Any]]:
    def named(baseline: Baseline) -> dict[str, float | None]:
        """Drift's figures are by strategy. One that names none stands beside each."""
        strategies = [run["name"] for run in figures.get("runs", ())]
        found = {}
        for name, value in baseline.figures.items():
            for key in [f"{each} {name}" for each in strategies if " " not in name] or [name]:
                found[key] = value
        return found

    def beside(name: str, theirs: float | None) -> dict[str, float | None]:
        ours = figures["headline"].get(name)
        difference = None if ours is None or theirs is None else round(ours - theirs, 4)
        return {"ours": ours, "theirs": theirs, "difference": difference}

    return [
        {
            "name": each.name,
            "file": each.file,
            "source": each.source,
            "figures": {name: beside(name, value) for name, value in named(each).items()},
            "paired": paired(_outcomes(figures["items"]), each.outcomes) if each.outcomes else None,
        }
        for each in baselines
    ]


def sections(comparisons: Sequence[Mapping[str, Any]]) -> Iterator[Section]:
    rows = []
    for each in comparisons:
        for name, pair in each["figures"].items():
            rows.append(
                [each["name"], name, number(pair["ours"]), number(pair["theirs"]), number(pair["difference"], "+.2f")]
            )
        if (pair := each["paired"]) and pair["pairs"]:
            change = f"{pair['change']:+.2f} ({span(pair['interval'], '+.2f')}){', noise' * pair['is_noise']}"
            rows.append([each["name"], f"accuracy on the {pair['pairs']} that both have", "", "", change])
    if rows:
        yield "Comparison", [["Beside", "Figure", "This", "That", "Difference"], *rows]
