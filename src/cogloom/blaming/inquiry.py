"""Finds the cause of one failing case."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from itertools import accumulate
from typing import Any

from cogloom.blaming.app_calls import app_calls_in
from cogloom.blaming.findings import Cause, Diagnosis, Regret, Try
from cogloom.blaming.forks import Forks, Unscored
from cogloom.blaming.points import Point, points_of, redone_from
from cogloom.blaming.search import Search
from cogloom.core.events import ModelCalled, ToolStarted
from cogloom.core.run import Run
from cogloom.evals.playing.actions import calls_of
from cogloom.evals.playing.search_budget import OutOfBudget, SearchBudget
from cogloom.evals.reports.comparisons import merit
from cogloom.evals.scoring.cases import Case, has_failed
from cogloom.util.values import shorten

_ROUTE_TRIES = 3


class Inquiry:
    """Does a case's visits again, and then tries their other routes, to see what rescues the case."""

    def __init__(
        self,
        forks: Forks,
        budget: SearchBudget,
        most_tries: int,
        saved: dict[str, Any],
        save: Callable[[], Awaitable[None]] | None = None,
        tell: Callable[[str], None] | None = None,
    ) -> None:
        """`saved` has earlier tries by name, and gains those that are made. The same tries lead to the same next one.

        `most_tries` is for one visit. `save` is called whenever `saved` has gained a try. `tell` is given a line
        about each try that is made.
        """
        self._forks = forks
        self._failed = forks.failed
        self._budget = budget
        self._most_tries = most_tries
        self._saved = saved
        self._save = save
        self._tell = tell
        self._points = points_of(forks.failed.runs, forks.program)
        self._all_tries: list[Try] = []
        self._counts = Counter[str]()

    async def diagnose(self, stronger: Any = None, label: str = "") -> Diagnosis:
        """Looks for the case's cause, with the `stronger` model too if its own rescues nothing.

        `label` tells the stronger model's tries from those of another.
        """
        try:
            cause = await self._redo_visits(self._forks.options.model, "resample")
            if cause is None and stronger is not None:
                cause = await self._redo_visits(stronger, "model", label)
            cause, regrets = await self._try_other_routes(cause)
        except OutOfBudget:
            return Diagnosis(None, "The budget ran out.", is_finished=False)
        if cause is None:
            return Diagnosis(None, self._explain_no_cause(), regrets)
        return Diagnosis(cause, None, regrets)

    async def _redo_visits(self, model: Any, intervention: str, label: str = "") -> Cause | None:
        points = self._points
        calls_from_the_end = accumulate(point.model_calls or 0.2 for point in reversed(points))
        costs = [calls + 1 for calls in calls_from_the_end][::-1]
        search = Search(redone_from(points, self._failed.runs), costs, self._most_tries)
        tries: list[list[Try]] = [[] for _ in points]
        while (at := search.choose_point()) is not None:
            attempt = await self._take_try(points[at], f"{intervention}{label}", model)
            tries[at].append(attempt)
            search.outcomes[at].append(attempt.rescued)

        at = search.cause
        if at is None:
            return None
        if points[at].has_a_failed_call and intervention != "model":
            intervention = "retry"
        return Cause(points[at], intervention, tries[at], is_in_an_app=self._forks.is_of_an_app)

    async def _try_other_routes(self, cause: Cause | None) -> tuple[Cause | None, list[Regret]]:
        """Tries the routes that were not taken, and returns the cause as it then stands, with the regrets.

        A choice before the cause is not tried, since even the route that it took may rescue the case.

        A route that has earlier work done again shows only that the choice missed a fault. So it is the cause only if
        there is no other. `continue` keeps all the work, and shows that the choice itself was the fault.
        """
        has_no_other_cause = cause is None and _count_rescues(self._all_tries) < 2
        start = self._points.index(cause.point) if cause else 0
        regrets = []
        for point in self._points[start:]:
            scored_tries = {}
            for route in point.other_routes:
                tries = await self._try_route(point, route)
                if scored := [attempt for attempt in tries if attempt.rescued is not None]:
                    scored_tries[route] = scored
                is_another_point = cause is None or cause.point is not point
                if route == "continue":
                    may_be_the_cause = has_no_other_cause or is_another_point
                else:
                    may_be_the_cause = has_no_other_cause and is_another_point
                if may_be_the_cause and _count_rescues(tries) >= min(2, self._most_tries):
                    cause = Cause(point, "route", tries, route)
            if scored_tries:
                regrets.append(Regret(point, scored_tries))
        return cause, regrets

    async def _try_route(self, point: Point, route: str) -> list[Try]:
        """Tries a route once, and a few more times if that scored better."""
        model = self._forks.options.model
        tries = [await self._take_try(point, f"route {route}", model, route)]
        while tries[0].is_better and len(tries) < min(_ROUTE_TRIES, self._most_tries):
            tries.append(await self._take_try(point, f"route {route}", model, route))
        return tries

    async def _take_try(self, point: Point, intervention: str, model: Any, route: str | None = None) -> Try:
        """Returns the next try of an intervention at a point. It is made now only if it is not saved."""
        series = f"{point.name} {intervention}"
        self._counts[series] += 1
        name = f"{series} #{self._counts[series]}"
        if name in self._saved:
            attempt = Try.model_validate(self._saved[name])
        else:
            attempt = await self._make_try(point, model, route)
            if self._tell:
                self._tell(self._describe_try(point, attempt))
            if attempt.rescued is not None:  # What kept a try from a score may be mended.
                self._saved[name] = attempt.model_dump()
                if self._save:
                    await self._save()
        self._all_tries.append(attempt)
        return attempt

    def _describe_try(self, point: Point, attempt: Try) -> str:
        place = point.describe_place(is_app_alone=self._forks.is_of_an_app)
        start = f"call {place['call']}" if point.call else f"visit {place['visit']}"
        outcome = {True: "rescued", False: "not rescued", None: "not scored"}[attempt.rescued]
        return f"Try {len(self._all_tries) + 1}, from {start} ({place['node']}): {outcome}"

    async def _make_try(self, point: Point, model: Any, route: str | None) -> Try:
        if self._budget.is_spent:
            raise OutOfBudget
        try:
            case = await self._forks.run_try(point, model, route)
            attempt = self._judge_try(case, point)
        except Unscored as error:
            attempt = Try(rescued=None, why=str(error).rstrip("."))
        if self._budget.is_spent and not attempt.rescued:  # It may have been cut short.
            raise OutOfBudget
        return attempt

    def _judge_try(self, case: Case, point: Point) -> Try:
        original = self._failed.case
        run_id = case.run_ids[point.turn] if point.turn < len(case.run_ids) else None
        is_rescued = not has_failed(case)
        due = {result.name for result in original.results if result.passed is not None or original.error}
        errors = [result.error for result in case.results if result.error and result.name in due]
        if is_rescued and errors:
            return Try(rescued=None, run_id=run_id, why=shorten(errors[0], 200).rstrip("."))
        directions = self._forks.suite.directions
        scores_higher = merit(case, directions) > merit(original, directions) + 1e-9
        return Try(rescued=is_rescued, is_better=scores_higher or is_rescued, run_id=run_id)

    def _explain_no_cause(self) -> str:
        if not self._points:
            return "No visit called a model, a tool or your own code."
        sentences = []
        unscored = [attempt for attempt in self._all_tries if attempt.rescued is None]
        scored = len(self._all_tries) - len(unscored)
        rescues = _count_rescues(self._all_tries)
        if rescues:
            sentences.append(f"It was rescued in {rescues} of {scored} tries, but no visit stands out. Raise --tries.")
        elif scored:
            sentences.append(f"Nothing rescued it in {scored} tries.")
        if unscored:
            sentences.append(f"{len(unscored)} tries could not be scored: {unscored[0].why}.")
        failed_tools = {call.tool for call in calls_of(self._failed.runs) if call.outcome.error}
        if not_retried := failed_tools & self._forks.answered:
            sentences.append(
                f'A failed call of "{min(not_retried)}" was not made again. '
                "Mark it `read_only`, or give it a `fixture`."
            )
        if not rescues and (advice := self._forks.advise_on_reads()):
            sentences.append(advice)
        hiding_tools = _find_actions_with_model_calls(self._failed.runs) - set(self._forks.options.live_tools)
        if hiding_tools:
            sentences.append(
                f'The models that "{min(hiding_tools)}" calls were never asked again, since it counts as an action. '
                "If it only runs a sub-agent, name it under `read_only`."
            )
        return " ".join(sentences)


def _count_rescues(tries: list[Try]) -> int:
    return sum(bool(attempt.rescued) for attempt in tries)


def _find_actions_with_model_calls(runs: Sequence[Run]) -> set[str]:
    names = set()
    for run in runs:
        calls = app_calls_in(run.events)
        model_calls = [call for call in calls if isinstance(call.start, ModelCalled)]
        for call in calls:
            start = call.start
            if isinstance(start, ToolStarted) and not start.read_only and any(map(call.contains, model_calls)):
                names.add(start.tool)
    return names
