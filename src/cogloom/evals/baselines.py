"""A baseline: the cases of an earlier eval, which a new one is compared with."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cogloom.core.items import DEFAULT_USER
from cogloom.evals.reports.summaries import VERSION
from cogloom.evals.scoring.cases import Case
from cogloom.evals.stored_runs import StoredRun
from cogloom.evals.suites.scenarios import Scenario
from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.util.errors import InputError
from cogloom.util.tabular import read_saved
from cogloom.util.values import to_json


@dataclass(frozen=True)
class Baseline:
    name: str
    cases: list[Case]


def read_baseline(given: Any, database: Database) -> Baseline:
    """Reads an eval by its id, or its report from a file."""
    path = Path(given)
    if not path.suffix and not path.exists():
        stored = StoredEval.find(database, str(given))
        cases = map(Case.model_validate, stored.cases().values())
        return Baseline(stored.eval_id, [case for case in cases if case.is_main])
    data = read_saved(path, VERSION)
    try:
        return Baseline(path.name, [Case.model_validate(case) for case in data["scenarios"]])
    except (LookupError, TypeError, ValidationError):
        raise InputError(f"{path} is not an eval's report. Make one with `cogloom eval SUITE -o FILE.json`.") from None


def store_baseline(stored: StoredEval, baseline: Baseline | None, sources: Sequence[Scenario | StoredRun]) -> None:
    """Stores with an eval the baseline's cases that can be compared with its own.

    A resume and the viewer then have them, even when the baseline's eval has gone. `sources` are what the eval's own
    cases come from. A case can be compared if one of them has its id, its input and its ground truth.
    """
    sources_by_id = {source.id: source for source in sources}
    cases = baseline.cases if baseline else []
    rows = []
    for position, case in enumerate(cases):
        source = sources_by_id.get(case.id)
        if source and case.digest == source.fingerprint and case.ground_truth == to_json(source.ground_truth, str):
            rows.append((str(position), source.user or DEFAULT_USER, case.model_dump(mode="json")))
    stored.baseline.replace_cases(rows)
