"""A scenario: what is said to the graph, and what is expected of it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

from pydantic import Field, ValidationError, model_serializer, model_validator

from cogloom.core.approvals import Pending
from cogloom.core.items import Name
from cogloom.util.errors import InputError, closest, suggest
from cogloom.util.frozen import Frozen, invalid, summarise
from cogloom.util.tabular import Placed
from cogloom.util.values import digest, to_json

NAMES = {
    "id": ("id", "_id", "case_id", "name"),
    "input": ("input", "inputs", "question", "prompt", "query", "user_input", "problem", "messages"),
    "ground_truth": (
        "ground_truth",
        "ground_truths",
        "expected",
        "expected_output",
        "expected_answer",
        "ideal",
        "target",
        "reference",
        "answer",
    ),
}


class Call(Frozen):
    tool: str
    arguments: dict[str, Any] = {}


class CallResult(Call):
    result: Any = None
    error: str | None = None
    native: Any = None  # What a LangChain tool returned or raised, where `result` and `error` do not say it all.


class Turn(Frozen):
    """A message, or a decision on what the run is waiting for."""

    input: Any = None
    new_thread: bool = False
    answer: str | None = None
    give_up: bool = False
    approve: bool | str = False  # A string names the tool.
    reject: bool | str = False  # A string gives the reason.
    edit: dict[str, Any] | None = None
    call: Call | None = None  # The only call that the decision is for.
    node: str | None = None  # The only node whose question or review it is for.

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return {"input": str(value)}
        if value.get("role") == "user":
            return {"input": value.get("content")}
        if value.get("approve") is False:
            return {"reject": True} | {key: value[key] for key in ("call", "node") if key in value}
        return {"input" if key == "message" else key: item for key, item in value.items()}

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (
            sum(bool(each) for each in (self.input, self.answer, self.give_up, self.approve, self.reject, self.edit))
            != 1
        ):
            raise invalid("bad-value", "a turn is a message, or one of answer, give_up, approve, reject and edit")
        if self.input and self.is_addressed:
            raise invalid("bad-value", "`call` and `node` go with a decision, and not with a message")
        return self

    @property
    def is_addressed(self) -> bool:
        return self.call is not None or self.node is not None

    def is_for(self, pending: Pending) -> bool:
        if self.call and (self.call.tool, self.call.arguments) != (pending.tool, pending.arguments):
            return False
        return self.node in (None, pending.node)

    @model_serializer(mode="wrap")
    def _without_absent_address(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        """A scenario's usual id is a digest of its turns, and stored evals pair by it."""
        return {key: item for key, item in serialize(self).items() if item is not None or key not in ("call", "node")}


class Simulation(Frozen):
    goal: str = Field(min_length=1)
    persona: str = ""
    max_turns: int = Field(10, ge=1, le=1000)

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        return {"goal": value} if isinstance(value, str) else value


class Scenario(Frozen):
    id: Name = ""
    input: Any = None
    turns: list[Turn] = []
    simulate: Simulation | None = None
    ground_truth: Any = None
    tool_context: dict[str, Any] | None = None
    tool_results: list[CallResult] | None = None  # With it, even empty, the scenario makes no action for real.
    expect: dict[str, Any] = {}
    user: Name | None = None
    metadata: dict[str, Any] = {}

    @model_validator(mode="after")
    def _has_something_to_say(self) -> Self:
        if self.input in (None, "", [], {}) and not (self.simulate or (self.turns and self.turns[0].input)):
            raise invalid("missing-key", 'it needs an "input", "turns" that begin with a message, or "simulate"')
        return self

    @property
    def script(self) -> list[Turn]:
        first = (
            []
            if self.input in (None, "")
            else [Turn(input=self.input if isinstance(self.input, dict | list) else str(self.input))]
        )
        return [*first, *self.turns]

    @property
    def last_input(self) -> Any:
        return self.simulate.goal if self.simulate else next(turn.input for turn in reversed(self.script) if turn.input)

    @property
    def is_personal(self) -> bool:
        """Whether it may hold a real user's words."""
        return self.user is not None or self.tool_results is not None

    @cached_property
    def fingerprint(self) -> str:
        return digest(to_json([*self.script, *filter(None, [self.simulate])], str))


def scenarios_in(rows: Iterable[Placed], *, is_from_file: bool = False) -> list[Scenario]:
    """In a file that other tools may have made, unknown columns are metadata. Anywhere else they are mistakes."""
    found, places, repeats = [], dict[str, str](), Counter[str]()
    for place, row in rows:
        scenario = _scenario(row, place, is_from_file)
        if not scenario.id:  # From what it asks, so that adding a row does not change the others'.
            repeats[name := digest(scenario.fingerprint, to_json(scenario.tool_context, str))[:8]] += 1
            scenario = scenario.model_copy(update={"id": name if repeats[name] == 1 else f"{name}-{repeats[name]}"})
        if scenario.id in places:
            raise InputError(f'{place}: the id "{scenario.id}" is already used at {places[scenario.id]}. Change one.')
        places[scenario.id] = place
        found.append(scenario)
    return found


def _scenario(row: Any, place: str, is_from_file: bool) -> Scenario:
    if not isinstance(row, str | Mapping):
        raise InputError(f'{place}: a scenario is text, or keys and values such as {{"input": "Hello"}}.')
    given = {"input": row} if isinstance(row, str) else {str(k): v for k, v in row.items() if v is not None and v != ""}
    data: dict[str, Any] = {}
    for field, names in NAMES.items():
        present = [name for name in names if name in given]
        if len(present) > 1 and field != "id" and present[0] != field:
            raise InputError(
                f'{place}: both "{present[0]}" and "{present[1]}" could be the {field}. Rename one to {field}.'
            )
        if present:
            data[field] = given.pop(present[0])
    data |= {key: given.pop(key) for key in Scenario.model_fields if key in given}
    if isinstance(data.get("simulate"), str):  # In a table, its other keys are columns.
        data["simulate"] = {"goal": data["simulate"]} | {
            k: given.pop(k) for k in ("persona", "max_turns") if k in given
        }
    known = [*Scenario.model_fields, *(name for names in NAMES.values() for name in names)]
    for key in given:
        meant = closest(key, known)
        its = next((field for field, names in NAMES.items() if meant in names), meant)
        if not is_from_file or (
            meant
            and its not in data
            and its not in ("id", "user", "simulate", "tool_results")
            and key not in ("context", "contexts", "output")
            and key not in known
        ):
            raise InputError(f'{place}: no key "{key}" is known. {suggest(key, known, "Put it under metadata.")}')
    if given and isinstance(data.setdefault("metadata", {}), dict):
        data["metadata"] = data["metadata"] | given
    try:
        return Scenario.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{place}: {summarise(error)}.") from None
