"""What a report for people says: its first line, its tables and its closing notes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cogloom.evals.reports.statistics import FEWEST
from cogloom.evals.reports.tables import Section, number, span
from cogloom.util import values
from cogloom.util.values import shorten

if TYPE_CHECKING:
    from cogloom.evals.reports.summaries import Evaluation
    from cogloom.evals.scoring.cases import Case

_SHOWN = 10
_SIDES = ("before", "after"), ("after", "before")


def lead(made: Evaluation) -> str:
    return f"Of {len(made.scenarios):,} {'case' if len(made.scenarios) == 1 else 'cases'}: {_counts(dict(made))}."


def _counts(group: Mapping[str, Any]) -> str:
    statuses = ", ".join(f"{count:,} {status}" for status, count in group["statuses"].items())
    return f"{statuses}; {group['unscored']:,} unscored"


def comparisons_in(made: Evaluation) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """For each, its name and the scenarios that changed."""
    if made.baseline:
        yield "against the baseline", made.changes
    yield from ((f"without {cut['without']}", cut["changes"]) for cut in made.ablations)
    yield from ((f"as {variant['name']}", variant["changes"]) for variant in made.variants[1:])


def outcome_of(side: Mapping[str, Any], other: Mapping[str, Any], length: int) -> str:
    """An output, after those of its scores that differ from the other side's."""
    scores = [f"{name} {number(score)}" for name, score in side["scores"].items() if score != other["scores"].get(name)]
    return f"({', '.join(scores) or side['status']}) {_brief(side['error'] or side['output'], length)}"


def _brief(value: Any, length: int = 40) -> str:
    return shorten(" ".join(values.as_text("" if value is None else value).split()), length)


def _first(count: int) -> str:
    return f", of which the first {_SHOWN}" if count > _SHOWN else ""


def _change(pair: dict[str, Any], form: str = "+.2f") -> list[str]:
    return [number(pair["change"], form), span(pair["interval"], form), str(pair["pairs"])]


def verdict_on(pair: Mapping[str, Any], changes: Sequence[Mapping[str, Any]]) -> str:
    """On a paired change in a score or a cost. A case that failed to run is in no pair, so those come first."""
    lost = sum(bool(each["after"]["error"]) - bool(each["before"]["error"]) for each in changes)
    lead = f"{abs(lost):,} {'more' if lost > 0 else 'fewer'} failed to run; of the rest, " * bool(lost)
    return lead + _verdict(pair)


def _verdict(pair: Mapping[str, Any]) -> str:
    verdict: str = pair.get("verdict") or ("noise" if pair["is_noise"] else "more" if pair["change"] > 0 else "fewer")
    if pair["pairs"] < FEWEST:
        return f"{verdict} (too few pairs to tell)"
    low, high = pair["interval"]
    return f"noise (under {FEWEST} scenarios changed)" if verdict == "noise" and low * high > 0 else verdict


def faults_of(case: Case) -> list[str]:
    if case.error:
        return [case.error]
    unscored = [f"{result.name} is unscored: {result.error}" for result in case.results if result.error]
    low = [result for result in case.results if result.passed is False]
    return unscored + [f"{each.name} {each.score:.2f}{f' ({each.reason})' if each.reason else ''}" for each in low]


def label_of(made: Evaluation, case: Case) -> str:
    return f"{case.id} #{case.repeat}" if any(each["k"] > 1 for each in made.evaluators.values()) else case.id


