"""A journal for model calls that are part of no run, and are stored nowhere."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from cogloom.core.budget import Budget
from cogloom.core.events import Event, ModelCalled, TextArrived
from cogloom.core.journal import Question
from cogloom.core.limits import Limits
from cogloom.core.message_memo import MessageMemo
from cogloom.core.messages import Message, Reply
from cogloom.util.secrets import Secrets


@dataclass
class Unrecorded:
    secrets: Secrets
    budget: Budget = field(default_factory=lambda: Budget(Limits()))
    memo: MessageMemo = field(default_factory=MessageMemo)
    node: str = ""
    scope: str = ""
    pieces: int = 0  # Of streamed text.

    def emit(self, event: Event) -> None:
        if isinstance(event, TextArrived):
            self.pieces += 1

    async def saved(self) -> None: ...
    def note(self, text: str) -> None: ...
    def count_call(self) -> None: ...
    def earlier_reply(self, call: str) -> None: ...
    def substitute_reply(self, call: str, question: Question) -> None: ...
    def report_reply(self, question: Question, called: ModelCalled) -> None: ...

    def recent_calls(self) -> list[ModelCalled]:
        return []

    def name_call(self, *content: Any) -> str:
        return ""

    def name_model_call(self, messages: list[Message]) -> str:
        return ""

    async def sent(self, model: str, body: Any, is_answer: bool, send: Callable[[], Awaitable[Reply]]) -> Reply:
        return await send()
