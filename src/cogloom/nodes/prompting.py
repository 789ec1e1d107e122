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

    def messages(
        self, default: str, state: Mapping[str, Any], *, voice: str | None = None, **variables: Any
    ) -> list[Message]:
        """What is the same in every call comes first, so that a server can reuse its work on it.

        A character's `voice` takes the place of the built-in system prompt and examples.
        """
        built_in = _built_in(default)
        parts = [self.system or (built_in.in_character if voice else built_in.system), self.instructions]
        system = "\n\n".join(
            filter(None, [voice, *(part.render(state, **variables).rstrip("\n") for part in parts if part)])
        )
        is_standard = self.examples is None and not (self.system or self.prompt or voice)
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


class _BuiltIn(PromptSettings):
    in_character: Text | None = None


@cache
def _built_in(name: str) -> _BuiltIn:
    return _BuiltIn.model_validate(data_file(name))


@cache
def data_file(name: str) -> Any:
    source = resources.files("cogloom.nodes").joinpath(f"prompts/{name}.yaml").read_text(encoding="utf-8")
    return YAML(typ="safe", pure=True).load(source)


def earlier_turns(state: Mapping[str, Any], count: int = _CONVERSATION_TURNS) -> list[Message]:
    """The thread's last turns before this run's input, so that "it" and "that one" mean something."""
    turns = [m for m in state["messages"] if m["role"] in ("user", "assistant") and text_of(m.get("content"))]
    current = [at for at, m in enumerate(turns) if m["role"] == "user" and text_of(m["content"]) == state["input"]]
    turns = turns[: current[-1]] if current else turns
    if "compacted" in state:  # Then the thread is kept to a budget already.
        return [m | {"content": text_of(m["content"])} for m in turns]
    return [m | {"content": text_of(m["content"])[:_TURN_CHARACTERS]} for m in turns[max(len(turns) - count, 0) :]]


def conversation(state: Mapping[str, Any]) -> str:
    return "\n".join(f"{turn.get('name') or turn['role']}: {turn['content']}" for turn in earlier_turns(state))
