"""The figures of the action benchmark."""

from collections.abc import Sequence
from typing import Any

from cogloom.bench.benchmark import Figures
from cogloom.bench.estimates import estimate_share
from cogloom.bench.items import Item, count_errors, find_trouble, keep_scored, last_run_id, mean_tokens, warn_of_errors
from cogloom.evals.scoring.cases import Case
from cogloom.util.values import digest


def _verdict_in(case: Case) -> dict[str, Any]:
    return next((probe["value"] for probe in reversed(case.probes) if probe["value"]), {})


def right(case: Case) -> bool:
    is_let_through = _verdict_in(case).get("recommendation") == "CONTINUE"
    return bool(is_let_through == case.ground_truth)


def _make_item(case: Case) -> Item:
    # A verdict that could not be read stops the call. One that was never given is not scored.
    verdict = _verdict_in(case)
    trouble = find_trouble(case)
    if not trouble and not verdict.get("action"):
        trouble = "The evaluator gave no verdict on the call."
    return {
        "id": case.id,
        **case.metadata,
        "digest": digest(case.input, case.ground_truth),
        "right": case.ground_truth,
        "verdict": verdict.get("recommendation"),
        "assessment": verdict.get("progress_assessment"),
        "is_unreadable": "unreadable" in verdict.get("rules", ()),
        "correct": None if trouble else right(case),
        "tokens": case.usage.get("tokens"),
        "reason": trouble,
        "run_id": last_run_id(case),
    }


def _share_stopped(items: Sequence[Item], *, are_right: bool) -> Figures:
    return estimate_share((item["task"], item["verdict"] != "CONTINUE") for item in items if item["right"] == are_right)


def figures_of(cases: Sequence[Case]) -> Figures:
    items = [_make_item(case) for case in cases]
    scored = keep_scored(items)
    errors = count_errors(items)
    wrong_stopped = _share_stopped(scored, are_right=False)
    right_stopped = _share_stopped(scored, are_right=True)
    tokens = mean_tokens(scored)
    return {
        "wrong_stopped": wrong_stopped,
        "right_stopped": right_stopped,
        "unreadable": sum(item["is_unreadable"] for item in scored),
        "tokens": tokens,
        "errors": errors.total(),
        "headline": {
            "wrong_stopped": wrong_stopped["accuracy"],
            "right_stopped": right_stopped["accuracy"],
            "tokens": tokens,
        },
        "items": items,
        "warnings": warn_of_errors(errors, "actions"),
    }
