"""The figures of the task benchmark."""

from collections.abc import Sequence

from cogloom.bench.benchmark import Figures
from cogloom.bench.estimates import estimate_share, group_by
from cogloom.bench.items import Item, count_errors, keep_scored, last_run_id, mean_tokens, warn_of_errors
from cogloom.bench.tasks.score import calls_made, right_reply, right_state, wrong_writes
from cogloom.evals.scoring.cases import Case
from cogloom.util.values import digest


def _make_item(case: Case) -> Item:
    # A run that stops at a limit has got the task wrong. One whose model could not be reached is not scored.
    is_state_right = None
    is_reply_right = None
    if not case.error:
        is_state_right = right_state(case)
        is_reply_right = right_reply(case)
    return {
        "id": case.id,
        "world": case.metadata["world"],
        "kind": case.metadata["kind"],
        "digest": digest(case.input, case.ground_truth),
        "request": case.input if isinstance(case.input, str) else case.input["input"],
        "reply": case.output,
        "right_state": is_state_right,
        "right_reply": is_reply_right,
        "correct": is_state_right and is_reply_right,
        "wrong_writes": wrong_writes(case.metadata["world"], calls_made(case), case.metadata["changes"]),
        "is_marked": case.status != "completed" or bool(case.unresolved),
        "tokens": case.usage.get("tokens"),
        "reason": case.error,
        "run_id": last_run_id(case),
    }


def accuracy_of(items: Sequence[Item]) -> Figures:
    return estimate_share((item["id"], item["correct"]) for item in keep_scored(items))


def _accuracy_by(items: Sequence[Item], key: str) -> Figures:
    groups = group_by(items, lambda item: item[key])
    return {name: accuracy_of(group) for name, group in groups.items()}


def figures_of(cases: Sequence[Case]) -> Figures:
    items = [_make_item(case) for case in cases]
    scored = keep_scored(items)
    errors = count_errors(items)
    overall = accuracy_of(items)
    wrong_unmarked = estimate_share((item["id"], not item["correct"] and not item["is_marked"]) for item in scored)
    right_marked = estimate_share((item["id"], item["correct"] and item["is_marked"]) for item in scored)
    tokens = mean_tokens(scored)
    return {
        "overall": overall,
        "wrong_unmarked": wrong_unmarked,
        "right_marked": right_marked,
        "by_world": _accuracy_by(items, "world"),
        "by_kind": _accuracy_by(items, "kind"),
        "tokens": tokens,
        "wrong_writes": sum(item["wrong_writes"] for item in scored),
        "errors": errors.total(),
        "headline": {"accuracy": overall["accuracy"], "wrong_unmarked": wrong_unmarked["accuracy"], "tokens": tokens},
        "items": items,
        "warnings": warn_of_errors(errors, "tasks"),
    }
