"""Turns a proposal into an evaluator's update and route, and keeps the two agreed when a route is forced."""

from collections.abc import Collection, Mapping

from cogloom.core.context import Context
from cogloom.core.events import VisitFinished
from cogloom.core.state import State, Update
from cogloom.core.verdict import Proposal
from cogloom.core.workspace import Workspace
from cogloom.loop.rules import Policy, Rule, decide


def judge(
    state: State, ctx: Context, proposal: Proposal | None, *, min_confidence: float = 0.7, off: Collection[Rule] = ()
) -> Update:
    """Holds a proposal to the rules that are not `off` and to `limits.replans`. None is one that could not be read."""
    verdict, progress = decide(proposal, Workspace.of(state), Policy(min_confidence, ctx.limits.replans, off))
    return {
        "verdict": verdict,
        "confidence": verdict.confidence,
        "contradictions": verdict.contradictions,
        "progress": progress,
        "route": verdict.recommendation.lower(),
    }


def rerouted(finished: VisitFinished, route: str, routes: Mapping[str, str | list[str]], why: str) -> VisitFinished:
    update = finished.update if route == finished.route else _as_if(finished.update, route, why)
    changes: dict[str, object] = {"route": route, "next": routes[route], "update": update, "error": None}
    if "approved" in routes:
        changes["declined"] = route != "approved"
    return finished.model_copy(update=changes)


def _as_if(update: Update, route: str, why: str) -> Update:
    """What follows reads the verdict and its counters, so they must agree with the route."""
    update = {key: value for key, value in update.items() if key != "escalation"}
    if "verdict" not in update or "progress" not in update:
        return update
    verdict, progress = update["verdict"], update["progress"]
    replans = progress["replans"] - (verdict["recommendation"] == "REPLAN") + (route == "replan")
    return update | {
        "verdict": verdict | {"recommendation": route.upper(), "rules": [why]},
        "progress": progress | {"replans": replans},
    }
