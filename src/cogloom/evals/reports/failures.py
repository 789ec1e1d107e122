"""The message of a scenario's test that has failed."""

from cogloom.evals.reports import wording
from cogloom.evals.reports.results import EvalResults
from cogloom.evals.reports.tables import number
from cogloom.evals.scoring.cases import Case

_LONGEST_VALUE = 500  # Characters.


def describe_failure(results: EvalResults) -> str:
    """Says of each case that fell short why it did, what it scored, and how to open its run."""
    failed = [case for case in results.scenarios if wording.list_faults(case)]
    paragraphs = [_describe_case(results, case) for case in failed]
    if not failed:
        paragraphs.append("Nothing was scored. Give the scenario a `ground_truth` or an `expect`.")
    paragraphs += [f"Warning: {warning}" for warning in results.warnings]
    return "\n\n".join(paragraphs)


def _describe_case(results: EvalResults, case: Case) -> str:
    lines = [f"{wording.label_case(results, case)}: {'; '.join(wording.list_faults(case))}"]
    scores = [f"{result.name} {number(result.score, '.2f')}" for result in case.results if result.score is not None]
    details = {"Input": case.input, "Output": case.output, "Expected": case.ground_truth}
    for label, value in details.items():
        if value is not None:
            lines.append(f"  {label}: {wording.abridge(value, _LONGEST_VALUE)}")
    if scores:
        lines.append(f"  Scores: {', '.join(scores)}")
    if case.run_ids:
        lines.append(f"  Open the run: cogloom view {case.run_ids[-1]}")
    return "\n".join(lines)
