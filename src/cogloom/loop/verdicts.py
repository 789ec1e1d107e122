"""Turns a proposal into an evaluator's update and route, and keeps the two agreed when a route is forced."""

from collections.abc import Collection, Mapping

from cogloom.core.context import Context
from cogloom.core.events import VisitFinished
from cogloom.core.state import State, Update
from cogloom.core.transcript import Round, Ruling
from cogloom.core.verdict import UNRATED, Proposal, Recommendation, Verdict
from cogloom.core.workspace import Workspace
from cogloom.loop.action_rules import rule_on_action
from cogloom.loop.rules import Policy, Rule, decide
from cogloom.loop.view import remark_on


def judge(
    state: State,
    ctx: Context,
    proposal: Proposal | None,
    *,
    min_confidence: float = 0.7,
    off: Collection[Rule] = (),
    rates: bool = True,
) -> Update:
    """Holds a proposal to the rules that are not `off` and to `limits.replans`. None is one that could not be read.

    If an action waits, the verdict is on that. Unless it `rates`, the verdict claims no confidence in the work.
    """
    work = Workspace.of(state)
    if proposed := work.transcript.proposed:
        verdict = rule_on_action(proposal, work)
        return _ruled(proposed, verdict, work)
    verdict, progress = decide(proposal, work, Policy(min_confidence, ctx.limits.replans, off, rates))
    update = {
        "verdict": verdict,
        "contradictions": verdict.contradictions,
        "progress": progress,
        "route": verdict.recommendation.lower(),
    }
    if UNRATED not in verdict.rules:
        update["confidence"] = verdict.confidence
    if verdict.recommendation in ("REPLAN", "ESCALATE") or verdict.wrong_actions:
        update["cogloom_transcript"] = [remark_on(work, "note", _review_in(verdict, work))]
    return update


def _ruled(proposed: Round, verdict: Verdict, work: Workspace) -> Update:
    ruling = Ruling(
        step=proposed.step,
        round=proposed.called.round,
        recommendation=verdict.recommendation,
        reason=verdict.progress_assessment,
    )
    route = _route_of_action(verdict.recommendation.lower())
    update = {"verdict": verdict, "cogloom_transcript": [ruling], "route": route}
    if verdict.wrong_actions:
        told = list(dict.fromkeys([*work.progress.wrong_actions, *verdict.wrong_actions]))
        update["progress"] = work.progress.model_copy(update={"wrong_actions": told})
    return update


def unjudged_verdict(work: Workspace, recommendation: Recommendation, rule: str, why: str) -> Update:
    """Returns the update of a verdict that needed no judgement."""
    verdict = Verdict(
        recommendation=recommendation,
        proposed=recommendation,
        rules=[rule],
        confidence=work.confidence,
        confidence_delta=0,
        progress_assessment=why,
        consistency_check=None,
        contradictions=work.contradictions,
    )
    progress = work.progress.model_copy(update={"judged": len(work.findings)})
    return {"verdict": verdict, "progress": progress, "route": recommendation.lower()}


def _route_of_action(route: str) -> str:
    """An escalated call goes back to its executor, where the gate puts it to an operator."""
    return "continue" if route == "escalate" else route


def _review_in(verdict: Verdict, work: Workspace) -> str:
    lines = [verdict.feedback or verdict.progress_assessment or "The task is not settled."]
    if work.reply:
        lines.append("The reply above was not sent.")
    if verdict.unsupported:
        lines.append(f"The evidence does not bear out: {', '.join(f'#{name}' for name in verdict.unsupported)}")
    lines += [f"Not done: {part}" for part in verdict.missing]
    lines += [f"Open contradiction: {text}" for text in verdict.contradictions]
    lines += [f"This will be added to the reply, so do not repeat it: {text}" for text in verdict.wrong_actions]
    return "\n".join(lines)


def reroute_visit(
    finished: VisitFinished, route: str, routes: Mapping[str, str | list[str]], why: str
) -> VisitFinished:
    update = finished.update
    verdict = update.get("verdict", {})
    if verdict.get("action"):
        if route != verdict["recommendation"].lower():
            update = _ruled_as_if(update, route, why)
        route = _route_of_action(route)
    elif route != finished.route:
        update = _as_if(update, route, why)
    changes: dict[str, object] = {"route": route, "next": routes[route], "update": update, "error": None}
    if "approved" in routes:
        changes["declined"] = route != "approved"
    return finished.model_copy(update=changes)


def _ruled_as_if(update: Update, route: str, why: str) -> Update:
    """The evaluator's reason was for another verdict."""
    ruled = {"recommendation": route.upper(), "reason": ""}
    return update | {
        "verdict": update["verdict"] | {"recommendation": route.upper(), "rules": [why]},
        "cogloom_transcript": [
            entry | ruled if entry["kind"] == "ruling" else entry for entry in update["cogloom_transcript"]
        ],
    }


def _as_if(update: Update, route: str, why: str) -> Update:
    """What follows reads the verdict and its counters, so they must agree with the route."""
    update = {key: value for key, value in update.items() if key != "escalation"}
    if "verdict" not in update or "progress" not in update:
        return update
    verdict = update["verdict"]
    progress = update["progress"]
    replans = progress["replans"] - (verdict["recommendation"] == "REPLAN") + (route == "replan")
    if route in ("continue", "terminate") and not verdict.get("wrong_actions"):
        update.pop("cogloom_transcript", None)
    return update | {
        "verdict": verdict | {"recommendation": route.upper(), "rules": [why]},
        "progress": progress | {"replans": max(replans, 0)},
    }
