"""`Assessor`: something that reads a conversation after a turn, and may add to memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError, model_validator

from cogloom.core.items import Item, Relationship, checked_name
from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen, summarise


class Line(Frozen):
    """One message of an example, as {name, text} or as ElizaOS writes it."""

    name: str
    text: str

    @model_validator(mode="before")
    @classmethod
    def _from_any_form(cls, value: Any) -> Any:
        if not isinstance(value, Mapping) or not value.keys() & {"content", "user"}:
            return value
        content = value.get("content", value.get("text"))
        text = content.get("text") or "" if isinstance(content, Mapping) else content
        return {"name": value.get("name") or value.get("user") or value.get("role"), "text": text}


class Example(Frozen):
    prompt: str = ""
    messages: list[Line]
    outcome: Any


@dataclass(frozen=True, kw_only=True)
class Assessor:
    """`handler` and `validate` take `(state, ctx)` or `(state)`, and may be async."""

    name: str
    description: str
    handler: Callable[..., Any]
    validate: Callable[..., Any] | None = None
    similes: Sequence[str] = ()
    examples: Sequence[Any] = ()
    always_run: bool = False  # Even if the agent has not replied.
    every_messages: int | None = None
    every_seconds: float | None = None
    catches_up: bool = False  # When a conversation ends, it runs on what its gates have held back.
    model_calls: int | None = None

    def __post_init__(self) -> None:
        checked_name("name of an assessor", self.name)
        if not callable(self.handler) or not (self.validate is None or callable(self.validate)):
            raise InputError(f'The handler and the validate of the assessor "{self.name}" must be functions.')
        try:
            object.__setattr__(self, "examples", [Example.model_validate(example) for example in self.examples])
        except ValidationError as error:
            raise InputError(f'An example of the assessor "{self.name}" is wrong: {summarise(error)}.') from None
        object.__setattr__(self, "similes", [self.similes] if isinstance(self.similes, str) else list(self.similes))


@dataclass(frozen=True)
class Learned:
    """A handler's result with what it adds to memory, all of which is stored at one instant."""

    result: Any
    items: Sequence[Item] = field(default_factory=list)
    relationships: Sequence[Relationship] = field(default_factory=list)
