"""Remembers what was worked out for each message of a run's requests, since each request repeats most of the last."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import Any, TypeVar

from cogloom.core.messages import Message
from cogloom.util.secrets import Secrets
from cogloom.util.values import to_json

T = TypeVar("T")
_MOST_CONVERSATIONS = 8  # Each node has its own, as it is asked and as it is sent.


@dataclass(eq=False)
class _Conversation:
    messages: list[Message]  # Copies, as plain JSON, which nothing changes.
    results: dict[Hashable, list[Any]]  # For its first messages, by the function that gave them.

    def count_shared(self, messages: Sequence[Message]) -> int:
        if messages[: len(self.messages)] == self.messages:  # The usual case, and quicker.
            return len(self.messages)
        return sum(takewhile(bool, map(eq, self.messages, messages)))

    def copy_start(self, count: int) -> "_Conversation":
        return _Conversation(self.messages[:count], {key: each[:count] for key, each in self.results.items()})


class MessageMemo:
    """Messages are told apart by their content, so a caller may change or rebuild its own. Use it on one thread."""

    def __init__(self) -> None:
        self._conversations: list[_Conversation] = []  # The one that was last used comes first.

    def map(self, function: Callable[[Message], T], messages: Sequence[Message], version: int = 0) -> list[T]:
        """Calls a function on a JSON copy of each message, unless it has. A new `version` outdates its results."""
        conversation = self._find(messages)
        results = conversation.results.setdefault((function, version), [])
        results += list(map(function, conversation.messages[len(results) :]))
        return list(results)

    def mask(self, messages: Sequence[Message], secrets: Secrets) -> list[Message]:
        """Returns the messages as plain JSON with no secret. Requests share them, so they must not be changed."""
        return self.map(secrets.scrub, messages, version=len(secrets))

    def _find(self, messages: Sequence[Message]) -> _Conversation:
        """Returns a conversation of just these messages, with the results that are known for its start."""
        nearest = _Conversation([], {})
        most_shared = 0
        for known in self._conversations:
            shared = known.count_shared(messages)
            if shared == len(known.messages) and shared >= most_shared:
                nearest = known
                break
            if shared > most_shared:
                nearest = known.copy_start(shared)
                most_shared = shared
        if len(nearest.messages) < len(messages):
            nearest.messages += to_json(messages[len(nearest.messages) :])
        if nearest.messages:
            others = [known for known in self._conversations if known is not nearest]
            self._conversations = [nearest, *others][:_MOST_CONVERSATIONS]
        return nearest
