"""`eval --runs --follow`: scores a graph's runs as they end, until it is cancelled. Begin with `follow_runs`."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from cogloom.engine.options import EvalCase, Host, Options
from cogloom.evals.hourly_budget import HourlyBudget
from cogloom.evals.planning import plan_following
from cogloom.evals.playing.models import prepare_eval_models
from cogloom.evals.request import Listeners, Request
from cogloom.evals.scoring.cases import Case, has_failed
from cogloom.evals.stored_runs import RunChooser, StoredRunScorer
from cogloom.evals.suites.suite import Suite
from cogloom.stores.connect import open_database
from cogloom.stores.database import RUN_PATIENCE
from cogloom.stores.evals import FOLLOWING
from cogloom.stores.record import Record
from cogloom.util.concurrency import in_parallel, invoke
from cogloom.util.errors import StoreError, Unavailable
from cogloom.util.values import digest

DEFAULT_BUDGET = 500  # Model calls in an hour.
_POLL_SECONDS = 0.5
_REST_PER_POLL = 20  # On a large store, it rests this many times as long as a look for new runs took.
_LONGEST_PAUSE = 60  # Seconds, while the judge or the store is away.
_BUDGET_SECONDS = 5  # Between looks at a budget that is spent.
_REMINDER_SECONDS = 600
_MOST_TRIES = 9  # At one run. The waits between them grow fourfold from a second, and so add up to six hours.
# A run's end may be stored this long after its time, if its process waited for the store or has a slow clock.
_LATENESS = RUN_PATIENCE + 300


@dataclass
class Followed:
    """What a follower has done so far."""

    runs: int = 0  # Those that it has scored.
    failed: int = 0  # Those of them that did not complete, or failed an evaluator.
    model_calls: int = 0


@dataclass
class _Due:
    """A run that has stopped, and may lack scores."""

    tries: int = 0
    not_before: float = 0  # By `time.monotonic`.


async def follow_runs(suite: Suite, request: Request, listeners: Listeners, followed: Followed) -> None:
    """Scores each chosen run that lacks scores, newest first, and then each run that ends. It never returns.

    It counts its work in `followed`. A wrong request or judge raises InputError before anything is scored.
    """
    tell = listeners.tell or (lambda _: None)
    record = Record(open_database())
    warnings: list[str] = []
    chooser = RunChooser(suite, request.wanted, request.sample)
    suite, variant = plan_following(suite, request, warnings)
    eval_id = FOLLOWING + digest(suite.name, chooser.wanted.graphs)  # It keeps the judge's runs out of the traffic.
    budget = HourlyBudget(DEFAULT_BUDGET if request.budget is None else request.budget, record.database, eval_id)
    options = Options(hooks=(budget,), host=Host(announce=listeners.announce), case=EvalCase(eval_id))
    models = await prepare_eval_models(suite, [variant], options, warnings)
    for warning in warnings:
        tell(f"warning: {warning}")
    tell(f"Following the runs of {', '.join(chooser.wanted.graphs)}. Ctrl-C stops it.")

    follower = _Follower(
        chooser=chooser,
        scorer=StoredRunScorer(record, models.scorer, suite.subject),
        budget=budget,
        judges=sum(evaluator.needs_judge for evaluator in suite.evaluators),
        concurrency=request.concurrency or models.concurrency,
        tell=tell,
        followed=followed,
    )
    try:
        await follower.follow()
    finally:
        followed.model_calls = budget.sent


@dataclass
class _Follower:
    chooser: RunChooser
    scorer: StoredRunScorer
    budget: HourlyBudget
    judges: int  # How many of the evaluators call a model.
    concurrency: int
    tell: Callable[[str], None]
    followed: Followed
    _due: dict[str, _Due] = field(default_factory=dict)  # By run, oldest first.
    _seen: dict[str, float] = field(default_factory=dict)  # When each run of the last look had last stopped.
    _looked_at: float = 0  # By `time.time`.
    _next_look: float = 0  # By `time.monotonic`.
    _pause: float = 0  # Seconds. It grows while the judge or the store is away.
    _away: set[str] = field(default_factory=set)  # "The judge", "The store", or both.
    _budget_told_at: float | None = None  # By `time.monotonic`.

    async def follow(self) -> None:
        while True:
            try:
                rest = await self._take_step()
            except StoreError as error:
                rest = self._back_off("The store", f"{error} Trying again until it answers.")
            await asyncio.sleep(rest)

    async def _take_step(self) -> float:
        """Looks for new runs if it is time to, and scores a few. Returns the seconds to rest before the next step."""
        if time.monotonic() >= self._next_look:
            await self._look_for_runs()
            self._recover_from("The store")
        run_ids = self._newest_due(1 if self._pause else self.concurrency)
        if run_ids and self.judges:
            await invoke(self.budget.refresh)
            run_ids = run_ids[: self.budget.left // self.judges]
            if not run_ids:
                self._tell_of_budget()
                return _BUDGET_SECONDS
        if not run_ids:
            return _POLL_SECONDS

        sent = self.budget.sent
        answered = self.budget.answered
        await in_parallel(self._score, run_ids, self.concurrency)
        if self.budget.answered > answered:
            self._recover_from("The judge")
        elif self.budget.sent > sent:
            return self._back_off("The judge", "The judge does not answer. Runs wait for it.")
        return 0

    async def _look_for_runs(self) -> None:
        """Makes each run due that has stopped since the last look."""
        began = time.monotonic()
        now = time.time()
        # A thumbs-down makes a run a failing one, however long ago it ended.
        since = 0 if self.chooser.wanted.is_failing else self._looked_at - _LATENESS
        stopped = await invoke(self.scorer.record.stopped_since, since, self.chooser.wanted)
        for run_id, updated in stopped.items():
            if self._seen.get(run_id) != updated and self.chooser.is_in_sample(run_id):
                self._due.pop(run_id, None)
                self._due[run_id] = _Due()
        self._seen = stopped
        self._looked_at = now
        self._next_look = time.monotonic() + max(_POLL_SECONDS, _REST_PER_POLL * (time.monotonic() - began))

    def _newest_due(self, most: int) -> list[str]:
        now = time.monotonic()
        ready = (run_id for run_id, due in reversed(self._due.items()) if due.not_before <= now)
        return list(islice(ready, most))

    async def _score(self, run_id: str) -> None:
        """Scores a run if it lacks scores, and leaves it due if that fails. Raises Unavailable if the store is away."""
        try:
            case = await self.scorer.score_if_lacking(run_id, self.chooser)
        except Unavailable:
            raise
        except StoreError as error:
            self._try_later(run_id, str(error))
            return
        errors = [f"{result.name}: {result.error}" for result in case.results if result.error] if case else []
        if case and errors and not case.error:
            self._try_later(run_id, errors[0])
            return
        del self._due[run_id]
        if case:
            self.followed.runs += 1
            self.followed.failed += int(has_failed(case))
            self.tell(_describe_scores(case))

    def _try_later(self, run_id: str, why: str) -> None:
        due = self._due[run_id]
        if not due.tries:
            self.tell(f"{run_id}  unscored for now. {why}")
        due.not_before = time.monotonic() + 4**due.tries
        due.tries += 1
        if due.tries >= _MOST_TRIES:
            self.tell(f"{run_id}  left unscored after {_MOST_TRIES} tries. {why}")
            del self._due[run_id]

    def _back_off(self, service: str, words: str) -> float:
        """Notes that the judge or the store is away, and returns how long to wait for it."""
        if service not in self._away:
            self.tell(words)
        self._away.add(service)
        self._pause = min(_LONGEST_PAUSE, 2 * self._pause or _POLL_SECONDS)
        return self._pause

    def _recover_from(self, service: str) -> None:
        if service in self._away:
            self.tell(f"{service} answers again.")
            self._away.remove(service)
        if not self._away:
            self._pause = 0

    def _tell_of_budget(self) -> None:
        """Says that the budget is spent, but not for each call that the passing hour gives back."""
        if self._budget_told_at is None or time.monotonic() > self._budget_told_at + _REMINDER_SECONDS:
            spent = f"The budget of {self.budget.limit:,} model calls an hour is spent."
            self.tell(f"{spent} Runs wait for it. Raise --budget, or lower --sample.")
            self._budget_told_at = time.monotonic()


def _describe_scores(case: Case) -> str:
    if case.error:
        return f"{case.id}  {case.status}, so there is nothing to score"
    words = [case.id]
    for result in case.results:
        if result.score is not None:
            words.append(f"{result.name} {result.score:.2f}{'' if result.passed else ' (failed)'}")
    return "  ".join(words)
