"""Everything outside the state reaches a node or a tool through its context."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cogloom.core.concurrency import running_loop
from cogloom.core.errors import UnreadableReply
from cogloom.core.schemas import Schema, schema_of

if TYPE_CHECKING:
    from datetime import datetime

    from cogloom.core.acting import Action
    from cogloom.core.character import Character
    from cogloom.core.chat import Message, Reply, ToolInfo
    from cogloom.core.events import Event
    from cogloom.core.limits import Limits
    from cogloom.core.run import Run
    from cogloom.memory.memory import Memory
    from cogloom.memory.store import Store
    from cogloom.memory.turn import Turn
    from cogloom.runtime.runtime import Runtime


@dataclass(frozen=True)
class Asking:
    """How a probe puts a question to a fork of the run."""

    start: str | None = None
    tools: Sequence[str] = ()
    is_next_turn: bool = False  # And so not a question about the task in hand.
    max_tokens: int | None = None


class Context(ABC):
    """In an `async def`, await `model`, `call` and `ask`. In a plain `def` they return their result directly."""

    run_id: str
    user: str
    thread: str | None
    world: str | None
    node: str
    tool_context: Mapping[str, Any]
    idempotency_key: str | None = None  # In a tool: the same each time that this one call is attempted.
    limits: Limits
    routes: Sequence[str]
    tools: Sequence[ToolInfo]
    character: Character | None
    agent: Runtime | None  # None in a graph that has neither a character nor plugins.
    action: Action | None = None  # In a tool: this call.
    is_catching_up: bool
    recalls: bool  # Whether the graph has such nodes.
    compacts: bool
    _loop: asyncio.AbstractEventLoop

    def model(self, prompt: str | Sequence[Message], *, schema: Any = None, system: str | None = None) -> Any:
        """Asks the node's model. Gives text or, with `schema` (a type or a JSON Schema), validated data."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if system:
            messages.insert(0, {"role": "system", "content": system})
        return self._wait(self.text(messages) if schema is None else self.typed(messages, schema_of(schema)))

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """Runs one of the graph's tools and gives its result as JSON data. Raises ToolError if it fails."""
        return self._wait(self._call(tool, arguments))

    def ask(self, question: str) -> Any:
        """Pauses the run until a person answers. Gives None if they give up, or the run is unattended."""
        return self._wait(self._ask(question))

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        return (await self.use_tool(tool, arguments))[0]

    def _wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        if running_loop() is self._loop:
            return work
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        return asyncio.wrap_future(future) if running_loop() else future.result()

    async def text(self, messages: list[Message], *, stream: bool = False) -> str:
        reply = await self.converse(messages, stream=stream)
        if reply.fault:
            raise UnreadableReply(f"No usable text: {reply.fault}.").of(reply.call)
        return reply.text

    @property
    @abstractmethod
    def memory(self) -> Memory:
        """The memory of this run's user or world, and of its agent. Its methods block, and are not awaited."""

    @property
    @abstractmethod
    def turn(self) -> Turn: ...

    @property
    @abstractmethod
    def seconds(self) -> float:
        """How long the run has been running."""

    @property
    @abstractmethod
    def documents(self) -> Store:
        """Where the vectors of documents are kept, which the cases of an eval share."""

    @abstractmethod
    def now(self) -> datetime:
        """The local time. Unlike the system's, it is recorded and replayed with a suite."""

    @abstractmethod
    async def ask_a_fork(self, question: str, how: Asking) -> Run: ...

    @abstractmethod
    def scrubbed(self, data: Any) -> Any:
        """JSON data with the run's secrets masked."""

    @abstractmethod
    def note(self, text: str) -> None:
        """Adds a line to the record, which the live progress shows."""

    @abstractmethod
    async def typed(self, messages: list[Message], schema: Schema, check: Callable[[Any], Any] | None = None) -> Any:
        """Data that fits `schema`, passed through `check`, whose ValueError also asks for a repair."""

    @abstractmethod
    async def converse(
        self, messages: list[Message], *, tools: Sequence[ToolInfo] = (), choice: str = "auto", stream: bool = False
    ) -> Reply:
        """One turn. `choice` is "auto", "none", "required", or "expected", which binds only JSON tool calls."""

    @abstractmethod
    def branch(self, name: str) -> Context:
        """The context for one of several things that a visit does side by side."""

    @abstractmethod
    def emit(self, event: Event) -> None: ...

    @abstractmethod
    async def use_tool(self, tool: str, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any] | None]:
        """The result and, if a person changed them, the arguments that the tool ran with."""

    @abstractmethod
    async def _ask(self, question: str) -> str | None: ...
