"""The private part of a context, which built-in nodes use and which is free to change."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Collection, Coroutine, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cogloom.core.concurrency import running_loop
from cogloom.core.context import Context
from cogloom.core.errors import UnreadableReply
from cogloom.core.schemas import Schema, schema_of

if TYPE_CHECKING:
    from cogloom.core.character import Character
    from cogloom.core.chat import Message, Profile, Reply, ToolInfo
    from cogloom.core.events import Event
    from cogloom.core.limits import Limits
    from cogloom.core.run import Run
    from cogloom.core.tape import Tape
    from cogloom.core.wording import Wording
    from cogloom.memory.store import Store
    from cogloom.memory.turn import Turn


@dataclass(frozen=True)
class Asking:
    """How a probe puts a question to a fork of the run."""

    start: str | None = None
    tools: Sequence[str] = ()
    is_next_turn: bool = False  # And so not a question about the task in hand.
    max_tokens: int | None = None


class InnerContext(Context):
    node: str
    limits: Limits
    routes: Sequence[str]
    tools: Sequence[ToolInfo]
    idempotent: Collection[str]  # The names of those that do no harm if they run twice.
    character: Character | None
    is_catching_up: bool
    recalls: bool  # Whether the graph has such nodes.
    compacts: bool
    may_cut_prompt: bool  # Whether a prompt that is too long for its model is cut, or is an error.
    wording: Wording | None
    tape: Tape | None
    _loop: asyncio.AbstractEventLoop

    def model(self, prompt: str | Sequence[Message], *, schema: Any = None, system: str | None = None) -> Any:
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if system:
            messages.insert(0, {"role": "system", "content": system})
        return self._wait(self.text(messages) if schema is None else self.typed(messages, schema_of(schema)))

    def call(self, tool: str, /, **arguments: Any) -> Any:
        return self._wait(self._call(tool, arguments))

    def ask(self, question: str) -> Any:
        return self._wait(self.ask_person(question))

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
    def replays_first_release(self) -> bool:
        """Then prompts must hold what they held in that release, for its recording to match."""
        return bool(self.tape and self.tape.of_first_release)

    @property
    @abstractmethod
    def context_window(self) -> int | None:
        """As it is declared for the node's model."""

    @property
    @abstractmethod
    def turn(self) -> Turn: ...

    @property
    @abstractmethod
    def profile(self) -> Profile:
        """Of the node's model."""

    @property
    @abstractmethod
    def seconds(self) -> float:
        """How long the run has been running."""

    @property
    @abstractmethod
    def documents(self) -> Store:
        """Where the vectors of documents are kept, which the cases of an eval share."""

    @abstractmethod
    async def ask_a_fork(self, question: str, how: Asking) -> Run: ...

    @abstractmethod
    def scrubbed(self, data: Any) -> Any:
        """JSON data with the run's secrets masked."""

    @abstractmethod
    async def typed(self, messages: list[Message], schema: Schema, check: Callable[[Any], Any] | None = None) -> Any:
        """Data that fits `schema`, passed through `check`, whose ValueError also asks for a repair."""

    @abstractmethod
    async def chance(self, messages: list[Message]) -> float | None:
        """The probability that the model answers yes. None if it says neither yes nor no."""

    @abstractmethod
    async def converse(
        self,
        messages: list[Message],
        *,
        tools: Sequence[ToolInfo] = (),
        choice: str = "auto",
        stream: bool = False,
        thinks: bool = False,
    ) -> Reply:
        """One turn. `choice` is "auto", "none", "required", or "expected", which binds only JSON tool calls."""

    @abstractmethod
    def branch(self, name: str) -> InnerContext:
        """The context for one of several things that a visit does side by side."""

    @abstractmethod
    def emit(self, event: Event) -> None: ...

    @abstractmethod
    async def use_tool(
        self, tool: str, arguments: dict[str, Any], shown: int | None = None
    ) -> tuple[Any, dict[str, Any] | None]:
        """The result and, if a person changed them, the arguments that the tool ran with.

        `shown` is how many characters of the result a model will see. The thread keeps as many.
        """

    @abstractmethod
    async def ask_person(self, question: str, *, is_only: bool = False) -> str | None:
        """The only question of a visit takes its answer even if it is now worded in another way."""
