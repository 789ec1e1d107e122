"""What a model or tool call needs from the run that it is part of."""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from cogloom.core.budget import Budget
from cogloom.core.events import Event, ModelCalled
from cogloom.core.message_memo import MessageMemo
from cogloom.core.messages import Message, Reply
from cogloom.util.secrets import Secrets

Question = Callable[[], dict[str, Any]]  # Gives a request by what it asks, and not by how one server wants that put.


class Journal(Protocol):
    node: str
    scope: str
    budget: Budget
    secrets: Secrets
    memo: MessageMemo

    def emit(self, event: Event) -> None: ...

    async def saved(self) -> None:
        """Returns once all that was emitted is in the record."""

    def note(self, text: str) -> None: ...

    def name_call(self, *content: Any) -> str:
        """Returns an id for a call that depends on its place and content, and not on what runs beside it."""

    def name_model_call(self, messages: list[Message]) -> str:
        """Returns what `name_call` does for the messages, and writes out only those that are new."""

    def count_call(self) -> None:
        """Raises NodeError if the node has made all the model calls that it declares."""

    def recent_calls(self) -> list[ModelCalled]:
        """Returns the run's last few model calls."""

    def earlier_reply(self, call: str) -> ModelCalled | None:
        """Returns the model call as it was made before the run stopped, if it was."""

    def substitute_reply(self, call: str, question: Question) -> ModelCalled | None:
        """Returns a reply that one of the run's hooks gives in place of the model's."""

    async def sent(
        self, model: str, body: dict[str, Any], is_answer: bool, send: Callable[[], Awaitable[Reply]]
    ) -> Reply:
        """Sends a request, in sight of the run's hooks."""

    def report_reply(self, question: Question, called: ModelCalled) -> None:
        """Tells the run's hooks how a call that was really made has ended."""
