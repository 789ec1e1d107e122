"""The built-in prompts, which are data files, and the settings that override them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

from pydantic import Field
from ruamel.yaml import YAML

from cogloom.core.chat import Message, text_of
from cogloom.core.frozen import Frozen
from cogloom.core.node import Settings
from cogloom.core.templates import Text
from cogloom.core.values import as_text

_CONVERSATION_TURNS = 8
_TURN_CHARACTERS = 1500


class Example(Frozen):
    user: str
    assistant: Any


class PromptSettings(Settings):
    instructions: Text | None = Field(None, description="Added to the system prompt.")
    system: Text | None = Field(None, description="Replaces the system prompt, and the examples that go with it.")
    examples: list[Example] | None = Field(None, description="Replaces the examples.")
    prompt: Text | None = Field(None, description="Replaces the prompt, and the examples that go with it.")

    @property
    def reads(self) -> list[str]:
        return [] if self.prompt else ["input"]

    def messages(self, default: str, state: Mapping[str, Any], **variables: Any) -> list[Message]:
        """What is the same in every call comes first, so that a server can reuse its work on it."""
        built_in = _built_in(default)
        parts = [self.system or built_in.system, self.instructions]
        system = "\n\n".join(part.render(state, **variables).rstrip("\n") for part in parts if part)
        is_standard = self.examples is None and not self.system and not self.prompt
        messages: list[Message] = [{"role": "system", "content": system}]
        for example in (built_in.examples if is_standard else self.examples) or ():
            messages.append({"role": "user", "content": example.user.rstrip("\n")})
            messages.append({"role": "assistant", "content": as_text(example.assistant)})
        prompt = self.prompt.render(state, **variables) if self.prompt else fragment(default, state, **variables)
        return [*messages, {"role": "user", "content": prompt}]


def fragment(name: str, state: Mapping[str, Any], **variables: Any) -> str:
    prompt = _built_in(name).prompt
    assert prompt is not None
    return prompt.render(state, **variables).rstrip("\n")


@cache
def _built_in(name: str) -> PromptSettings:
    source = resources.files("cogloom.nodes").joinpath(f"prompts/{name}.yaml").read_text(encoding="utf-8")
    return PromptSettings.model_validate(YAML(typ="safe", pure=True).load(source))


def conversation(state: Mapping[str, Any]) -> str:
    """The thread's last turns before this run's input, so that "it" and "that one" mean something."""
    turns = [(m["role"], text_of(m.get("content"))) for m in state["messages"] if m["role"] in ("user", "assistant")]
    current = ("user", state["input"])
    if current in turns:
        turns = turns[: len(turns) - 1 - turns[::-1].index(current)]
    return "\n".join(f"{role}: {text[:_TURN_CHARACTERS]}" for role, text in turns[-_CONVERSATION_TURNS:] if text)
