"""What a resumed eval keeps of the one that it goes on from."""

from dataclasses import dataclass, replace
from typing import Any

from cogloom.evals.baselines import Baseline, read_baseline
from cogloom.evals.reports.summaries import Evaluation
from cogloom.evals.request import Request
from cogloom.evals.scoring.cases import Case
from cogloom.evals.suites.suite import Suite, read_suite
from cogloom.models.factory import override_name
from cogloom.stores.database import Database
from cogloom.stores.evals import StoredEval
from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen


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
class Resumed:
    """An eval that another goes on from."""

    stored: StoredEval
    settings: Settings
    keeps_baseline: bool = True  # Format 2 kept only the baseline's name.

    @classmethod
    def find(cls, database: Database, name: str, suite: str) -> "Resumed":
        """Finds an eval or, if it was resumed before with the same models, the last eval that went on from it."""
        named = cls._read(StoredEval.find(database, name, suite))
        found = named._latest_successor(suite) or named
        if found.stored.lease().is_held:
            raise InputError(f'The eval "{found.stored.eval_id}" is being run by another process.', "busy")
        return found

    @classmethod
    def _read(cls, stored: StoredEval) -> "Resumed":
        summary = stored.summary() or {}
        if "asked" in summary:
            return cls(stored, Settings.model_validate(summary["asked"], extra="ignore"))
        return cls(stored, _settings_in_format_2(stored, summary), keeps_baseline=False)

    def _latest_successor(self, suite: str) -> "Resumed | None":
        """Returns the newest eval that went on from this one with the same models."""
        for stored in StoredEval.of_suite(self.stored.database, suite):
            if stored.eval_id == self.stored.eval_id:
                break
            newer = self._read(stored)
            has_the_same_models = self.settings.models in (newer.settings.models, [None])
            if has_the_same_models and self.stored.eval_id in newer.settings.resumed:
                return newer
        return None

    @property
    def lineage(self) -> list[str]:
        """The ids of the evals that this one went on from, and its own."""
        return [*self.settings.resumed, self.stored.eval_id]

    def suite_for(self, suite: Suite, *, is_for_runs: bool) -> Suite:
        """Returns the suite with the keys that the eval's caller replaced, unless this caller replaces them too."""
        if suite.source.file is None or self.settings.changes.keys() <= suite.changes.keys():
            return suite
        return read_suite(suite.source.file, self.settings.changes | suite.changes, is_for_runs=is_for_runs)

    def complete_request(self, request: Request, suite: Suite) -> Request:
        """Returns the request with this eval's ablations and live tools, and with what else it leaves unsaid."""
        request = replace(
            request,
            without=[*self.settings.without, *request.without],
            live_tools=[*self.settings.live_tools, *request.live_tools],
        )
        if not (request.record or request.replay or request.only_checks_labels):
            request = replace(request, record=self.settings.record, replay=self.settings.replay)
        if request.model is None and not request.runs:
            judges_too = suite.spec.judge is None and any(evaluator.needs_judge for evaluator in suite.evaluators)
            request = replace(request, model=self._model(is_needed=judges_too or not request.only_checks_labels))
        return request

    def carry_settings_on(self, settings: Settings, *, only_checks_labels: bool) -> Settings:
        """Returns the settings of the eval that goes on from this one. Raises InputError if this is its baseline."""
        if only_checks_labels:
            settings = self.settings.model_copy(update={"baseline": settings.baseline})
        if settings.baseline in self.lineage and settings.stamp == self.settings.stamp:
            raise InputError(
                "The baseline is the eval that is resumed, so it would be compared with itself. Name another."
            )
        return settings.model_copy(update={"resumed": self.lineage})

    def can_go_on_with(self, settings: Settings) -> bool:
        """Tells whether this eval is unfinished, and would have the same cases with those settings."""
        return not self.stored.has_ended and settings.stamp == self.settings.stamp

    def _model(self, *, is_needed: bool) -> Any:
        """Returns the eval's models as `model` takes them. Raises InputError if one that is needed was an object."""
        models = self.settings.models
        if "" in models and is_needed:
            raise InputError("The eval was given its model as an object, which cannot be stored. Pass `model` again.")
        if "" in models or models == [override_name(None)]:
            return None
        return models

    def baseline(self) -> Baseline | None:
        name = self.settings.baseline
        if name is None:
            return None
        if self.keeps_baseline:
            return Baseline(name, list(map(Case.model_validate, self.stored.baseline.cases().values())))
        try:
            return read_baseline(name, self.stored.database)
        except InputError:
            raise InputError(f"The eval's baseline, {name}, is not here any more. Name one with --baseline.") from None


def _settings_in_format_2(stored: StoredEval, summary: dict[str, Any]) -> Settings:
    """Works out the settings of an eval in format 2, which kept none. Its figures and cases tell most of them."""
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


def choose_baseline(given: Any, suite: Suite, database: Database, resumed: Resumed | None) -> Baseline | None:
    """Returns the baseline that the caller names, or else that of the eval which is resumed."""
    if isinstance(given, Evaluation):
        return Baseline(given.eval_id, given.scenarios)
    if given not in (None, "last"):
        return read_baseline(given, database)
    inherited = resumed.baseline() if resumed else None
    if inherited:
        return inherited
    if given is None:
        return None
    for earlier in StoredEval.of_suite(database, suite.name):
        if earlier.has_ended and (resumed is None or earlier.eval_id not in resumed.lineage):
            return read_baseline(earlier.eval_id, database)
    other = "other " if resumed else ""
    raise InputError(
        f"No {other}eval of the suite {suite.name} has ended here, so there is no last one to compare with."
    )
