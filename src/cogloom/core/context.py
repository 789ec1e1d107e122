"""Everything outside the state reaches a node or a tool through its context."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datetime import datetime

    from cogloom.core.acting import Action
    from cogloom.core.chat import Message
    from cogloom.memory.memory import Memory
    from cogloom.runtime.runtime import Runtime


class Context(ABC):
    """In an `async def`, await `model`, `call` and `ask`. In a plain `def` they return their result directly."""

    run_id: str
    user: str
    thread: str | None
    world: str | None
    tool_context: Mapping[str, Any]
    agent: Runtime | None  # None in a graph that has neither a character nor plugins.
    idempotency_key: str | None = None  # In a tool: the same each time that this one call is attempted.
    action: Action | None = None  # In a tool: this call.

    @abstractmethod
    def model(self, prompt: str | Sequence[Message], *, schema: Any = None, system: str | None = None) -> Any:
        """Asks the node's model. Gives text or, with `schema` (a type or a JSON Schema), validated data."""

    @abstractmethod
    def call(self, tool: str, /, **arguments: Any) -> Any:
        """Runs one of the graph's tools and gives its result as JSON data. Raises ToolError if it fails."""

    @abstractmethod
    def ask(self, question: str) -> Any:
        """Pauses the run until a person answers. Gives None if they give up, or the run is unattended."""

    @property
    @abstractmethod
    def memory(self) -> Memory:
        """The memory of this run's user or world, and of its agent. Its methods block, and are not awaited."""

    @abstractmethod
    def now(self) -> datetime:
        """The local time. Unlike the system's, it is recorded and replayed with a suite."""

    @abstractmethod
    def note(self, text: str) -> None:
        """Adds a line to the record, which the live progress shows."""
