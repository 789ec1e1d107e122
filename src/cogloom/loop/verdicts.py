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
    """Applies the rules to an evaluator's proposal, and returns the evaluator's update, with its verdict and route.

    The verdict is on the action that waits, if one does, and otherwise on the new findings. A proposal of None is one
    that could not be read. The rules in `off` are skipped. With `rates` false, the verdict claims no confidence.
    """
    work = Workspace.of(state)
    proposed = work.transcript.proposed
    if proposed:
        verdict = rule_on_action(proposal, work)
        return _update_for_action(proposed, verdict, work)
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
        update["cogloom_transcript"] = [remark_on(work, "note", _note_for_next_node(verdict, work))]
    return update


def _update_for_action(proposed: Round, verdict: Verdict, work: Workspace) -> Update:
    """Returns the update of a verdict on an action. Its ruling in the transcript clears or drops the calls."""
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
    """Returns the route for a verdict on an action. An escalated call goes back to its executor, and waits there."""
    return "continue" if route == "escalate" else route


def _note_for_next_node(verdict: Verdict, work: Workspace) -> str:
    """Returns what a verdict found wrong, as text for the planner or the executor that comes next."""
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
    """Returns a visit's end as if it had taken `route`, for a fork or a probe. A verdict in it is changed to agree.

    `why` is recorded as the rule behind that verdict.
    """
    update = finished.update
    verdict = update.get("verdict", {})
    if verdict.get("action"):  # Its route is not always its recommendation, so the recommendation is compared.
        if route != verdict["recommendation"].lower():
            update = _with_forced_ruling(update, route, why)
        route = _route_of_action(route)
    elif route != finished.route:
        update = _with_forced_verdict(update, route, why)
    changes: dict[str, object] = {"route": route, "next": routes[route], "update": update, "error": None}
    if "approved" in routes:  # The node is a review, where any other route stands for a person's no.
        changes["declined"] = route != "approved"
    return finished.model_copy(update=changes)


def _with_forced_ruling(update: Update, route: str, why: str) -> Update:
    """Returns the update of a verdict on an action, changed to `route`. Its reason goes, being for another verdict."""
    ruled = {"recommendation": route.upper(), "reason": ""}
    return update | {
        "verdict": update["verdict"] | {"recommendation": route.upper(), "rules": [why]},
        "cogloom_transcript": [
            entry | ruled if entry["kind"] == "ruling" else entry for entry in update["cogloom_transcript"]
        ],
    }


def _with_forced_verdict(update: Update, route: str, why: str) -> Update:
    """Returns an update whose verdict and counters agree with `route`, since the nodes that follow read them."""
    update = {key: value for key, value in update.items() if key != "escalation"}
    if "verdict" not in update or "progress" not in update:  # The node is no evaluator.
        return update
    verdict = update["verdict"]
    progress = update["progress"]
    replans = progress["replans"]
    if verdict["recommendation"] == "REPLAN":
        replans -= 1
    if route == "replan":
        replans += 1
    if route in ("continue", "terminate") and not verdict.get("wrong_actions"):
        update.pop("cogloom_transcript", None)  # Its note of what was wrong no longer applies.
    return update | {
        "verdict": verdict | {"recommendation": route.upper(), "rules": [why]},
        "progress": progress | {"replans": max(replans, 0)},
    }
