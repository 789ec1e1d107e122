"""The words and table rows of an eval's report, which the terminal, the files and the viewer's page share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.evals.reports.comparisons import COSTS
from cogloom.evals.reports.results import EvalResults
from cogloom.evals.reports.statistics import FEWEST
from cogloom.evals.reports.tables import Notation, Section, number, span
from cogloom.evals.reports.variants import mean_at_worst
from cogloom.evals.scoring.cases import Case
from cogloom.util import values

Figures = Mapping[str, Any]
LOWER_IS_BETTER = "lower is better"
BASELINE_TITLE = "Against the baseline"
CHANGE_HEAD = ["", "Change", "95% interval", "Pairs", "Verdict"]
MEAN_USAGE_HEAD = ["Tokens a case", "Cost a case"]
CHANGED_CASE_HEAD = ["Input", "Before", "After"]


@dataclass(frozen=True)
class Comparison:
    name: str  # Such as "against the baseline".
    changes: list[dict[str, Any]]  # The scenarios that changed.


def lead(results: EvalResults) -> str:
    """Returns the report's first line."""
    total = len(results.scenarios)
    noun = "case" if total == 1 else "cases"
    return f"Of {total:,} {noun}: {describe_statuses(results.statuses, results.unscored)}."


def describe_statuses(statuses: Mapping[str, int], unscored: int) -> str:
    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.items())
    return f"{counts}; {unscored:,} unscored"


def count_repeats(evaluators: Mapping[str, Figures]) -> int:
    return max((figures["k"] for figures in evaluators.values()), default=1)


def score_head(repeats: int) -> list[str]:
    head = ["Evaluator", "Mean", "95% interval", "Scored"]
    if repeats > 1:
        head += [f"pass@{repeats}", f"pass^{repeats}"]
    return head


def score_cells(mean: float | None, figures: Figures, repeats: int, write: Notation = number) -> list[str]:
    """Returns the cells that follow an evaluator's name, under `score_head`."""
    due = figures["scored"] + figures["unscored"]
    cells = [write(mean, ".2f"), span(figures["interval"], ".2f", write), f"{figures['scored']} of {due}"]
    if repeats > 1:
        cells += [write(figures["pass_at_k"], ".2f"), write(figures["pass_hat_k"], ".2f")]
    return cells


def qualify_mean(mean: float | None, counts: Figures, write: Notation = number, *, higher_is_better: bool) -> str:
    """Returns the words that follow a mean which some cases lack, or nothing if none does."""
    if mean is None or not counts["unscored"]:
        return ""
    worst = write(mean_at_worst(mean, counts, higher_is_better=higher_is_better), ".2f")
    return f" on {counts['scored']:,} of {counts['scored'] + counts['unscored']:,} ({worst} at worst)"


def qualify_usage(variants: Sequence[Figures], total: int) -> str:
    """Says which cases the variants' tokens and costs are over, or nothing if that is all `total` of them."""
    shared = max(variant["mean_usage"]["cases"] for variant in variants)
    if shared == total:
        return ""
    if not shared:
        return "No case ran in every variant, so their tokens and costs cannot be compared."
    return f"Tokens and costs are over the {shared:,} of {total:,} cases that ran in every variant."


def change_cells(pair: Figures, changes: Sequence[Figures], form: str = "+.2f", write: Notation = number) -> list[str]:
    """Returns the cells that follow the name of a score or a cost, under `CHANGE_HEAD`."""
    interval = span(pair["interval"], form, write)
    return [write(pair["change"], form), interval, str(pair["pairs"]), _describe_verdict(pair, changes)]


def label_costs(figures: Figures) -> dict[str, Figures]:
    """Returns the paired changes in cost that some figures have, by the label of their row."""
    return {f"{key.replace('_', ' ')} a case": figures[key] for key in COSTS if key in figures}


