"""A baseline: the cases of an earlier eval, which a new one is compared with."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cogloom.core.items import DEFAULT_USER
from cogloom.evals.reports.summaries import VERSION
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.suite import Suite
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


def store_baseline(stored: StoredEval, suite: Suite, baseline: Baseline | None) -> None:
    """Stores the cases that can be compared, so that a resume and the viewer have them when their eval has gone."""
    scenarios = {scenario.id: scenario for scenario in suite.scenarios}
    cases = baseline.cases if baseline else []
    rows = []
    for at, case in enumerate(cases):
        scenario = scenarios.get(case.id)
        if scenario and (case.digest, case.ground_truth) == (scenario.fingerprint, to_json(scenario.ground_truth, str)):
            rows.append((str(at), scenario.user or DEFAULT_USER, case.model_dump(mode="json")))
    stored.baseline.replace_cases(rows)