def sections_of(made: Evaluation) -> Iterator[Section]:
    repeats = max((each["k"] for each in made.evaluators.values()), default=1)
    rows = [["Evaluator", "Mean", "95% interval", "Scored", *([f"pass@{repeats}", f"pass^{repeats}"] * (repeats > 1))]]
    for name, each in made.evaluators.items():
        counts = f"{each['scored']} of {each['scored'] + each['unscored']}"
        passes = [number(each["pass_at_k"]), number(each["pass_hat_k"])] * (repeats > 1)
        label = name if each["higher_is_better"] else f"{name} (lower is better)"
        rows.append([label, number(made.scores[name]), span(each["interval"]), counts, *passes])
    yield f"{made.name}: {len(made.scenarios):,} cases, eval {made.eval_id}", rows
    head = ["", "Change", "95% interval", "Pairs", "Verdict"]
    if made.baseline:
        rows = [[name, *_change(pair), verdict_on(pair, made.changes)] for name, pair in made.baseline.items()]
        yield "Against the baseline", [head, *rows]
    for cut in made.ablations:
        rows = [[name, *_change(pair), verdict_on(pair, cut["changes"])] for name, pair in cut["scores"].items()]
        for key in ("model_calls", "tokens"):
            rows.append([f"{key.replace('_', ' ')} a case", *_change(cut[key], "+,.1f"), verdict_on(cut[key], ())])
        yield f"Without {cut['without']} ({_counts(cut)})", [head, *rows]
    if made.variants:
        yield f"Variants, against {made.variants[0]['name']}", _variant_rows(made)
    for name, changes in (each for each in comparisons_in(made) if each[1]):
        rows = [
            [c["id"], c["change"], _brief(c["input"]), *(outcome_of(c[a], c[b], 60) for a, b in _SIDES)]
            for c in changes[:_SHOWN]
        ]
        regressed = sum(each["change"] == "regressed" for each in changes)
        title = (
            f"Changed {name}: {regressed:,} regressed and {len(changes) - regressed:,} improved{_first(len(changes))}"
        )
        yield title, [["Case", "Change", "Input", "Before", "After"], *rows]
    yield from _agreement(made.agreement or {})
    if failing := [(case, faults) for case in made.scenarios if (faults := faults_of(case))]:
        rows = [
            [
                label_of(made, case),
                *map(_brief, (case.input, case.output)),
                " ".join(case.run_ids[-1:]),
                shorten("; ".join(faults), 400),
            ]
            for case, faults in failing[:_SHOWN]
        ]
        head = ["Case", "Input", "Output", "Run", "Why"]
        yield f"Cases that fell short: {len(failing):,}{_first(len(failing))}", [head, *rows]


def _variant_rows(made: Evaluation) -> list[list[str]]:
    rows = [["Variant", "Evaluator", "Mean", "Change", "95% interval", "Pairs", "Verdict", "Tokens", "Cost", "Cases"]]
    for variant in made.variants:
        spent = [number(variant["usage"]["tokens"], ",d"), number(variant["usage"]["cost"], ".4f"), _counts(variant)]
        for at, (name, mean) in enumerate(variant["scores"].items()):
            pair = variant["change"] and variant["change"][name]
            change = [*_change(pair), verdict_on(pair, variant["changes"])] if pair else [""] * 4
            rows.append(["" if at else variant["name"], name, number(mean), *change, *([""] * 3 if at else spent)])
    return rows


def _agreement(agreement: Mapping[str, Mapping[str, Any]]) -> Iterator[Section]:
    rows = [
        [name, str(each["labelled"]), number(each["share"]), number(each["kappa"])]
        + [str(each["confusion"][key]) for key in ("false_pass", "false_fail")]
        for name, each in agreement.items()
    ]
    if rows:
        yield (
            "Against your labels",
            [["Evaluator", "Labelled", "Agrees", "Kappa", "False passes", "False fails"], *rows],
        )
    rows = [
        [
            case["id"],
            name,
            "pass" if case["label"] else "fail",
            number(case["score"]),
            _brief(case["output"], 60),
            _brief(case["reason"], 200),
        ]
        for name, each in agreement.items()
        for case in each["disagreements"]
    ]
    if rows:
        head = ["Case", "Evaluator", "Your label", "Its score", "Output", "Its reason"]
        yield f"Where they differ: {len(rows):,}{_first(len(rows))}", [head, *rows[:_SHOWN]]


def closing_notes(made: Evaluation) -> list[str]:
    coverage = made.coverage
    untaken = [
        f"{edge['from']} -> {edge['to']}" + f" ({edge['route']})" * (edge["route"] not in ("next", edge["to"]))
        for edge in coverage["edges"]
        if not edge["count"]
    ]
    notes = [
        f"Edges taken: {coverage['covered']} of {coverage['total']}."
        + f" Never: {', '.join(untaken[:12])}." * bool(untaken)
    ]
    notes += [
        f'The probe "{name}" fired in {each["fired"]} of {each["cases"]} cases.'
        for name, each in made.probes.items()
        if each["fired"]
    ]
    if spent := made.user_usage:
        notes.append(
            f"The simulated user made {spent['model_calls']:,} calls of {spent['tokens']:,} tokens, counted apart."
        )
    notes += [f"Warning: {warning}" for warning in made.warnings]
    notes += [
        f"Gate {gate['name']}: {'passed' if gate['passed'] else 'FAILED, ' + gate['reason']}." for gate in made.gates
    ]
    notes += ["No gate is set, so a low score does not fail the eval."] * (made.passed and not made.gates)
    is_unexplained = not made.passed and all(gate["passed"] for gate in made.gates)
    why = ": nothing was scored, most cases failed, or a call was not in the recording" * is_unexplained
    doubts = {status: count for status, count in made.statuses.items() if status != "completed"}
    doubts |= {"unscored": made.unscored} if made.unscored else {}
    but = f", but with {', '.join(f'{count:,} {what}' for what, count in doubts.items())}" if doubts else ""
    return [*notes, f"Passed{but}." if made.passed else f"Failed{why}."]
