"""Finds the cause of one failing case."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from itertools import accumulate
from typing import Any

from cogloom.blaming.forks import Forks, Unscored, calls_of
from cogloom.blaming.points import Point, points_of, redone_from
from cogloom.blaming.search import Search
from cogloom.evals.playing.allowance import Allowance, OutOfBudget
from cogloom.evals.reports.comparisons import merit
from cogloom.evals.reports.statistics import interval
from cogloom.evals.scoring.cases import Case
from cogloom.util.frozen import Frozen
from cogloom.util.values import shorten

_ROUTE_TRIES = 3


class Try(Frozen):
    rescued: bool | None  # None if it could not be scored.
    is_better: bool = False
    run_id: str | None = None
    why: str | None = None


def has_failed(case: Case) -> bool:
    return bool(case.error) or any(result.passed is False for result in case.results)


class Inquiry:
    def __init__(
        self, forks: Forks, most: int, earlier: dict[str, Any], keep: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """`earlier` has the tries by name, and gains those that are made. The same tries lead to the same next one."""
        self._forks, self._most, self._tries, self._keep = forks, most, earlier, keep
        self._points, self._taken = points_of(forks.runs, forks.program), list[Try]()
        self._counts = Counter[str]()

    async def outcome(self, stronger: Any = None, label: str = "") -> dict[str, Any]:
        """`label` tells the stronger model's tries from those of another."""
        try:
            at, cause = await self._by_redoing(self._forks.options.model, "resample")
            if cause is None and stronger is not None:
                at, cause = await self._by_redoing(stronger, "model", label)
            cause, regrets = await self._by_rerouting(at, cause)
        except OutOfBudget:
            return {"cause": None, "reason": "The budget ran out.", "regrets": [], "finished": False}
        return {"cause": cause, "reason": None if cause else self._why_none(), "regrets": regrets, "finished": True}

    async def _by_redoing(self, model: Any, kind: str, label: str = "") -> tuple[int, dict[str, Any] | None]:
        points = self._points
        costs = list(accumulate(point.model_calls or 0.2 for point in reversed(points)))[::-1]
        search = Search(redone_from(points, self._forks.runs), [cost + 1 for cost in costs], self._most)
        tries: list[list[Try]] = [[] for _ in points]
        while (at := search.next()) is not None:
            tries[at].append(await self._try(points[at], f"{kind}{label}", model))
            search.outcomes[at].append(tries[at][-1].rescued)
        if (at := search.cause) is None:
            return 0, None
        return at, _cause(points[at], "retry" if points[at].has_a_failed_call and kind != "model" else kind, tries[at])

    async def _by_rerouting(self, start: int, cause: dict[str, Any] | None) -> tuple[Any, list[dict[str, Any]]]:
        """A choice before the cause is not tried, since even the route that it took may rescue the case.

        A route that has earlier work done again shows only that the choice missed a fault. So it is the cause only if
        there is no other. `continue` keeps all the work, and shows that the choice itself was the fault.
        """
        regrets, is_by_route = [], cause is None and sum(bool(each.rescued) for each in self._taken) < 2
        for point in (point for point in self._points[start:] if point.other_routes):
            routes = {}
            for route in point.other_routes:
                tries = [await self._try(point, f"route {route}", self._forks.options.model, route)]
                while tries[0].is_better and len(tries) < min(_ROUTE_TRIES, self._most):
                    tries.append(await self._try(point, f"route {route}", self._forks.options.model, route))
                if scored := [each for each in tries if each.rescued is not None]:
                    routes[route] = {"tries": len(scored), "better": sum(each.is_better for each in scored)}
                rescues = sum(bool(each.rescued) for each in tries) >= min(2, self._most)
                is_new = cause is None or not cause.items() >= point.place.items()
                may_be_the_cause = (is_by_route or is_new) if route == "continue" else (is_by_route and is_new)
                if rescues and may_be_the_cause:
                    cause = _cause(point, "route", tries) | {"route": route}
            if routes:
                regret = max(each["better"] / each["tries"] for each in routes.values())
                regrets.append({**point.place, "route": point.route, "regret": round(regret, 4), "others": routes})
        return cause, regrets

    async def _try(self, point: Point, how: str, model: Any, route: str | None = None) -> Try:
        self._counts[place := f"{point.turn} {point.visit.scope} {how}"] += 1
        name = f"{place} #{self._counts[place]}"
        made = Try.model_validate(self._tries[name]) if name in self._tries else await self._new(point, model, route)
        if name not in self._tries and made.rescued is not None:  # What kept a try from a score may be mended.
            self._tries[name] = made.model_dump()
            if self._keep:
                await self._keep()
        self._taken.append(made)
        return made

    async def _new(self, point: Point, model: Any, route: str | None) -> Try:
        allowance = self._forks.options.hook(Allowance)
        assert allowance
        try:
            made = None if allowance.is_spent else self._judged(await self._forks.tried(point, model, route), point)
        except Unscored as error:
            made = Try(rescued=None, why=str(error).rstrip("."))
        if made is None or (allowance.is_spent and not made.rescued):  # It may have been cut short.
            raise OutOfBudget
        return made

    def _judged(self, case: Case, point: Point) -> Try:
        original, run_id = self._forks.case, next(iter(case.run_ids[point.turn :]), None)
        due = {result.name for result in original.results if result.passed is not None or original.error}
        lacking = [result.error for result in case.results if result.error and result.name in due]
        if not has_failed(case) and lacking:
            return Try(rescued=None, run_id=run_id, why=shorten(lacking[0], 200).rstrip("."))
        directions = self._forks.suite.directions
        is_better = merit(case, directions) > merit(original, directions) + 1e-9
        return Try(rescued=not has_failed(case), is_better=is_better or not has_failed(case), run_id=run_id)

    def _why_none(self) -> str:
        if not self._points:
            return "No visit called a model, a tool or your own code."
        scored = [each for each in self._taken if each.rescued is not None]
        rescued = sum(bool(each.rescued) for each in scored)
        parts = [f"Nothing rescued it in {len(scored)} tries."] * bool(scored)
        if rescued:
            parts = [f"It was rescued in {rescued} of {len(scored)} tries, but no visit stands out. Raise --tries."]
        if void := [each.why for each in self._taken if each.rescued is None]:
            parts.append(f"{len(void)} tries could not be scored: {void[0]}.")
        failed = {call.tool for call in calls_of(self._forks.runs) if call.outcome.error}
        for tool in sorted(failed & self._forks.answered)[:1]:
            parts.append(f'A failed call of "{tool}" was not made again. Mark it `read_only`, or give it a `fixture`.')
        return " ".join(parts)


def _cause(point: Point, intervention: str, tries: Sequence[Try]) -> dict[str, Any]:
    scored = [float(each.rescued) for each in tries if each.rescued is not None]
    return {
        **point.place,
        "intervention": intervention,
        "effect": round(sum(scored) / len(scored), 4),
        "interval": interval([[each] for each in scored]) or (0.2065, 1.0),  # Wilson's, for one of one.
        "tries": len(scored),
        "run_id": next(each.run_id for each in tries if each.rescued),
    }
