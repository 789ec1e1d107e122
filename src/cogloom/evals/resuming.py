"""What a resumed eval keeps of the one that it goes on from."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cogloom.evals.reports.summaries import VERSION, Evaluation
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.suite import Suite, read_suite
from cogloom.models.factory import override_name
from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen
from cogloom.util.tabular import read_saved


class Settings(Frozen):
    """How an eval was asked for."""

    models: list[str | None] = [None]  # None is the graph's own, and empty text is one that was given as an object.
    variants: list[str] = []
    without: list[str] = []
    changes: dict[str, Any] = {}  # Of the suite's keys, such as `repeats`.
    live_tools: list[str] = []
    record: bool = False
    replay: str | None = None
    baseline: str | None = None
    resumed: list[str] = []  # The evals whose cases it began with.
    stamp: str = ""  # Of all that decides which cases it has, and what they run on.


@dataclass(frozen=True)
class Baseline:
    name: str
    cases: list[Case]


@dataclass(frozen=True)
class Resumed:
    stored: StoredEval
    settings: Settings
    keeps_baseline: bool = True  # Format 2 kept only the baseline's name.

    @classmethod
    def find(cls, database: Database, name: str, suite: str) -> "Resumed":
        """Finds an eval or, if it was resumed before with the same models, the last eval that went on from it."""
        named = cls._of(StoredEval.find(database, name, suite))
        newer = takewhile(lambda each: each.eval_id != named.stored.eval_id, StoredEval.of_suite(database, suite))
        found = next((each for each in map(cls._of, newer) if each._goes_on_from(named)), named)
        if found.stored.lease().is_held:
            raise InputError(f'The eval "{found.stored.eval_id}" is being run by another process.', "busy")
        return found

    @classmethod
    def _of(cls, stored: StoredEval) -> "Resumed":
        summary = stored.summary() or {}
        if "asked" in summary:
            return cls(stored, Settings.model_validate(summary["asked"], extra="ignore"))
        return cls(stored, _settings_in_format_2(stored, summary), keeps_baseline=False)

    def _goes_on_from(self, other: "Resumed") -> bool:
        is_alike = self.settings.models == other.settings.models or other.settings.models == [None]
        return is_alike and other.stored.eval_id in self.settings.resumed

    @property
    def lineage(self) -> list[str]:
        return [*self.settings.resumed, self.stored.eval_id]

    def suite_for(self, suite: Suite, *, is_for_runs: bool) -> Suite:
        """Returns the suite with the keys that the eval's caller replaced, unless this caller replaces them too."""
        if suite.source.file is None or self.settings.changes.keys() <= suite.changes.keys():
            return suite
        return read_suite(suite.source.file, self.settings.changes | suite.changes, is_for_runs=is_for_runs)

    def model(self, *, is_needed: bool) -> Any:
        """Returns its models as `model` takes them. Raises InputError if one that is needed was an object."""
        models = self.settings.models
        if "" in models and is_needed:
            raise InputError("The eval was given its model as an object, which cannot be stored. Pass `model` again.")
        return None if "" in models or models == [override_name(None)] else models

    def baseline(self) -> Baseline | None:
        name = self.settings.baseline
        if name is None:
            return None
        if self.keeps_baseline:
            return Baseline(name, list(map(Case.model_validate, self.stored.baseline.cases().values())))
        try:
            return _read_baseline(name, self.stored.database)
        except InputError:
            raise InputError(f"The eval's baseline, {name}, is not here any more. Name one with --baseline.") from None


def _settings_in_format_2(stored: StoredEval, summary: dict[str, Any]) -> Settings:
    """That format kept no settings, but its figures and its cases tell most of them."""
    origin = summary.get("origin") or {}
    variants = [variant["name"] for variant in summary.get("variants", ())]
    are_models = bool(variants) and variants[0] == origin.get("model")
    return Settings(
        models=variants if are_models else [origin.get("model")],
        variants=variants,
        without=list(dict.fromkeys(case["without"] for case in stored.cases().values() if case.get("without"))),
        changes=origin.get("changes", {}),
        baseline=summary.get("baseline_name"),
    )


def baseline_for(given: Any, suite: Suite, database: Database, resumed: Resumed | None) -> Baseline | None:
    """Returns the baseline that the caller names, or else that of the eval which is resumed."""
    if isinstance(given, Evaluation):
        return Baseline(given.eval_id, given.scenarios)
    if given not in (None, "last"):
        return _read_baseline(given, database)
    if resumed and (kept := resumed.baseline()):
        return kept
    if given is None:
        return None
    for earlier in StoredEval.of_suite(database, suite.name):
        if earlier.has_ended and (resumed is None or earlier.eval_id not in resumed.lineage):
            return _read_baseline(earlier.eval_id, database)
    other = "other " if resumed else ""
    raise InputError(
        f"No {other}eval of the suite {suite.name} has ended here, so there is no last one to compare with."
    )


def _read_baseline(given: Any, database: Database) -> Baseline:
    """Reads an eval by its id, or its report from a file."""
    path = Path(given)
    if not path.suffix and not path.exists():
        saved = StoredEval.find(database, str(given))
        cases = map(Case.model_validate, saved.cases().values())
        return Baseline(saved.eval_id, [case for case in cases if case.is_main])
    data = read_saved(path, VERSION)
    try:
        return Baseline(path.name, [Case.model_validate(case) for case in data["scenarios"]])
    except (LookupError, TypeError, ValidationError):
        raise InputError(f"{path} is not an eval's report. Make one with `cogloom eval SUITE -o FILE.json`.") from None
