"""The most that one run can cost, from the graph's shape and its limits."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from cogloom.models.spec import ModelSpec
from cogloom.spec.check_edges import reachable
from cogloom.spec.model_roles import Roles
from cogloom.spec.program import BoundNode, Program

# A longer walk than this is extended at the price of the dearest node, which can only overstate it.
_WORK = 200_000


@dataclass(frozen=True)
class WorstCase:
    model_calls: int
    tokens: int


def worst_case(program: Program, override: ModelSpec | None) -> WorstCase:
    roles, limits = Roles(override).within(program), program.spec.limits
    calls = int(_most(program, roles, "model_calls", lambda _: 1, limits.model_calls, limits.visits))
    tokens = _most(program, roles, "tokens", _window, limits.tokens, limits.visits) if calls else 0
    windows = [_window(model) for _, model in roles.callers(program)]
    windows += [math.inf for each in program.walk() for node in each.nodes.values() if node.foreign]
    return WorstCase(calls, int(min(tokens, calls * max(windows, default=0))) if calls else 0)


def _window(model: object) -> float:
    """A call's prompt and reply together fit its model's window. With no cap set, it may be sent twice."""
    if not isinstance(model, ModelSpec) or not model.window:
        return math.inf
    return model.window * (1 if "max_tokens" in model.request.body() or str(model.model).startswith("local:") else 2)


def _most(
    program: Program, roles: Roles, limit: str, per_call: Callable[[object], float], cap: float, visits: int
) -> float:
    """The dearest walk from the start that the limit on visits allows."""

    def price(node: BoundNode) -> float:
        if isinstance(child := node.body, Program):
            own = child.spec.limits.model_dump(exclude_unset=True)
            once = _most(
                child,
                roles.within(child, node),
                limit,
                per_call,
                min(own.get(limit, cap), cap),
                own.get("visits", visits),
            )
        elif _may_call_a_graph(node, program):
            once = cap
        elif node.model_calls == 0:
            once = 0
        else:
            models = roles.in_turn(node)
            is_small = isinstance(models[0], ModelSpec) and models[0].is_small
            once = (node.most_calls(is_small=is_small) or math.inf) * sum(map(per_call, models))
        return min(cap, once * (node.spec.each.max if node.spec.each else 1) * (1 + node.spec.retry))

    prices = {name: price(node) for name, node in program.nodes.items()}
    successors = {name: {t for _, t in node.spec.edges if t in prices} for name, node in program.nodes.items()}
    if program.joins.splits:
        return min(cap, _with_branches(prices, successors, visits))
    steps = min(visits, max(len(prices) + 1, _WORK // (1 + sum(map(len, successors.values())))))
    dearest = {name: prices[name] for name in program.starts}  # For each node, the dearest walk so far that ends on it.
    for _ in range(steps - 1):
        longer = dict(dearest)
        for name, spent in dearest.items():
            for target in successors[name]:
                longer[target] = max(longer.get(target, 0), min(cap, spent + prices[target]))
        if longer == dearest:
            return max(dearest.values())
        dearest = longer
    return min(cap, max(dearest.values()) + (visits - steps) * max(prices.values()))


def _with_branches(prices: dict[str, float], successors: dict[str, set[str]], visits: int) -> float:
    """The dearest visits that the limit allows. Since branches wait for each other, only a loop repeats a node."""
    ahead = {name: reachable(targets, successors) for name, targets in successors.items()}
    repeated = {later for name in ahead if name in ahead[name] for later in ahead[name]}
    again = max((prices[name] for name in repeated), default=0)
    once = sorted((price for name, price in prices.items() if name not in repeated and price > again), reverse=True)
    return sum(once[:visits]) + again * max(0, visits - len(once))


def _may_call_a_graph(node: BoundNode, program: Program) -> bool:
    """A model may call a tool any number of times in one round."""
    return node.takes == 2 and any(node.spec.tools is None or name in node.spec.tools for name in program.called_graphs)
