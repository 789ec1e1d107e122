"""Tells whether a request differs from one that the first release recorded in built-in wording alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cogloom.core.messages import Message, text_of

GAP = "\ue000"  # In a graph's own prompt, where a variable puts text that is ours.
_REPAIR = "That cannot be used: "


@dataclass(frozen=True)
class Wording:
    """What a built-in node's request holds besides the built-in wording."""

    system: str
    has_built_in_system: bool  # It is one paragraph.
    examples: list[Message] | None  # None for the built-in ones.
    prompt: str | None
    facts: Sequence[str]  # What the built-in prompt was filled with.

    def matches(self, asked: dict[str, Any], recorded: dict[str, Any]) -> bool:
        if _tools(asked) != _tools(recorded) or _title(asked) != _title(recorded) or not recorded["messages"]:
            return False
        (opening, prompt, sequel), (_, _, own_sequel) = _parts(recorded["messages"]), _parts(asked["messages"])
        if not opening or sequel != own_sequel or not self._has_system(text_of(opening[0].get("content"))):
            return False
        if self.examples is not None and opening[1 : len(self.examples) + 1] != self.examples:
            return False
        if self.prompt is not None:
            return re.fullmatch(".*".join(map(re.escape, self.prompt.split(GAP))), prompt, re.DOTALL) is not None
        return all(re.search(rf"(^|: |=> ){re.escape(fact)}( \(problem: .*)?$", prompt, re.M) for fact in self.facts)

    def _has_system(self, recorded: str) -> bool:
        if not self.has_built_in_system:
            return recorded == self.system
        parts = recorded.split("\n\n")
        return any("\n\n".join(parts[:at] + parts[at + 1 :]) == self.system for at in range(len(parts)))


def _tools(asked: dict[str, Any]) -> list[tuple[str, str, set[str]]]:
    """That release left out the text of `Annotated`, and what `*` and `**` take."""
    return [(each["name"], each["description"], set(each["parameters"].get("required", ()))) for each in asked["tools"]]


def _title(asked: dict[str, Any]) -> str | None:
    return (asked["schema"] or {}).get("title")


def _parts(messages: list[Message]) -> tuple[list[Message], str, list[Any]]:
    """What comes before the prompt, the prompt, and the tool calls or the repair after it."""
    texts = [text_of(message.get("content")) for message in messages]
    asking = (at for at, m in enumerate(messages) if m["role"] == "user" and not texts[at].startswith(_REPAIR))
    at = max(asking, default=0)
    sequel = [
        # A long result was cut in another way, and passages stood in another order.
        sorted(text.split("\n")) if message["role"] == "tool" and " left out" not in text else message.get("tool_calls")
        for message, text in zip(messages[at + 1 :], texts[at + 1 :], strict=True)
    ]
    return messages[:at], texts[at], sequel
