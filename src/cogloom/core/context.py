"""`Context`: everything outside the state reaches a node or a tool through it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from cogloom.core.profiles import PROFILES, ModelProfile
from cogloom.core.tool_result import SHOWN, ToolResult

if TYPE_CHECKING:
    from datetime import datetime

    from cogloom.agents.character import Character
    from cogloom.agents.runtime import Runtime
    from cogloom.core.action import Action
    from cogloom.core.approvals import Review, Who
    from cogloom.core.limits import Limits
    from cogloom.core.messages import Message, Profile, Reply, ToolInfo
    from cogloom.core.onward import Onward
    from cogloom.memory.memory import Memory


T = TypeVar("T")


class Context(ABC):
    """In an `async def`, await `model`, `call` and `ask`. In a plain `def` they return their result directly.

    To tell a type checker so, annotate the context of a plain `def` as `BlockingContext`.
    """

    run_id: str
    user: str
    thread: str | None
    world: str | None
    tool_context: Mapping[str, Any]
    limits: Limits
    routes: Sequence[str]  # The node's own.
    tools: Sequence[ToolInfo]  # Those that the node may call.
    character: Character | None
    idempotency_key: str | None = None  # In a tool: the same each time that this one call is attempted.
    action: Action | None = None  # In a tool: this call.

    @property
    @abstractmethod
    def fixture(self) -> Any:
        """In an eval, what the suite's fixture made for this case. Otherwise None."""

    @overload
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: None = None,
        system: str | None = None,
        check: None = None,
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> Coroutine[Any, Any, str]: ...
    @overload
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: type[T],
        system: str | None = None,
        check: None = None,
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: Any,
        system: str | None = None,
        check: Callable[[Any], T],
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: Any,
        system: str | None = None,
        check: None = None,
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> Coroutine[Any, Any, Any]: ...
    @abstractmethod
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: Any = None,
        system: str | None = None,
        check: Callable[[Any], Any] | None = None,
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> Any:
        """Asks the node's model. Gives text or, with `schema` (a type or a JSON Schema), validated data.

        The data is passed through `check`, whose ValueError is shown to the model for a repair. `stream` shows text
        as it is written. `may_cut` lets a last message be cut to fit the model, as it is in a graph that compacts.
        """

    @abstractmethod
    async def chat(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[ToolInfo] = (),
        choice: str = "auto",
        stream: bool = False,
        think: bool = False,
        may_cut: bool | None = None,
    ) -> Reply:
        """One turn, in which the model may ask for tools. It runs none of them.

        `choice` is "auto", "none", "required", or "expected", which binds only a model that calls tools in JSON.
        With `think`, such a model writes a sentence of reasoning first.
        """

    @abstractmethod
    async def chance(self, messages: Sequence[Message]) -> float | None:
        """The probability that the model answers yes. None if it says neither yes nor no.

        If the server gives no token probabilities, the chance is 0 or 1.
        """

    @abstractmethod
    def call(self, tool: str, /, **arguments: Any) -> Any:
        """Runs one of the graph's tools and gives its result as JSON data. Raises ToolError if it fails."""

    @abstractmethod
    async def run_tool(
        self, tool: str, arguments: str | dict[str, Any], characters: int = SHOWN, *, doubt: str | None = None
    ) -> ToolResult:
        """Runs a tool for a model, which will see so many characters of the result. A failure is a result too.

        With a `doubt`, an operator is shown that and has to approve the call.
        """

    @property
    @abstractmethod
    def instructions(self) -> str:
        """The graph's own, or empty text."""

    @property
    @abstractmethod
    def onward(self) -> Onward:
        """What the nodes after this one do with its actions and its reply."""

    @abstractmethod
    def ask(self, question: str, *, only: bool = False) -> Any:
        """Pauses the run until a person answers. Gives None if they give up, or the run is unattended.

        The `only` question of a visit takes its answer even if it is worded in another way when the run goes on.
        """

    @abstractmethod
    async def review(self, key: str, value: Any, question: str, *, by: Who = "operator") -> Review:
        """Pauses the run until a person has decided on a value for a state key. An edit has to fit that key."""

    @abstractmethod
    def branch(self, name: str) -> Self:
        """The context for one of several things that a visit does side by side. It streams nothing."""

    @property
    @abstractmethod
    def profile(self) -> Profile:
        """Whether the node's model is "general" or "small"."""

    @property
    def model_profile(self) -> ModelProfile:
        """What that profile means for prompts and for the loop."""
        return PROFILES[self.profile]

    @property
    @abstractmethod
    def agent(self) -> Runtime | None:
        """None in a graph that has neither a character nor plugins."""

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


class BlockingContext(Context):
    """The context as a plain `def` sees it. It is only for annotations."""

    @overload  # type: ignore[override]
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: None = None,
        system: str | None = None,
        check: None = None,
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> str: ...
    @overload
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: type[T],
        system: str | None = None,
        check: None = None,
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> T: ...
    @overload
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: Any,
        system: str | None = None,
        check: Callable[[Any], T],
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> T: ...
    @overload
    def model(
        self,
        prompt: str | Sequence[Message],
        *,
        schema: Any,
        system: str | None = None,
        check: None = None,
        stream: bool = False,
        may_cut: bool | None = None,
    ) -> Any: ...
    @abstractmethod
    def model(self, prompt: str | Sequence[Message], **arguments: Any) -> Any: ...
