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
        self._held: list[Any] = []
        self._has_ended = False

    ValueType = UpdateType = Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RunValue)

    __hash__ = object.__hash__

    def get(self) -> Any:
        if not self._held:
            raise EmptyChannelError
        return self._held[0]

    def update(self, values: Sequence[Any]) -> bool:
        """LangGraph calls it with nothing after each step that did not write the key."""
        if not values and not self._has_ended:
            return False
        self._held, self._has_ended = list(values[-1:]), False
        return True

    def finish(self) -> bool:
        was_open, self._has_ended = not self._has_ended, bool(self._held)
        return was_open and self._has_ended

    def checkpoint(self) -> Any:
        return {"held": self._held, "has_ended": self._has_ended}

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = type(self)(self.typ, self.key)
        if isinstance(checkpoint, dict) and checkpoint.keys() == {"held", "has_ended"}:
            channel._held, channel._has_ended = checkpoint["held"], checkpoint["has_ended"]
        elif isinstance(checkpoint, dict | list | str | int | float):  # As the first release stored it.
            channel._held = [checkpoint]
        return channel


def _added(old: Any, new: Any) -> Any:
    return None if new is None else add_messages(old or [], new)


class Conversation(BinaryOperatorAggregate[Any]):
    """`messages` as in MessagesState. Once None is written, the key is absent, and the host's own is left alone."""

    def __init__(self, typ: Any = list, operator: Any = _added) -> None:
        super().__init__(typ, operator)

    def is_available(self) -> bool:
        return self.value is not None and super().is_available()

    def get(self) -> Any:
        if self.value is None:
            raise EmptyChannelError
        return super().get()