def _describe_verdict(pair: Figures, changes: Sequence[Figures]) -> str:
    """Says what a paired change comes to. A case that failed to run is in no pair, so those come first."""
    verdict = _describe_pair(pair)
    lost = sum(bool(change["after"]["error"]) - bool(change["before"]["error"]) for change in changes)
    if not lost:
        return verdict
    direction = "more" if lost > 0 else "fewer"
    return f"{abs(lost):,} {direction} failed to run; of the rest, {verdict}"


def _describe_pair(pair: Figures) -> str:
    if not pair["pairs"]:
        return "nothing to compare"
    verdict: str
    if pair.get("verdict"):  # A score has one, and a cost does not.
        verdict = pair["verdict"]
    elif pair["is_noise"]:
        verdict = "noise"
    elif pair["change"] > 0:
        verdict = "more"
    else:
        verdict = "fewer"
    if pair["pairs"] < FEWEST:
        return f"{verdict} (too few pairs to tell)"
    low, high = pair["interval"]
    if verdict == "noise" and low * high > 0:
        return f"noise (under {FEWEST} scenarios changed)"
    return verdict


def ablation_title(left_out: str) -> str:
    return f"Without {left_out}"


def list_comparisons(results: EvalResults) -> Iterator[Comparison]:
    if results.baseline:
        yield Comparison("against the baseline", results.changes)
    for ablation in results.ablations:
        yield Comparison(f"without {ablation['without']}", ablation["changes"])
    for variant in results.variants[1:]:
        yield Comparison(f"as {variant['name']}", variant["changes"])


def count_changes(changes: Sequence[Figures]) -> str:
    regressed = sum(change["change"] == "regressed" for change in changes)
    return f"{regressed:,} regressed and {len(changes) - regressed:,} improved"


def list_differing_scores(side: Figures, other: Figures, write: Notation = number) -> list[str]:
    """Names and writes the scores in which one side of a changed case differs from the other."""
    return [
        f"{name} {write(score, '.2f')}" for name, score in side["scores"].items() if score != other["scores"].get(name)
    ]


def describe_side(side: Figures, other: Figures, length: int) -> str:
    """Returns the output of one side of a changed case, after the scores in which it differs from the other."""
    difference = ", ".join(list_differing_scores(side, other)) or side["status"]
    return f"({difference}) {abridge(side['error'] or side['output'], length)}"


def abridge(value: Any, length: int = 40) -> str:
    """Returns any value as one short line."""
    if value is None:
        return ""
    return values.shorten(" ".join(values.as_text(value).split()), length)


def list_faults(case: Case) -> list[str]:
    """Returns the reasons why a case fell short, or none if it passed."""
    if case.error:
        return [case.error]
    faults = [f"{result.name} is unscored: {result.error}" for result in case.results if result.error]
    for result in case.results:
        if result.passed is False:
            reason = f" ({result.reason})" if result.reason else ""
            faults.append(f"{result.name} {result.score:.2f}{reason}")
    return faults


def label_case(results: EvalResults, case: Case) -> str:
    """Returns a case's id and, if the eval has repeats, the number of its try."""
    if count_repeats(results.evaluators) > 1:
        return f"{case.id} #{case.repeat}"
    return case.id


def name_case(id: str, repeat: int) -> str:
    """Returns a case's id and, unless it is the first, the number of its try."""
    return f"{id} #{repeat}" if repeat > 1 else id


def agreement_section(agreement: Mapping[str, Figures], write: Notation = number) -> Section:
    rows = [["Evaluator", "Labelled", "Agrees", "Kappa", "False passes", "False fails"]]
    for name, figures in agreement.items():
        shares = [write(figures["share"], ".2f"), write(figures["kappa"], ".2f")]
        mistakes = [str(figures["confusion"]["false_pass"]), str(figures["confusion"]["false_fail"])]
        rows.append([name, str(figures["labelled"]), *shares, *mistakes])
    return "Against your labels", rows
