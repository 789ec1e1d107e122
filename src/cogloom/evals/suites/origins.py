"""Gets back the suite and the model that an eval was run with."""

import weakref
from pathlib import Path
from typing import Any

from cogloom.evals.reports.summaries import Evaluation
from cogloom.evals.suites.fingerprints import fingerprint
from cogloom.evals.suites.suite import Suite, read_suite
from cogloom.evals.suites.variants import Variant
from cogloom.models.factory import override_name
from cogloom.stores.evals import StoredEval
from cogloom.util.errors import InputError

_in_memory: dict[int, tuple[str, Suite, Variant]] = {}  # For as long as its Evaluation lives.


def kept(made: Evaluation, suite: Suite, variant: Variant, model: Any) -> dict[str, Any] | None:
    """What to store, if names alone say it. `model` is the caller's, and a suite's own variant may have another."""
    _in_memory[id(made)] = made.eval_id, suite, variant
    weakref.finalize(made, _in_memory.pop, id(made), None)
    first = model[0] if isinstance(model, list | tuple) and model else model or None
    name, are_plain = override_name(first), all(isinstance(each, str | int | float) for each in suite.changes.values())
    if not (suite.source.file and are_plain) or name == "":
        return None
    origin = {"file": str(suite.source.file.absolute()), "changes": suite.changes, "model": name}
    return origin | {"graph": fingerprint(getattr(suite.subject, "code", suite.subject))}


def origin_of(stored: StoredEval, warnings: list[str]) -> tuple[Suite, Variant]:
    """With the first variant."""
    for eval_id, suite, variant in reversed(list(_in_memory.values())):
        if eval_id == stored.eval_id:
            return suite, variant
    if "scores" not in (summary := stored.summary() or {}):
        raise InputError(f"The eval {stored.eval_id} has not ended. Finish it with `cogloom eval SUITE --resume`.")
    if not (origin := summary.get("origin")):
        raise InputError(
            f"The eval {stored.eval_id} does not say which suite's file it is of. Run it again with `cogloom eval`, or "
            "in Python pass what `evaluate` returns to `cogloom.blame`."
        )
    suite = read_suite(Path(origin["file"]), origin["changes"], is_for_runs=True)
    if origin["graph"] != fingerprint(getattr(suite.subject, "code", suite.subject)):
        warnings.append("The graph or its code has changed since the eval, and that change may be what rescues a case.")
    own = suite.variants[0].model if suite.variants else None
    return suite, Variant("", own or origin["model"], suite.subject, suite.bare)
