"""The figures of the drift benchmark, which come from its logs alone, and their tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from cogloom.bench.benchmark import Figures
from cogloom.bench.drift.logs import Line, of_kind
from cogloom.bench.estimates import counted, grouped, share
from cogloom.evals.reports.statistics import paired
from cogloom.evals.reports.tables import Section, number, span
from cogloom.util.values import digest, shorten
from cogloom.viewer.grids import Cell, Grid

LOSSES = {
    "compacted_away": "Compacted away",
    "never_stored": "Never stored",
    "not_recalled": "Not recalled",
    "not_used": "In the prompt, not used",
}


def _share(probes: Sequence[Line], key: str = "correct") -> Figures:
    return share((probe["factId"], probe[key]) for probe in probes if probe.get(key) is not None)


def _by(probes: Sequence[Line], key: str) -> Figures:
    return {str(name): _share(each) for name, each in grouped(probes, lambda p: p.get(key)).items() if name is not None}


def _outcomes(probes: Sequence[Line]) -> dict[str, list[float]]:
    return {name: [p["correct"] for p in each] for name, each in grouped(probes, lambda p: p["factId"]).items()}


def _done(lines: Sequence[Line]) -> list[Line]:
    return [line for line in of_kind(lines, "compact") if not line.get("unavailable")]


def summary_line(lines: Sequence[Line]) -> Line:
    start, probes, overall = lines[0], of_kind(lines, "probe"), _share(of_kind(lines, "probe"))
    kinds = {
        kind: {key: each[key] for key in ("correct", "total", "accuracy")} for kind, each in _by(probes, "kind").items()
    }
    return {
        "event": "summary",
        "strategy": start["strategy"],
        "overallAccuracy": overall["accuracy"],
        "totalCompactions": len(_done(lines)),
        "totalTokensSaved": sum(line["originalTokens"] - line["compactedTokens"] for line in _done(lines)),
        "totalProbes": overall["total"],
        "totalCorrect": overall["correct"],
        **{key: start[key] for key in ("seed", "turns", "compactEvery", "plantFacts", "dryRun")},
        "perKindAccuracy": kinds,
    }


def _run(lines: Sequence[Line]) -> Figures:
    probes, before, done = of_kind(lines, "probe"), of_kind(lines, "pre_probe"), _done(lines)
    after = [probe for probe in probes if probe["phase"] == "post-compact"]
    overall, post = _share(probes), _share(after)["accuracy"]
    both = {(p["atTurn"], p["factId"]) for p in before} & {(p["atTurn"], p["factId"]) for p in after}
    pairs = [_outcomes([p for p in each if (p["atTurn"], p["factId"]) in both]) for each in (after, before)]
    first_losses = {p["factId"]: p for p in sorted([*before, *probes], key=_moment, reverse=True) if not p["correct"]}
    return {
        "strategy": next((line["strategy"] for line in lines if "strategy" in line), "unnamed"),
        "is_complete": bool(of_kind(lines, "summary")),
        "is_dry_run": any(line.get("dryRun") for line in lines),
        "overall_accuracy": overall["accuracy"],
        "answers": overall,
        "in_prompt": _share(probes, "inPrompt"),
        "pre_compact_accuracy": _share(before)["accuracy"],
        "post_compact_accuracy": post,
        "final_accuracy": _share([probe for probe in probes if probe["phase"] == "final"])["accuracy"],
        "drift_per_compaction": (1 - post) / len(done) if done and post is not None else None,
        "change_at_compaction": paired(*pairs),
        "total_compactions": len(done),
        "failed_compactions": len(of_kind(lines, "compact")) - len(done),
        "total_tokens_saved": sum(line["originalTokens"] - line["compactedTokens"] for line in done),
        "most_tokens_after": max((line["compactedTokens"] for line in of_kind(lines, "compact")), default=None),
        "errors": dict(Counter(line["error"] for line in of_kind(lines, "probe_error"))),
        "losses": dict(Counter(probe["lost"] for probe in probes if probe.get("lost"))),
        "first_losses": {
            name: {"turn": p["atTurn"], "phase": p["phase"], "lost": p.get("lost")}
            for name, p in reversed(first_losses.items())
        },
        "fact_survival": {name: each["accuracy"] for name, each in _by(probes, "factId").items()},
        "per_kind_accuracy": _by(probes, "kind"),
        "per_turn_accuracy": _by(probes, "atTurn"),
    }


def _moment(probe: Line) -> tuple[int, bool]:
    return probe["atTurn"], probe["phase"] != "pre-compact"


def figures_of(logs: Sequence[Sequence[Line]]) -> Figures:
    runs, names, items, warnings = [_run(lines) for lines in logs], Counter[str](), list[Any](), list[str]()
    for run, lines in zip(runs, logs, strict=True):
        names[run["strategy"]] += 1
        run["name"] = run["strategy"] + f" ({names[run['strategy']]})" * (names[run["strategy"]] > 1)
        for probe in of_kind(lines, "probe"):
            same = digest(probe["factId"], probe["expected"], run["name"])
            name = f"{run['name']} {probe['factId']} at {probe['atTurn']}"
            items.append({"id": name, "digest": same, "correct": probe["correct"], "run_id": probe.get("runId")})
        if stopped := next((line.get("error") for line in of_kind(lines, "stopped")), None) or not run["is_complete"]:
            why = f" {stopped}" if isinstance(stopped, str) else ""
            warnings.append(f"{run['name']} did not reach its end, so its figures are of a part.{why}")
        warnings += [
            f"{run['name']}: {n} probes are not scored. {shorten(why, 200)}" for why, n in run["errors"].items()
        ]
        if failed := [line for line in of_kind(lines, "compact") if line.get("unavailable")]:
            why = shorten(str(failed[0].get("unavailableReason", "")), 200)
            warnings.append(f"{run['name']}: {len(failed)} compactions failed and left the history whole. {why}")
    if any(run["is_dry_run"] for run in runs):
        warnings.append("This is a DRY RUN. A stand-in answered and summarised, so it says nothing of any model.")
    headline = {
        f"{run['name']} {key}": value
        for run in runs
        for key, value in (("overall_accuracy", run["overall_accuracy"]), ("in_prompt", run["in_prompt"]["accuracy"]))
    }
    return {"runs": runs, "headline": headline, "items": items, "warnings": warnings}


def sections(figures: Figures) -> Iterator[Section]:
    runs = figures["runs"]
    head = ["Strategy", "Right", "95% interval", "Probes", "In the prompt", "95% interval", "Probes"]
    yield "Summary", [head, *([run["name"], *counted(run["answers"]), *counted(run["in_prompt"])] for run in runs)]
    head = [
        "Strategy",
        "Times",
        "Right before",
        "After",
        "Change",
        "95% interval",
        "Drift each",
        "Tokens saved",
        "Most left",
    ]
    rows = [
        [
            run["name"],
            str(run["total_compactions"]),
            number(run["pre_compact_accuracy"], ".0%"),
            number(run["post_compact_accuracy"], ".0%"),
            number(run["change_at_compaction"]["change"], "+.0%"),
            span(run["change_at_compaction"]["interval"], "+.0%"),
            number(run["drift_per_compaction"]),
            number(run["total_tokens_saved"], ","),
            number(run["most_tokens_after"], ","),
        ]
        for run in runs
    ]
    yield "At the compactions", [head, *rows]
    if any(run["losses"] for run in runs):
        rows = [[run["name"], *(str(run["losses"].get(key, 0)) for key in LOSSES)] for run in runs]
        yield "Where the facts of wrong answers were lost", [["Strategy", *LOSSES.values()], *rows]
    if kinds := sorted({kind for run in runs for kind in run["per_kind_accuracy"]}):
        rows = [[kind, *(_cell(run["per_kind_accuracy"].get(kind)).text for run in runs)] for kind in kinds]
        yield "By kind", [["Kind", *(run["name"] for run in runs)], *rows]


def _cell(figure: Figures | None) -> Cell:
    text = f"{figure['correct']} of {figure['total']}" if figure else "-"
    return Cell(share=figure["accuracy"] if figure else None, text=text)


def grids(figures: Figures) -> list[Grid]:
    turns = sorted({turn for run in figures["runs"] for turn in run["per_turn_accuracy"]}, key=int)
    rows = {run["name"]: [_cell(run["per_turn_accuracy"].get(turn)) for turn in turns] for run in figures["runs"]}
    return [Grid(title="Facts that survive, by turn", corner="Turn", columns=turns, rows=rows)]
