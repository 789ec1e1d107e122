"""Follows the edges from an executor to its evaluator, and on to where each verdict leads."""

from collections.abc import Callable

from cogloom.core.node import Settings
from cogloom.core.onward import Onward
from cogloom.spec.program import BoundNode, Program
from cogloom.spec.schema import Target

_HOUSEKEEPING = {"recalls", "assesses", "compacts"}


def onward_of(program: Program, name: str, is_small: Callable[[str], bool]) -> Onward:
    """Returns what the nodes that follow an executor will do with its work.

    `is_small` tells whether the node of a name has a model with the small profile.
    """
    executor = program.nodes[name]
    following = _next_to_work(program, executor.spec.next)
    if "proposes" not in executor.traits or following is None:
        return Onward()
    evaluator = program.nodes[following]
    leads_to = {route: _next_to_work(program, target) for route, target in evaluator.routes.items()}

    back = leads_to.get("continue")
    if back and _is_our_planner(program.nodes[back]):  # It lets a cleared action by.
        back = _next_to_work(program, program.nodes[back].spec.next)
    judges = "judges_actions" in evaluator.traits and back is not None and _can_carry_on(program.nodes[back], executor)
    if judges and _needs_a_capable_model(evaluator):
        judges = not is_small(following)

    replanner = leads_to.get("replan")
    plans = not evaluator.is_user_code and replanner is not None and "plans" in program.nodes[replanner].traits

    ending = leads_to.get("terminate") if evaluator.routes else following
    keeps_replies = ending is not None and _passes_replies(program, following) and _passes_replies(program, ending)
    return Onward(judges_actions=judges, plans=plans, keeps_replies=keeps_replies)


def _next_to_work(program: Program, target: Target | None) -> str | None:
    """Returns the first node on the way that is no probe and does more than keep house. None if the way divides."""
    for _ in program.nodes:
        if not isinstance(target, str) or target not in program.nodes:
            return None
        node = program.nodes[target]
        if not node.spec.probe and not _HOUSEKEEPING.intersection(node.traits):
            return target
        target = node.spec.next
    return None


def _can_carry_on(node: BoundNode, executor: BoundNode) -> bool:
    """Tells whether a node can make the calls that the executor has proposed. Usually it is the executor."""
    return "proposes" in node.traits and node.spec.tools in (None, executor.spec.tools)


def _is_our_planner(node: BoundNode) -> bool:
    return "plans" in node.traits and not node.is_user_code


def _needs_a_capable_model(node: BoundNode) -> bool:
    return any(isinstance(value, Settings) and value.needs_a_capable_model for value in node.arguments.values())


def _passes_replies(program: Program, name: str) -> bool:
    return "passes_replies" in program.nodes[name].traits
