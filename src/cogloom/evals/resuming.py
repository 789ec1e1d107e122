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

_GIVEN_AS_AN_OBJECT = ""  # What `override_name` gives for a model that no text can name.


class Settings(Frozen):
    """How an eval was asked for. They are stored with it, so that a resume need not repeat the options."""

    models: list[str | None] = [None]  # None is the graph's own, and empty text is one that was given as an object.
    variants: list[str] = []
    without: list[str] = []
    changes: dict[str, Any] = {}  # The suite's keys that the caller replaced, such as `repeats`.
    live_tools: list[str] = []
    record: bool = False
    replay: str | None = None
    baseline: str | None = None
    resumed: list[str] = []  # The ids of the earlier evals that it went on from, oldest first.
    stamp: str = ""  # A digest of which cases it has, and of what they run on.


@dataclass(frozen=True)
class Resumed:
    """The earlier eval that `--resume` names.

    If it is unfinished and nothing has changed, the work goes on in it. Otherwise it goes on in a successor, which is
    a new eval that begins with a copy of its cases.
    """

    stored: StoredEval
    settings: Settings
    keeps_baseline: bool = True  # Format 2 kept only the baseline's name.

    @classmethod
    def find(cls, database: Database, name: str, suite: str) -> "Resumed":
        """Returns the eval to resume. Raises InputError if there is none, or if another process is running it.

        If the named eval has a successor with the same models, that is returned, so that its work is not done again.
        """
        named = cls._read(StoredEval.find(database, name, suite))
        found = named._latest_successor(suite) or named
        if found.stored.lease().is_held:
            raise InputError(f'The eval "{found.stored.eval_id}" is being run by another process.', "busy")
        return found

    @classmethod
    def _read(cls, stored: StoredEval) -> "Resumed":
        """Reads an eval's settings. They are under `asked` in its summary, unless it is in the older format 2."""
        summary = stored.summary() or {}
        if "asked" in summary:
            return cls(stored, Settings.model_validate(summary["asked"], extra="ignore"))
        return cls(stored, _settings_in_format_2(stored, summary), keeps_baseline=False)

    def _latest_successor(self, suite: str) -> "Resumed | None":
        """Returns the newest eval that went on from this one. If this one names models, it must have the same."""
        names_no_model = self.settings.models == [None]
        for stored in StoredEval.of_suite(self.stored.database, suite):  # Newest first.
            if stored.eval_id == self.stored.eval_id:
                break  # The rest are older than this one.
            newer = self._read(stored)
            is_successor = self.stored.eval_id in newer.settings.resumed
            if is_successor and (names_no_model or newer.settings.models == self.settings.models):
                return newer
        return None

    @property
    def lineage(self) -> list[str]:
        """The ids of the evals that this one went on from, and its own."""
        return [*self.settings.resumed, self.stored.eval_id]

    def complete_suite(self, suite: Suite, *, is_for_runs: bool) -> Suite:
        """Returns the suite with the keys, such as `repeats`, that were replaced when this eval was run.

        Where the present caller replaces a key too, the present value wins.
        """
        if suite.source.file is None:  # It was given in Python, so there is no file whose keys could be replaced.
            return suite
        earlier_changes = self.settings.changes
        if all(key in suite.changes for key in earlier_changes):
            return suite
        return read_suite(suite.source.file, earlier_changes | suite.changes, is_for_runs=is_for_runs)

    def complete_request(self, request: Request, suite: Suite) -> Request:
        """Returns the request, completed with the options that this eval was run with.

        This eval's `without` and `live_tools` are added to the request's. Its recording, replay and models apply only
        where the request gives none.
        """
        request = replace(
            request,
            without=[*self.settings.without, *request.without],
            live_tools=[*self.settings.live_tools, *request.live_tools],
        )
        plays_cases = not request.only_checks_labels
        if plays_cases and not request.record and not request.replay:
            request = replace(request, record=self.settings.record, replay=self.settings.replay)
        if request.model is None and not request.runs:  # An eval of stored runs takes no model.
            needs_judge = any(evaluator.needs_judge for evaluator in suite.evaluators)
            model_is_the_judge = needs_judge and suite.spec.judge is None
            request = replace(request, model=self._models_to_reuse(are_needed=plays_cases or model_is_the_judge))
        return request

    def settings_for_successor(self, settings: Settings, *, only_checks_labels: bool) -> Settings:
        """Returns the settings to store for the work that goes on from this eval, given those of the new request.

        Raises InputError if the same cases would be both the results and the baseline.
        """
        if only_checks_labels:  # The cases stay as they were played, so this eval's settings still describe them.
            settings = self.settings.model_copy(update={"baseline": settings.baseline})
        has_the_same_cases = settings.stamp == self.settings.stamp
        if has_the_same_cases and settings.baseline in self.lineage:
            raise InputError(
                "The baseline is the eval that is resumed, so it would be compared with itself. Name another."
            )
        return settings.model_copy(update={"resumed": self.lineage})

    def can_be_finished_with(self, settings: Settings) -> bool:
        """Tells whether this eval is unfinished, and would have the same cases with those settings."""
        return not self.stored.has_ended and settings.stamp == self.settings.stamp

    def _models_to_reuse(self, *, are_needed: bool) -> list[str | None] | None:
        """Returns the names of this eval's models for a Request, or None if the Request needs to name none.

        A model that was given as an object has no name. That raises InputError if the models `are_needed`.
        """
        models = self.settings.models
        if _GIVEN_AS_AN_OBJECT in models:
            if are_needed:
                raise InputError(
                    "The eval was given its model as an object, which cannot be stored. Pass `model` again."
                )
            return None
        default_model = override_name(None)  # COGLOOM_MODEL, or None for the graph's own.
        if models == [default_model]:
            return None
        return models

    def baseline(self) -> Baseline | None:
        """Returns the baseline that this eval was compared with, if it had one.

        An eval in format 2 kept only the baseline's name, so that is read again. Raises InputError if it has gone.
        """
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
    first_model = origin.get("model")
    variants = [variant["name"] for variant in summary.get("variants", ())]
    # Only the first model was stored. But an eval of several models has a variant that is named after each.
    models = [first_model]
    if variants and variants[0] == first_model:
        models = variants
    left_out_nodes = [case["without"] for case in stored.cases().values() if case.get("without")]
    return Settings(
        models=models,
        variants=variants,
        without=list(dict.fromkeys(left_out_nodes)),
        changes=origin.get("changes", {}),
        baseline=summary.get("baseline_name"),
    )


def choose_baseline(given: Any, suite: Suite, database: Database, resumed: Resumed | None) -> Baseline | None:
    """Returns the baseline to compare with. `given` is an Evaluation, an eval's id, a report's file, "last" or None.

    With "last" or None, a resumed eval keeps its own baseline, so that giving the same command again changes nothing.
    """
    if isinstance(given, Evaluation):
        return Baseline(given.eval_id, given.scenarios)
    if given not in (None, "last"):
        return read_baseline(given, database)
    inherited = resumed.baseline() if resumed else None
    if inherited:
        return inherited
    if given == "last":
        return _read_last_eval(suite, database, resumed)
    return None


def _read_last_eval(suite: Suite, database: Database, resumed: Resumed | None) -> Baseline:
    """Returns the suite's newest eval that has ended, other than those being resumed. Raises InputError if none has."""
    being_resumed = resumed.lineage if resumed else []
    for earlier in StoredEval.of_suite(database, suite.name):  # Newest first.
        if earlier.has_ended and earlier.eval_id not in being_resumed:
            return read_baseline(earlier.eval_id, database)
    other = "other " if resumed else ""
    raise InputError(
        f"No {other}eval of the suite {suite.name} has ended here, so there is no last one to compare with."
    )
