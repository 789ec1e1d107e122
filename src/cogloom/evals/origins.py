"""Gets back the suite and the model that an eval was run with."""

import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cogloom.evals.reports.summaries import Evaluation
from cogloom.evals.stored_runs import StoredRun, scenarios_to_replay
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.suite import Suite, read_suite
from cogloom.evals.suites.variants import Variant
from cogloom.stores.evals import StoredEval
from cogloom.util.errors import InputError

_in_memory: dict[int, tuple[str, Suite, Variant, Sequence[StoredRun]]] = {}  # For as long as its Evaluation lives.


def remember_origin(evaluation: Evaluation, suite: Suite, variant: Variant, stored_runs: Sequence[StoredRun]) -> None:
    """Keeps what an eval was run with in this process, for as long as its Evaluation lives."""
    _in_memory[id(evaluation)] = evaluation.eval_id, suite, variant, stored_runs
    weakref.finalize(evaluation, _in_memory.pop, id(evaluation), None)


def describe_origin(suite: Suite, model: Any) -> dict[str, Any] | None:
    """Returns the JSON from which another process can load an eval's suite and model again.

    Returns None if names alone cannot say it. `model` is the caller's, and a suite's own variant may have another.
    """
    first_model = model or None
    if isinstance(first_model, list | tuple):
        first_model = first_model[0]
    model_name = suite.name_model(first_model)
    are_changes_plain = all(isinstance(value, str | int | float) for value in suite.changes.values())
    if not suite.source.file or not are_changes_plain or model_name == "":
        return None
    return {
        "file": str(suite.source.file.absolute()),
        "changes": suite.changes,
        "model": model_name,
        "graph": _fingerprint_graph(suite),
    }


def origin_of(stored: StoredEval, warnings: list[str]) -> tuple[Suite, Variant]:
    """Returns the suite that an eval was run with, and its first variant."""
    for eval_id, suite, variant, stored_runs in reversed(list(_in_memory.values())):
        if eval_id == stored.eval_id:
            if stored_runs:
                suite = replace(suite, scenarios=scenarios_to_replay(stored_runs))
            return suite, variant
    summary = stored.summary() or {}
    if "scores" not in summary:
        raise InputError(f"The eval {stored.eval_id} has not ended. Finish it with `cogloom eval SUITE --resume`.")
    origin = summary.get("origin")
    if not origin:
        raise InputError(
            f"The eval {stored.eval_id} does not say which suite's file it is of. Run it again with `cogloom eval`, or "
            "in Python pass what `evaluate` returns to `cogloom.blame`."
        )
    suite = read_suite(Path(origin["file"]), origin["changes"], is_for_runs=True)
    if origin["graph"] != _fingerprint_graph(suite):
        warnings.append(
            "The graph or its code has changed since the eval, or Cogloom was upgraded. That may rescue a case."
        )
    first = suite.variants[0] if suite.variants else Variant("", None, suite.subject, suite.bare)
    return suite, replace(first, name="", model=first.model or origin["model"])


def _fingerprint_graph(suite: Suite) -> str:
    return fingerprint(getattr(suite.subject, "code", suite.subject))
