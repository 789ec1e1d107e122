"""An eval's report for a terminal or as Markdown: its tables, and its closing notes."""

from collections.abc import Iterator, Mapping

from cogloom.evals.reports import wording
from cogloom.evals.reports.results import EvalResults
from cogloom.evals.reports.tables import Section, form_of_cost, number
from cogloom.evals.reports.wording import CHANGE_HEAD, Comparison, Figures, abridge, change_cells
from cogloom.util.values import counted, shorten

_SHOWN = 10  # Of a list of cases.


def list_sections(results: EvalResults) -> Iterator[Section]:
    yield _score_section(results)
    if results.baseline:
        rows = [[name, *change_cells(pair, results.changes)] for name, pair in results.baseline.items()]
        yield wording.BASELINE_TITLE, [CHANGE_HEAD, *rows]
    for ablation in results.ablations:
        yield _ablation_section(ablation)
    if results.variants:
        yield _variant_section(results)
    for comparison in wording.list_comparisons(results):
        if comparison.changes:
            yield _changed_case_section(comparison)
    if results.agreement:
        yield wording.agreement_section(results.agreement)
        if any(figures["disagreements"] for figures in results.agreement.values()):
            yield _disagreement_section(results.agreement)
    if any(map(wording.list_faults, results.scenarios)):
        yield _failing_case_section(results)


def _score_section(results: EvalResults) -> Section:
    repeats = wording.count_repeats(results.evaluators)
    rows = [wording.score_head(repeats)]
    for name, figures in results.evaluators.items():
        label = name if figures["higher_is_better"] else f"{name} ({wording.LOWER_IS_BETTER})"
        rows.append([label, *wording.score_cells(results.scores[name], figures, repeats)])
    return f"{results.name}: {len(results.scenarios):,} cases, eval {results.eval_id}", rows


def _ablation_section(ablation: Figures) -> Section:
    rows = [CHANGE_HEAD]
    for name, pair in ablation["scores"].items():
        rows.append([name, *change_cells(pair, ablation["changes"])])
    for label, pair in wording.label_costs(ablation).items():
        rows.append([label, *change_cells(pair, (), "+,.1f")])
    statuses = wording.describe_statuses(ablation["statuses"], ablation["unscored"])
    return f"{wording.ablation_title(ablation['without'])} ({statuses})", rows


def _variant_section(results: EvalResults) -> Section:
    """Makes a row for each score of each variant. Only a variant's first row has its name and its totals."""
    variants = results.variants
    rows = [["Variant", "Evaluator", "Mean", *CHANGE_HEAD[1:], *wording.MEAN_USAGE_HEAD, "Cases"]]
    for variant in variants:
        label = variant["name"]
        usage = variant["mean_usage"]
        totals = [
            number(usage["tokens"], ",.0f"),
            number(usage["cost"], form_of_cost(usage["cost"])),
            wording.describe_statuses(variant["statuses"], variant["unscored"]),
        ]
        for name, mean in variant["scores"].items():
            change = ["", "", "", ""]
            if variant["change"]:
                change = change_cells(variant["change"][name], variant["changes"])
            higher_is_better = results.evaluators[name]["higher_is_better"]
            caveat = wording.qualify_mean(mean, variant["evaluators"][name], higher_is_better=higher_is_better)
            rows.append([label, name, number(mean) + caveat, *change, *totals])
            label = ""
            totals = ["", "", ""]
    return f"Variants, against {variants[0]['name']}", rows


def _changed_case_section(comparison: Comparison) -> Section:
    changes = comparison.changes
    rows = [["Case", "Change", *wording.CHANGED_CASE_HEAD]]
    for change in changes[:_SHOWN]:
        before = wording.describe_side(change["before"], change["after"], 60)
        after = wording.describe_side(change["after"], change["before"], 60)
        rows.append([change["id"], change["change"], abridge(change["input"]), before, after])
    return f"Changed {comparison.name}: {wording.count_changes(changes)}{_note_cut(len(changes))}", rows


def _disagreement_section(agreement: Mapping[str, Figures]) -> Section:
    rows = []
    for name, figures in agreement.items():
        for case in figures["disagreements"]:
            label = "pass" if case["label"] else "fail"
            texts = [abridge(case["output"], 60), abridge(case["reason"], 200)]
            rows.append([case["id"], name, label, number(case["score"]), *texts])
    head = ["Case", "Evaluator", "Your label", "Its score", "Output", "Its reason"]
    return f"Where they differ: {len(rows):,}{_note_cut(len(rows))}", [head, *rows[:_SHOWN]]


def _failing_case_section(results: EvalResults) -> Section:
    failing = [case for case in results.scenarios if wording.list_faults(case)]
    rows = [["Case", "Input", "Output", "Run", "Why"]]
    for case in failing[:_SHOWN]:
        last_run = case.run_ids[-1] if case.run_ids else ""
        why = shorten("; ".join(wording.list_faults(case)), 400)
        rows.append([wording.label_case(results, case), abridge(case.input), abridge(case.output), last_run, why])
    return f"Cases that fell short: {len(failing):,}{_note_cut(len(failing))}", rows


def _note_cut(total: int) -> str:
    return f", of which the first {_SHOWN}" if total > _SHOWN else ""


def list_closing_notes(results: EvalResults) -> list[str]:
    notes = []
    if results.variants and (caveat := wording.qualify_usage(results.variants, len(results.scenarios))):
        notes.append(caveat)
    if results.coverage["total"]:  # A function has no edges.
        notes.append(_describe_coverage(results.coverage))
    for name, probe in results.probes.items():
        if probe["fired"]:
            notes.append(f'The probe "{name}" fired in {probe["fired"]} of {probe["cases"]} cases.')
    if usage := results.user_usage:
        calls = counted(usage["model_calls"], "call")
        notes.append(f"The simulated user made {calls} of {usage['tokens']:,} tokens, counted apart.")
    notes += [f"Warning: {warning}" for warning in results.warnings]
    for gate in results.gates:
        outcome = "passed" if gate["passed"] else f"FAILED, {gate['reason']}"
        notes.append(f"Gate {gate['name']}: {outcome}.")
    notes.append(_describe_outcome(results))
    return notes


def _describe_coverage(coverage: Figures) -> str:
    note = f"Edges taken: {coverage['covered']} of {coverage['total']}."
    untaken = [_describe_edge(edge) for edge in coverage["edges"] if not edge["count"]]
    if untaken:
        note += f" Never: {', '.join(untaken[:12])}."
    return note


def _describe_edge(edge: Figures) -> str:
    arrow = f"{edge['from']} -> {edge['to']}"
    if edge["route"] in ("next", edge["to"]):
        return arrow
    return f"{arrow} ({edge['route']})"


def _describe_outcome(results: EvalResults) -> str:
    if results.passed is None:
        short = sum(bool(wording.list_faults(case)) for case in results.scenarios)
        total = len(results.scenarios)
        return f"Neither passed nor failed: {short:,} of {total:,} cases fell short, and no gate says how many may."
    if not results.passed:
        if all(gate["passed"] for gate in results.gates):
            return "Failed: nothing was scored, most cases failed, or a call was not in the recording."
        return "Failed."
    doubts = [f"{count:,} {status}" for status, count in results.statuses.items() if status != "completed"]
    if results.unscored:
        doubts.append(f"{results.unscored:,} unscored")
    if doubts:
        return f"Passed, but with {', '.join(doubts)}."
    return "Passed."
