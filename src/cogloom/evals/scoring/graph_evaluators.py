"""Evaluators of how the graph got to its answer. One that is given nothing to expect does not apply."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cogloom.evals.scoring.cases import Case
from cogloom.util.frozen import OneOrMore
from cogloom.util.values import as_text, shorten

Wanted = Annotated[list[Any], OneOrMore] | None


def _check_sequence(
    seen: Sequence[Any], fits: Callable[[Any, Any], bool], shown: str, wanted: dict[str, Wanted]
) -> dict[str, Any] | None:
    """Scores what was `seen` against the items that each kind of check wants. `shown` describes what was seen."""

    def has_in_order(items: list[Any]) -> bool:
        rest = iter(seen)
        return all(any(fits(item, candidate) for candidate in rest) for item in items)

    checks: dict[str, Callable[[list[Any]], bool]] = {
        "exact": lambda items: len(items) == len(seen) and all(map(fits, items, seen)),
        "in_order": has_in_order,
        "includes": lambda items: all(has_in_order([item]) for item in items),
        "excludes": lambda items: not any(has_in_order([item]) for item in items),
    }
    given = {kind: items for kind, items in wanted.items() if items is not None}
    if not given:
        return None
    broken = [f"{kind} {as_text(items)}" for kind, items in given.items() if not checks[kind](items)]
    if broken:
        return {"score": False, "reason": f"Wanted {broken[0]}, and got: {shorten(shown, 400)}"}
    return {"score": True, "reason": None}


def path(
    case: Case, in_order: Wanted = None, exact: Wanted = None, includes: Wanted = None, excludes: Wanted = None
) -> Any:
    wanted = {"in_order": in_order, "exact": exact, "includes": includes, "excludes": excludes}
    return _check_sequence(case.path, lambda item, node: str(item) == node, ", ".join(case.path), wanted)


def verdicts(
    case: Case, in_order: Wanted = None, exact: Wanted = None, includes: Wanted = None, excludes: Wanted = None
) -> Any:
    wanted = {"in_order": in_order, "exact": exact, "includes": includes, "excludes": excludes}
    shown = ", ".join(case.verdicts) or "none"
    return _check_sequence(case.verdicts, lambda item, verdict: str(item).upper() == verdict, shown, wanted)


def tool_calls(
    case: Case, in_order: Wanted = None, exact: Wanted = None, includes: Wanted = None, excludes: Wanted = None
) -> Any:
    """Checks the calls that were made. Each is wanted as a tool's name, or as {tool, arguments}."""
    wanted = {"in_order": in_order, "exact": exact, "includes": includes, "excludes": excludes}
    shown = ", ".join(f"{call['tool']}({as_text(call['arguments'])})" for call in case.tool_calls)
    return _check_sequence(case.tool_calls, _is_the_call, shown or "no call", wanted)


def _is_the_call(wanted: Any, call: dict[str, Any]) -> bool:
    """Tells whether a call is the wanted one, which lists only the arguments that matter."""
    if not isinstance(wanted, dict):
        wanted = {"tool": wanted}
    if unknown := wanted.keys() - {"tool", "arguments"}:
        raise ValueError(f'an expected call has "tool" and "arguments", not "{unknown.pop()}"')
    if wanted.get("tool") not in (call["tool"], call["tool"].partition("__")[2]):
        return False
    return all(call["arguments"].get(key) == value for key, value in wanted.get("arguments", {}).items())


def cost(
    case: Case,
    max_model_calls: int | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    max_seconds: float | None = None,
) -> Any:
    limits = {"model_calls": max_model_calls, "tokens": max_tokens, "cost": max_cost, "seconds": max_seconds}
    given = {key: most for key, most in limits.items() if most is not None}
    if not given:
        return None
    for key in given:
        if case.usage.get(key) is None:
            raise ValueError(f"the run's {key} is not known. For a cost, give the model a price")
    over = [f"{key} was {case.usage[key]:g}, over {most:g}" for key, most in given.items() if case.usage[key] > most]
    return {"score": not over, "reason": "; ".join(over) or None}


def completed(case: Case) -> dict[str, Any]:
    """Scores whether the run completed. It is the one evaluator that also scores a run which failed."""
    if case.status == "completed":
        return {"score": True, "reason": None}
    return {"score": False, "reason": case.error or f"Its status is {case.status}."}
