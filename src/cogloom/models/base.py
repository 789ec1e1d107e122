"""What every kind of model offers, and the ways that a request to one can go wrong."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from cogloom.core.chat import Profile, Reply, Tokens
from cogloom.core.errors import ModelError
from cogloom.models.spec import Price

Body = dict[str, Any]  # A Chat Completions request.
OnText = Callable[[str], None]
Feature = Literal[
    "response_format",
    "tools",
    "tool_choice",
    "max_tokens",
    "stream_options",
    "stream",
    "system",
    "reasoning_effort",
    "logprobs",
    "images",
    "files",
]


class Transient(ModelError):
    """The same request may work if it is sent again."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Overflow(ModelError):
    """The request may work if it is shorter."""

    def __init__(self, message: str, window: int | None) -> None:
        super().__init__(message)
        self.window = window


class Unsupported(ModelError):
    """The request may work without one of its features."""

    def __init__(self, message: str, feature: Feature) -> None:
        super().__init__(message)
        self.feature = feature


@dataclass
class Abilities:
    """What a model is believed to support. Each starts hopeful, and is lowered by experience."""

    typed: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    follows_schema: bool = True
    tools: bool = True
    tool_choice: bool = True
    system: bool = True
    stream: bool = True
    stream_options: bool = True
    reasoning_effort: bool = True
    logprobs: bool = True
    images: bool = True
    files: bool = True
    length_field: str = "max_tokens"

    def drop(self, feature: Feature, sent: Body) -> None:
        # Judged by what was sent, so that parallel requests that are refused together lower it only once.
        if feature == "response_format":
            self.typed = "json_object" if sent[feature]["type"] == "json_schema" else "prompt"
        elif feature == "max_tokens":
            self.length_field = "max_completion_tokens" if "max_tokens" in sent else "max_tokens"
        else:
            setattr(self, feature, False)


class Model(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.abilities = Abilities()
        self.profile: Profile = "general"
        self.request: Body = {"max_tokens": 4096}
        self.context_window: int | None = None
        self.price: Price | None = None
        self.retries = 3
        self.secrets: list[str] = []
        self.ready = True

    async def prepare(self) -> None:  # noqa: B027
        """Does slow set-up, or finds that it is wrong, and sets `ready`."""

    @abstractmethod
    async def send(self, body: Body, on_text: OnText) -> Reply:
        """One attempt. If the body asks for a stream, `on_text` gets the pieces."""

    def cost(self, tokens: Tokens) -> float | None:
        if self.price is None:
            return None
        price, cached = self.price, tokens.cached or 0
        cached_price = price.input if price.cached is None else price.cached
        return ((tokens.input - cached) * price.input + cached * cached_price + tokens.output * price.output) / 1e6
