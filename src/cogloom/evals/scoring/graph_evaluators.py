"""Evaluators of how the graph got to its answer. One that is given nothing to expect does not apply."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cogloom.evals.scoring.cases import Case
from cogloom.util.frozen import OneOrMore
from cogloom.util.values import as_text, shorten

Wanted = Annotated[list[Any], OneOrMore] | None


def _judged(seen: Sequence[Any], fits: Callable[[Any, Any], bool], shown: str, **wanted: Any) -> dict[str, Any] | None:
    def follows(these: list[Any]) -> bool:
        rest = iter(seen)
        return all(any(fits(each, item) for item in rest) for each in these)

    checks: dict[str, Callable[[list[Any]], bool]] = {
        "exact": lambda these: len(these) == len(seen) and all(map(fits, these, seen)),
        "in_order": follows,
        "includes": lambda these: all(follows([each]) for each in these),
        "excludes": lambda these: not any(follows([each]) for each in these),
    }
    if not (given := {name: these for name, these in wanted.items() if these is not None}):
        return None
    broken = [f"{name} {as_text(these)}" for name, these in given.items() if not checks[name](these)]
    return {"score": not broken, "reason": f"Wanted {broken[0]}, and got: {shorten(shown, 400)}" if broken else None}


def path(
    case: Case, in_order: Wanted = None, exact: Wanted = None, includes: Wanted = None, excludes: Wanted = None
) -> Any:
    wanted = {"in_order": in_order, "exact": exact, "includes": includes, "excludes": excludes}
    return _judged(case.path, lambda each, name: str(each) == name, ", ".join(case.path), **wanted)


def verdicts(
    case: Case, in_order: Wanted = None, exact: Wanted = None, includes: Wanted = None, excludes: Wanted = None
) -> Any:
    wanted = {"in_order": in_order, "exact": exact, "includes": includes, "excludes": excludes}
    return _judged(
        case.verdicts, lambda each, name: str(each).upper() == name, ", ".join(case.verdicts) or "none", **wanted
    )


def tool_calls(
    case: Case, in_order: Wanted = None, exact: Wanted = None, includes: Wanted = None, excludes: Wanted = None
) -> Any:
    """A call is a tool's name, or {tool, arguments} with those arguments that matter."""

    def fits(each: Any, call: dict[str, Any]) -> bool:
        each = each if isinstance(each, dict) else {"tool": each}
        if unknown := each.keys() - {"tool", "arguments"}:
            raise ValueError(f'an expected call has "tool" and "arguments", not "{unknown.pop()}"')
        is_named = each.get("tool") in (call["tool"], call["tool"].partition("__")[2])
        return is_named and all(call["arguments"].get(key) == value for key, value in each.get("arguments", {}).items())

    wanted = {"in_order": in_order, "exact": exact, "includes": includes, "excludes": excludes}
    shown = ", ".join(f"{call['tool']}({as_text(call['arguments'])})" for call in case.tool_calls)
    return _judged(case.tool_calls, fits, shown or "no call", **wanted)


def cost(
    case: Case,
    max_model_calls: int | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    max_seconds: float | None = None,
) -> Any:
    limits = {"model_calls": max_model_calls, "tokens": max_tokens, "cost": max_cost, "seconds": max_seconds}
    if not (given := {key: most for key, most in limits.items() if most is not None}):
        return None
    if unknown := [key for key in given if case.usage.get(key) is None]:
        raise ValueError(f"the run's {unknown[0]} is not known. For a cost, give the model a price")
    over = [f"{key} was {case.usage[key]:g}, over {most:g}" for key, most in given.items() if case.usage[key] > most]
    return {"score": not over, "reason": "; ".join(over) or None}
