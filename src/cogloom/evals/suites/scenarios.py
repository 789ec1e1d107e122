"""A scenario: what is said to the graph, and what is expected of it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

from pydantic import Field, ValidationError, model_serializer, model_validator

from cogloom.core.approvals import Pending
from cogloom.core.items import Name
from cogloom.util.errors import InputError, closest, suggest
from cogloom.util.frozen import Frozen, summarise, value_error
from cogloom.util.tabular import Placed
from cogloom.util.values import digest, to_json

Row = dict[str, Any]
COLUMN_SPELLINGS = {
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
SIMULATION_COLUMNS = ("persona", "max_turns")  # In a table, these keys of `simulate` are columns of their own.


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
        deeds = (self.input, self.answer, self.give_up, self.approve, self.reject, self.edit)
        if sum(map(bool, deeds)) != 1:
            raise value_error("bad-value", "a turn is a message, or one of answer, give_up, approve, reject and edit")
        if self.input and self.is_addressed:
            raise value_error("bad-value", "`call` and `node` go with a decision, and not with a message")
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
        """Leaves out `call` and `node` unless they are set.

        A scenario's usual id is a digest of its turns, and stored evals pair by it.
        """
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
        begins_with_a_message = self.turns and self.turns[0].input
        if self.input in (None, "", [], {}) and not self.simulate and not begins_with_a_message:
            raise value_error("missing-key", 'it needs an "input", "turns" that begin with a message, or "simulate"')
        return self

    @property
    def script(self) -> list[Turn]:
        if self.input in (None, ""):
            return list(self.turns)
        message = self.input if isinstance(self.input, dict | list) else str(self.input)
        return [Turn(input=message), *self.turns]

    @property
    def last_input(self) -> Any:
        if self.simulate:
            return self.simulate.goal
        return next(turn.input for turn in reversed(self.script) if turn.input)

    @property
    def is_personal(self) -> bool:
        """Whether it may hold a real user's words."""
        return self.user is not None or self.tool_results is not None

    @cached_property
    def fingerprint(self) -> str:
        parts: list[Turn | Simulation] = [*self.script]
        if self.simulate:
            parts.append(self.simulate)
        return digest(to_json(parts, str))


def fingerprint_of_input(message: Any) -> str:
    """Returns the fingerprint that a scenario would have if it sent only this message."""
    return digest(to_json([Turn(input=message)], str))


_FIELD_NAMED = {name: field for field, names in COLUMN_SPELLINGS.items() for name in names}
_KNOWN_KEYS = [*Scenario.model_fields, *_FIELD_NAMED]


def parse_scenarios(rows: Iterable[Placed], *, is_from_file: bool = False) -> list[Scenario]:
    """Parses rows into scenarios, each with an id of its own.

    In a file that other tools may have made, unknown columns are metadata. Anywhere else they are mistakes.
    """
    scenarios = []
    places: dict[str, str] = {}
    repeats = Counter[str]()
    for place, row in rows:
        scenario = _parse_scenario(row, place, is_from_file)
        if not scenario.id:  # From what it asks, so that adding a row does not change the others'.
            id = digest(scenario.fingerprint, to_json(scenario.tool_context, str))[:8]
            repeats[id] += 1
            if repeats[id] > 1:
                id = f"{id}-{repeats[id]}"
            scenario = scenario.model_copy(update={"id": id})
        if scenario.id in places:
            raise InputError(f'{place}: the id "{scenario.id}" is already used at {places[scenario.id]}. Change one.')
        places[scenario.id] = place
        scenarios.append(scenario)
    return scenarios


def has_an_input(row: Row) -> bool:
    """Tells whether a row says what to send under one of a scenario's own keys."""
    return not row.keys().isdisjoint([*COLUMN_SPELLINGS["input"], "turns", "simulate"])


def unwrap_input(values: Row, keys: Collection[str]) -> Any:
    """Returns named values as a scenario's input. A lone value is the input, unless the graph has a key of its name."""
    if not values:
        return None
    if len(values) > 1:
        return values
    [(name, value)] = values.items()
    if name in keys and name not in ("input", "messages"):
        return values
    return value


def _parse_scenario(row: Any, place: str, is_from_file: bool) -> Scenario:
    if isinstance(row, str):
        columns = {"input": row}
    elif isinstance(row, Mapping):
        columns = {str(key): value for key, value in row.items() if value is not None and value != ""}
    else:
        raise InputError(f'{place}: a scenario is text, or keys and values such as {{"input": "Hello"}}.')
    fields = _take_fields(columns, place)
    for key in columns:
        if not is_from_file or _looks_misspelt(key, fields):
            fix = suggest(key, _KNOWN_KEYS, "Put it under metadata.")
            raise InputError(f'{place}: no key "{key}" is known. {fix}')
    metadata = fields.get("metadata", {})
    if columns and isinstance(metadata, dict):
        fields["metadata"] = metadata | columns
    try:
        return Scenario.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{place}: {summarise(error)}.") from None


def _take_fields(columns: dict[str, Any], place: str) -> dict[str, Any]:
    """Removes the columns that are a scenario's fields, under any of their names, and returns them by field."""
    fields: dict[str, Any] = {}
    for field, names in COLUMN_SPELLINGS.items():
        present = [name for name in names if name in columns]
        if len(present) > 1 and field != "id" and present[0] != field:
            raise InputError(
                f'{place}: both "{present[0]}" and "{present[1]}" could be the {field}. Rename one to {field}.'
            )
        if present:
            fields[field] = columns.pop(present[0])
    fields |= {key: columns.pop(key) for key in Scenario.model_fields if key in columns}
    if isinstance(fields.get("simulate"), str):
        settings = {key: columns.pop(key) for key in SIMULATION_COLUMNS if key in columns}
        fields["simulate"] = {"goal": fields["simulate"], **settings}
    return fields


def _looks_misspelt(key: str, given_fields: Collection[str]) -> bool:
    """Whether a file's unknown column is close to a field that the row lacks, and so is not meant as metadata."""
    if key in _KNOWN_KEYS or key in ("context", "contexts", "output"):
        return False
    meant = closest(key, _KNOWN_KEYS)
    if not meant:
        return False
    field = _FIELD_NAMED.get(meant, meant)
    return field not in given_fields and field not in ("id", "user", "simulate", "tool_results")
