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
    roles = Roles(override).within(program)
    limits = program.spec.limits
    calls = int(_price_graph(program, roles, _CALLS, limits.model_calls, limits.visits))
    if not calls:
        return WorstCase(0, 0)
    tokens = _price_graph(program, roles, _TOKENS, limits.tokens, limits.visits)
    call_sizes = [_most_tokens_per_call(model) for _, model in roles.callers(program)]
    if any(node.foreign for graph in program.walk() for node in graph.nodes.values()):
        call_sizes.append(math.inf)
    return WorstCase(calls, int(min(tokens, calls * max(call_sizes, default=0))))


def _most_tokens_per_call(model: object) -> float:
    """Returns the most tokens that one call to a model can use.

    A call's prompt and reply together fit its model's window. With no cap set, it may be sent twice.
    """
    if not isinstance(model, ModelSpec) or not model.window:
        return math.inf
    if "max_tokens" in model.request.body() or str(model.model).startswith("local:"):
        return model.window
    return 2 * model.window


@dataclass(frozen=True)
class _Unit:
    """What a price is counted in."""

    limit: str  # The key under `limits` that bounds it.
    per_call: Callable[[object], float]  # The most that one call to a model can use.


_CALLS = _Unit("model_calls", lambda _: 1)
_TOKENS = _Unit("tokens", _most_tokens_per_call)


def _price_graph(program: Program, roles: Roles, unit: _Unit, cap: float, visits: int) -> float:
    """Returns the price of the dearest walk from the start that the limit on visits allows, up to `cap`."""
    prices = {}
    successors = {}
    for name, node in program.nodes.items():
        one_try = _price_one_try(node, program, roles, unit, cap, visits)
        items = node.spec.each.max if node.spec.each else 1
        prices[name] = min(cap, one_try * items * (1 + node.spec.retry))
        successors[name] = {target for _, target in node.spec.edges if target in program.nodes}
    if program.joins.splits:
        return min(cap, _price_with_branches(prices, successors, visits))
    return _price_dearest_walk(program.starts, prices, successors, cap, visits)


def _price_one_try(node: BoundNode, program: Program, roles: Roles, unit: _Unit, cap: float, visits: int) -> float:
    """Returns the most that a node can use in one try, for one item."""
    if isinstance(node.body, Program):
        child = node.body
        child_limits = child.spec.limits.model_dump(exclude_unset=True)
        child_cap = min(child_limits.get(unit.limit, cap), cap)
        return _price_graph(child, roles.within(child, node), unit, child_cap, child_limits.get("visits", visits))
    if _may_call_a_graph(node, program):
        return cap  # A model may call a tool any number of times in one round.
    if node.model_calls == 0:
        return 0
    models = roles.in_turn(node)
    is_small = isinstance(models[0], ModelSpec) and models[0].is_small
    calls = node.most_calls(is_small=is_small) or math.inf
    return calls * sum(map(unit.per_call, models))


def _price_dearest_walk(
    starts: tuple[str, ...], prices: dict[str, float], successors: dict[str, set[str]], cap: float, visits: int
) -> float:
    edge_count = sum(map(len, successors.values()))
    steps = min(visits, max(len(prices) + 1, _WORK // (1 + edge_count)))
    dearest = {name: prices[name] for name in starts}  # For each node, the dearest walk so far that ends on it.
    for _ in range(steps - 1):
        longer = dict(dearest)
        for name, spent in dearest.items():
            for target in successors[name]:
                longer[target] = max(longer.get(target, 0), min(cap, spent + prices[target]))
        if longer == dearest:
            return max(dearest.values())
        dearest = longer
    return min(cap, max(dearest.values()) + (visits - steps) * max(prices.values()))


def _price_with_branches(prices: dict[str, float], successors: dict[str, set[str]], visits: int) -> float:
    """Adds up the dearest visits that the limit allows. Branches wait for each other, so only a loop repeats a node."""
    ahead = {name: reachable(targets, successors) for name, targets in successors.items()}
    in_a_loop = [name for name in ahead if name in ahead[name]]
    repeatable = {later for name in in_a_loop for later in ahead[name]}
    repeat_price = max((prices[name] for name in repeatable), default=0)
    dearer_prices = [price for name, price in prices.items() if name not in repeatable and price > repeat_price]
    dearer_prices.sort(reverse=True)
    return sum(dearer_prices[:visits]) + repeat_price * max(0, visits - len(dearer_prices))


def _may_call_a_graph(node: BoundNode, program: Program) -> bool:
    return node.takes_context and any(
        node.spec.tools is None or name in node.spec.tools for name in program.called_graphs
    )
