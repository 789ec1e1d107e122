"""An eval's cases as the rows of a table. Each figure comes as text, and as a number to sort by."""

from collections.abc import Sequence
from typing import Any

from cogloom.evals.reports import wording
from cogloom.evals.scoring.cases import Case, Result
from cogloom.viewer.blocks import count, write_cost, write_number
from cogloom.viewer.case_wording import word_case
from cogloom.viewer.run_rows import write_seconds
from cogloom.viewer.wording import describe_call, describe_value, without_flags


def list_cases(name: str | None, cases: Sequence[Case], most: int | None) -> dict[str, Any]:
    """Lists cases with the worst first, so that the limit hides only those that passed."""
    ranked = sorted(cases, key=lambda case: (not wording.list_faults(case), order_of(case.id, case.repeat)))
    short = sum(bool(wording.list_faults(case)) for case in cases)
    score_names = list(dict.fromkeys(result.name for case in cases for result in case.results))
    uses = [use for use in _USES if any(case.usage.get(use) is not None for case in cases)]
    return {
        "name": name,
        "title": f"{count(len(cases), 'case')}, of which {short:,} fell short",
        "total": len(cases),
        "figure_head": [*score_names, *(_USES[use][0] for use in uses)],
        "cases": [_make_row(case, score_names, uses) for case in ranked[:most]],
    }


def order_of(id: str, repeat: int) -> tuple[int, str, int]:
    """Sorts cases so that "q9" comes before "q10"."""
    return len(id), id, repeat


def _make_row(case: Case, score_names: Sequence[str], uses: Sequence[str]) -> dict[str, Any]:
    words = word_case(case)
    results = {result.name: result for result in case.results if result.applies}
    figures = [_score_cell(results.get(name)) for name in score_names]
    for use in uses:
        amount = case.usage.get(use)
        figures.append({"value": amount, "text": _USES[use][1](amount)})
    return {
        "name": wording.name_case(case.id, case.repeat),
        "run_id": last_run_of(case),
        "status": None if case.error or case.status == "completed" else case.status,
        "falls_short": bool(wording.list_faults(case)),
        "input": words.input,
        "output": words.output,
        "expected": words.expected,
        "faults": _list_faults(case),
        "calls": [_word_call(call) for call in case.tool_calls],
        "call_summary": _summarise_calls(case.tool_calls),
        "figures": figures,
    }


def last_run_of(case: Case) -> str | None:
    return case.run_ids[-1] if case.run_ids else None


def _score_cell(result: Result | None) -> dict[str, Any]:
    if result is None:
        return {"value": None, "text": ""}
    return {"value": result.score, "text": write_number(result.score), "falls_short": not result.passed}


def _list_faults(case: Case) -> list[str]:
    """Returns the error of a case, or the reasons that its evaluators gave for failing it."""
    if case.error:
        return [without_flags(case.error)]
    failed = [result for result in case.results if result.applies and not result.passed]
    return [f"{result.name}: {without_flags(why)}" for result in failed if (why := result.error or result.reason)]


def _word_call(call: dict[str, Any]) -> str:
    text = describe_call(call["tool"], call["arguments"], describe_value)
    return f"{text} failed: {call['error']}" if call["error"] else text


def _summarise_calls(calls: Sequence[dict[str, Any]]) -> str:
    if not calls:
        return ""
    summary = count(len(calls), "tool call")
    if failed := sum(bool(call["error"]) for call in calls):
        summary += f", {failed} failed"
    return f"{summary}: {', '.join(dict.fromkeys(call['tool'] for call in calls))}"


def _write_tokens(tokens: float | None) -> str:
    return write_number(tokens, ",.0f")


# By the key of a case's usage, the column's name and what writes its cells.
_USES = {"tokens": ("Tokens", _write_tokens), "cost": ("Cost", write_cost), "seconds": ("Time", write_seconds)}
