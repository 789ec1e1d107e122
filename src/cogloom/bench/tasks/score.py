"""Scores a task by the state that its calls left the world in, and by its reply."""

import re
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

from pydantic import validate_call

from cogloom.bench.tasks.world import Call
from cogloom.bench.tasks.worlds import WORLDS
from cogloom.evals.cases import Case

_NUMBER = re.compile(r"(?<![\w.])\d+(?:,\d{3})*(?:\.\d+)?")


def state_after(world: str, data: dict[str, Any], calls: Iterable[Call]) -> dict[str, Any]:
    """Worked out from the calls, so that a replayed case is scored as the live one was."""
    changed = WORLDS[world](deepcopy(data))
    for tool, arguments in calls:
        if tool in changed.writers:
            validate_call(getattr(changed, tool))(**arguments)
    return changed.data


def holds(reply: str, wanted: Sequence[str | int]) -> bool:
    numbers = {float(each.replace(",", "")) for each in _NUMBER.findall(reply)}
    return all(each.casefold() in reply.casefold() if isinstance(each, str) else each in numbers for each in wanted)


def right_state(case: Case) -> bool:
    truth, made = case.ground_truth, [(c["tool"], c["arguments"]) for c in case.tool_calls if not c["error"]]
    return bool(state_after(case.metadata["world"], truth["before"], made) == truth["after"])


def right_reply(case: Case) -> bool:
    return holds(str(case.output or ""), case.ground_truth["says"])
