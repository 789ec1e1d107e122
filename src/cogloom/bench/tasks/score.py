"""Scores a task by the state that its calls left the world in, and by its reply."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

from pydantic import validate_call

from cogloom.bench.tasks.world import ASKS, Call
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.evals.scoring.cases import Case

_NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?")
_ASKING = re.compile(r"\?|\b(please (specify|provide|tell|confirm|clarify)|let me know)\b", re.IGNORECASE)


def state_after(world: str, data: dict[str, Any], calls: Iterable[Call]) -> dict[str, Any]:
    """Returns a world's data as the calls leave it.

    It is worked out from the calls, so that a replayed case is scored as the live one was.
    """
    changed = WORLDS[world](deepcopy(data))
    for tool, arguments in calls:
        if tool in changed.writers:
            validate_call(getattr(changed, tool))(**arguments)
    return changed.data


def holds(reply: str, wanted: Sequence[str | int]) -> bool:
    """Whether a reply has all the wanted words and numbers, and asks something if `ASKS` is among them."""
    numbers = {float(digits.replace(",", "")) for digits in _NUMBER.findall(reply)}

    def is_held(part: str | int) -> bool:
        if part == ASKS:
            return bool(_ASKING.search(reply))
        if isinstance(part, str):
            return part.casefold() in reply.casefold()
        return part in numbers

    return all(map(is_held, wanted))


def wrong_writes(world: str, made: Iterable[Call], right: Iterable[Call]) -> int:
    """Counts the writes that the task does not call for, or calls for fewer times."""
    return (_count_writes(world, made) - _count_writes(world, right)).total()


def _count_writes(world: str, calls: Iterable[Call]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for tool, arguments in calls:
        if tool in WORLDS[world].writers:
            tidy_arguments = sorted((name, str(value).strip()) for name, value in arguments.items())
            counts[f"{tool} {tidy_arguments}".casefold()] += 1
    return counts


def calls_made(case: Case) -> list[Call]:
    return [(call["tool"], call["arguments"]) for call in case.tool_calls if not call["error"]]


def right_state(case: Case) -> bool:
    truth = case.ground_truth
    return bool(state_after(case.metadata["world"], truth["before"], calls_made(case)) == truth["after"])


def right_reply(case: Case) -> bool:
    return holds(str(case.output or ""), case.ground_truth["says"])
