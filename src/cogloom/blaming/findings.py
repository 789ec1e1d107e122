"""What an inquiry finds out about one case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.blaming.points import Point
from cogloom.evals.reports.statistics import interval
from cogloom.util.frozen import Frozen

_INTERVAL_OF_ONE = (0.2065, 1.0)  # Wilson's, for one rescue in one try.


class Try(Frozen):
    rescued: bool | None  # None if it could not be scored.
    is_better: bool = False
    run_id: str | None = None
    why: str | None = None


@dataclass(frozen=True)
class Cause:
    """The visit at which an intervention rescues a case."""

    point: Point
    intervention: str  # "resample", "retry", "model" or "route".
    tries: Sequence[Try]
    route: str | None = None
    is_in_an_app: bool = False  # The case's whole graph is a LangGraph app.

    @property
    def visited_node(self) -> str:
        """The node that a picture marks. For a call of an app's sub-agent, it is the node that ran the sub-agent."""
        point = self.point
        node = point.caller or str(point.visit.node)
        return node.removeprefix(f"{point.visit.node}/") if self.is_in_an_app else node

    def as_json(self) -> dict[str, Any]:
        scores = [float(attempt.rescued) for attempt in self.tries if attempt.rescued is not None]
        data = self.point.describe_place(is_app_alone=self.is_in_an_app) | {
            "intervention": self.intervention,
            "effect": round(sum(scores) / len(scores), 4),
            "interval": interval([[score] for score in scores]) or _INTERVAL_OF_ONE,
            "tries": len(scores),
            "run_id": next(attempt.run_id for attempt in self.tries if attempt.rescued),
        }
        if self.route is not None:
            data["route"] = self.route
        return data


@dataclass(frozen=True)
class Regret:
    """How often the routes that a visit did not take scored better."""

    point: Point
    tries: dict[str, list[Try]]  # By route, those that could be scored.

    def as_json(self) -> dict[str, Any]:
        others = {
            route: {"tries": len(tries), "better": sum(attempt.is_better for attempt in tries)}
            for route, tries in self.tries.items()
        }
        regret = max(counts["better"] / counts["tries"] for counts in others.values())
        place = self.point.describe_place(is_app_alone=False)
        return place | {"route": self.point.route, "regret": round(regret, 4), "others": others}


@dataclass(frozen=True)
class Diagnosis:
    cause: Cause | None
    reason: str | None = None  # Why there is no cause.
    regrets: Sequence[Regret] = ()
    is_finished: bool = True  # False if the budget ran out.

    def as_json(self) -> dict[str, Any]:
        return {
            "cause": self.cause.as_json() if self.cause else None,
            "reason": self.reason,
            "regrets": [regret.as_json() for regret in self.regrets],
            "finished": self.is_finished,
        }
