"""What every kind of model offers, and the ways that a request to one can go wrong."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from cogloom.core.messages import Profile, Reply, Tokens
from cogloom.models.retry import Pace, Transient
from cogloom.models.spec import Price
from cogloom.util.errors import ModelError
from cogloom.util.values import digest

Body = dict[str, Any]  # A Chat Completions request. A model that speaks another API translates it.
OnText = Callable[[str], None]
CacheMark = Literal["cache_control", "cachePoint", "prompt_cache_breakpoint"]
ROOM_TO_ANSWER = 4096
ROOM_TO_REASON = 32_768


class Overflow(ModelError):
    """The request may work if it is shorter."""

    def __init__(self, message: str, window: int | None) -> None:
        super().__init__(message)
        self.window = window


class CapRefused(ModelError):
    """The request may work if it allows a shorter reply."""

    def __init__(self, message: str, most: int) -> None:
        super().__init__(message)
        self.most = most


class Unsupported(ModelError):
    """The request may work without one of its features: an ability, a setting, its "schema" or "these_tools"."""

    def __init__(self, message: str, feature: str) -> None:
        super().__init__(message)
        self.feature = feature


class PaidFailure(ModelError):
    """A request that used tokens before it failed. `error` says what to do next."""

    def __init__(self, error: ModelError, tokens: Tokens | None) -> None:
        super().__init__(str(error))
        self.error = error
        self.tokens = tokens  # None if the server did not count them.

    @classmethod
    def of_malformed_reply(cls, name: str, tokens: Tokens | None) -> "PaidFailure":
        return cls(Transient(f"{name} wrote a reply that its provider marked as malformed.", 0), tokens)


@dataclass
class Abilities:
    """What a model is believed to support. Each starts hopeful, and is lowered by experience."""

    typed: Literal["json_schema", "json_object", "prompt"] = "json_schema"
    follows_schema: bool = True
    any_root: bool = False  # A schema need not be one object.
    bounds: bool = True  # Such as `maxItems` and `pattern`.
    tools: bool = True
    choice_required: bool = True  # It can be made to call one of its tools.
    choice_none: bool = True  # It can be shown tools and kept from calling them.
    cache_mark: CacheMark | None = None  # How it is asked to cache a prefix, if it has to be asked.
    system: bool = True
    names: bool = True
    stream: bool = True
    images: bool = True
    files: bool = True
    reasoning: bool = True  # It takes its reasoning back.
    bare_calls: bool = True  # It takes earlier tool calls that come without its reasoning.
    chat: bool = True  # It takes tools on Chat Completions.
    responses: bool = True
    length_field: str = "max_tokens"
    most_output: int | None = None
    unsent: set[str] = field(default_factory=set)  # Settings, and the digests of schemas and of lists of tools.

    def drop(self, feature: str, sent: Body) -> None:
        """Stops using a feature that a server has refused.

        It goes by what was sent, so that parallel requests that are refused together lower an ability only once.
        """
        if feature == "response_format":
            self.typed = "json_object" if sent[feature]["type"] == "json_schema" else "prompt"
        elif feature == "schema":
            self.unsent.add(digest(sent["response_format"]))
        elif feature == "these_tools":
            self.unsent.add(digest(sent["tools"]))
        elif feature == "tool_choice" and sent.get(feature) == "none":
            self.choice_none = False
        elif feature == "tool_choice" and sent.get(feature) == "required":
            self.choice_required = False
        elif feature == "cache":
            self.cache_mark = None
        elif feature == "max_tokens":
            self.length_field = "max_completion_tokens" if "max_tokens" in sent else "max_tokens"
        elif isinstance(getattr(self, feature, None), bool):
            setattr(self, feature, False)
        elif feature == "logprobs":
            self.unsent |= {"logprobs", "top_logprobs"}
        else:
            self.unsent.add(feature)


class Model(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.abilities = Abilities()
        self.profile: Profile = "general"
        self.request: Body = {}
        self.room = ROOM_TO_ANSWER  # For a reply, where nobody has set max_tokens.
        self.context_window: int | None = None
        self.price: Price | None = None
        self.provider: str | None = None  # Whose list of prices to look it up in.
        self.url: str | None = None
        self.retries = 3
        self.pace = Pace()
        self.secrets: list[str] = []
        self.warning: str | None = None
        self.ready = True

    async def prepare(self) -> None:  # noqa: B027
        """Does slow set-up, or finds that it is wrong, and sets `ready`."""

    @abstractmethod
    async def send(self, body: Body, on_text: OnText) -> Reply:
        """Sends one request. If the body asks for a stream, `on_text` gets the pieces."""

    async def neighbours(self) -> list[str]:
        """Returns the names of the models that this model's server offers, as far as they can be found."""
        return []
