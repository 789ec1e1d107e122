"""The built-in prompts, which are data files, and the settings that override them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

from pydantic import Field
from ruamel.yaml import YAML

from cogloom.core.chat import Message, ToolInfo, text_of
from cogloom.core.frozen import Frozen
from cogloom.core.node import Settings
from cogloom.core.state import BUILT_IN_KEYS
from cogloom.core.templates import Template, Text
from cogloom.core.values import as_text
from cogloom.core.work import Finding, Step, Workspace

_CONVERSATION_TURNS = 8
_TURN_CHARACTERS = 1500
_OF_WORK = ("plan", "findings", "standing", "earlier", "new", "untried", "contradictions")
_OF_A_FINDING = {"step", "goal", "text", "sources", "evidence", "failed"}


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
        usual = built_in.in_character if voice else built_in.system
        parts = [
            rendered(self.system, state, **variables)
            if self.system
            else usual and usual.render(state, **_plain(variables)),
            self.instructions and rendered(self.instructions, state, **variables),
        ]
        system = "\n\n".join(filter(None, [voice, *(part.rstrip("\n") for part in parts if part)]))
        is_standard = self.examples is None and not (self.system or self.prompt or voice)
        messages: list[Message] = [{"role": "system", "content": system}]
        for example in (built_in.examples if is_standard else self.examples) or ():
            messages.append({"role": "user", "content": example.user.rstrip("\n")})
            messages.append({"role": "assistant", "content": as_text(example.assistant)})
        prompt = rendered(self.prompt, state, **variables) if self.prompt else fragment(default, state, **variables)
        return [*messages, {"role": "user", "content": prompt}]


def fragment(name: str, state: Mapping[str, Any], **variables: Any) -> str:
    prompt = _built_in(name).prompt
    assert prompt is not None
    return prompt.render(state, **_plain(variables)).rstrip("\n")


def rendered(template: Template, state: Mapping[str, Any], **variables: Any) -> str:
    """A graph's own template. There the graph's own state keys win, so that a new variable can break no graph."""
    return template.render(
        state, **_plain({k: v for k, v in variables.items() if k in BUILT_IN_KEYS or k not in state})
    )


def _plain(value: Any) -> Any:
    """Templates are given JSON with the documented keys, and none of our objects."""
    match value:
        case Workspace():
            return {key: _plain(getattr(value, key)) for key in _OF_WORK}
        case Finding():
            return value.model_dump(include=_OF_A_FINDING) | {"problem": value.problem}
        case Step():
            return value.model_dump()
        case ToolInfo():
            return {"name": value.name, "description": value.description}
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
    return value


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
