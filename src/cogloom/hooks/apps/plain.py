"""Turns an app's values into JSON without its secrets. Each message is converted only once."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from operator import is_, itemgetter
from typing import Any

from langchain_core.messages import BaseMessage

from cogloom.compaction.sizes import size_of
from cogloom.core.messages import Message, Reply, Tokens
from cogloom.hooks.apps.visits import as_plain
from cogloom.models import token_counts
from cogloom.models.langchain_messages import from_langchain
from cogloom.util.secrets import Secrets
from cogloom.util.values import map_strings, to_json

_EDITED_IN_PLACE = ("content", "tool_calls")


@dataclass(frozen=True)
class _Converted:
    fields: dict[str, Any]  # A copy of the message's, by which a change to it is noticed.
    messages: list[Message]  # One that holds several tools' results becomes several.


class _Conversation:
    """The messages that were last sent. Checking them takes no loop in Python, since it is done for each request."""

    def __init__(self) -> None:
        self.originals: list[BaseMessage] = []
        self.messages: list[Message] = []
        # For each field that an app may edit, the messages' own dicts that have it, and its values when they were sent.
        self._watched: dict[str, tuple[list[dict[str, Any]], list[Any]]] = {name: ([], []) for name in _EDITED_IN_PLACE}

    def add(self, original: BaseMessage, converted: _Converted) -> None:
        self.originals.append(original)
        self.messages += converted.messages
        for name, (holders, values) in self._watched.items():
            if name in converted.fields:
                holders.append(vars(original))
                values.append(converted.fields[name])

    def is_start_of(self, messages: Sequence[BaseMessage]) -> bool:
        """Tells whether a conversation begins with these very messages, and none of them has been edited."""
        if len(messages) < len(self.originals) or not all(map(is_, messages, self.originals)):
            return False
        watched = self._watched.items()
        return all(_are_equal(list(map(itemgetter(name), holders)), values) for name, (holders, values) in watched)


class PlainValues:
    """Equal messages get the same object each time, which lets the store skip the part of a list that it has seen."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._converted: dict[Any, _Converted] = {}
        self._last = _Conversation()
        self._lock = threading.Lock()
        self._sizes: dict[int, tuple[Message, int]] = {}  # By the id of the message, which is kept alive.

    def of(self, value: Any) -> Any:
        """Returns a state, an update or an input."""
        if isinstance(value, BaseMessage) and value.type != "remove":
            return self._convert(value).messages[0]
        if isinstance(value, dict):
            return {str(key): self.of(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.of(item) for item in value]
        return self._secrets.scrub(as_plain(value))

    def of_messages(self, messages: Sequence[BaseMessage]) -> list[Message]:
        """Returns a conversation. Of one that extends the last, only the new messages are looked up."""
        if not messages:
            return []
        first = self._convert(messages[0]).messages  # A system message is often made anew for each request.
        rest = messages[1:]
        with self._lock:
            if not self._last.is_start_of(rest):
                self._last = _Conversation()
            for message in rest[len(self._last.originals) :]:
                self._last.add(message, self._convert(message))
            return first + self._last.messages

    def count_tokens(self, request: dict[str, Any]) -> int:
        """Estimates the tokens of a request, whose messages `of_messages` has returned."""
        count = token_counts.size_of(request | {"messages": []})
        for message in request["messages"]:
            if id(message) not in self._sizes:
                self._sizes[id(message)] = (message, size_of(message))
            count += self._sizes[id(message)][1]
        return count

    def estimate_tokens(self, request: dict[str, Any], reply: Reply) -> Tokens:
        return Tokens(input=self.count_tokens(request), output=token_counts.count_visible(reply), estimated=True)

    def _convert(self, message: BaseMessage) -> _Converted:
        fields = vars(message)
        key = fields["id"] or str(fields["content"])
        known = self._converted.get(key)
        if known and _are_equal(known.fields, fields):
            return known
        editable = {name: map_strings(fields[name], str) for name in _EDITED_IN_PLACE if name in fields}
        converted = _Converted(fields | editable, self._secrets.scrub(to_json(from_langchain([message]), str)))
        self._converted[key] = converted
        return converted


def _are_equal(first: Any, second: Any) -> bool:
    try:
        return bool(first == second)
    except (ValueError, RuntimeError):  # An artifact, such as an array, may not say whether it equals another.
        return False
