"""How the state of a hosted graph behaves under the host's checkpointer."""

from collections.abc import Sequence
from typing import Any, Self

from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.errors import EmptyChannelError
from langgraph.graph import add_messages


class RunValue(BaseChannel[Any, Any, Any]):
    """The last value written. It can be read once the run has ended, and is gone when the next one begins."""

    def __init__(self, typ: Any = Any, key: str = "") -> None:
        super().__init__(typ, key)
        self._held: list[Any] = []  # The value, or nothing.
        self._has_ended = False

    ValueType = Any
    UpdateType = Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunValue)

    __hash__ = object.__hash__

    def get(self) -> Any:
        if not self._held:
            raise EmptyChannelError
        return self._held[0]

    def update(self, values: Sequence[Any]) -> bool:
        """Takes the last of a step's writes. LangGraph also calls it, with none, after a step that wrote none."""
        if not values and not self._has_ended:
            return False
        self._held = list(values[-1:])
        self._has_ended = False
        return True

    def finish(self) -> bool:
        was_open = not self._has_ended
        self._has_ended = bool(self._held)
        return was_open and self._has_ended

    def checkpoint(self) -> Any:
        return {"held": self._held, "has_ended": self._has_ended}

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = type(self)(self.typ, self.key)
        if isinstance(checkpoint, dict) and checkpoint.keys() == {"held", "has_ended"}:
            channel._held = checkpoint["held"]
            channel._has_ended = checkpoint["has_ended"]
        elif isinstance(checkpoint, dict | list | str | int | float):  # As the first release stored it.
            channel._held = [checkpoint]
        return channel


def _add_or_clear(old: Any, new: Any) -> Any:
    return None if new is None else add_messages(old or [], new)


class Conversation(BinaryOperatorAggregate[Any]):
    """`messages` as in MessagesState. Once None is written, the key is absent, and the host's own is left alone."""

    def __init__(self, typ: Any = list, operator: Any = _add_or_clear) -> None:
        super().__init__(typ, operator)

    def is_available(self) -> bool:
        return self.value is not None and super().is_available()

    def get(self) -> Any:
        if self.value is None:
            raise EmptyChannelError
        return super().get()
