"""The built-in prompts, which are data files, and the settings that override them."""

from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any

from pydantic import Field
from ruamel.yaml import YAML

from cogloom.core.attachments import with_parts
from cogloom.core.context import Context
from cogloom.core.messages import Message, Profile, ToolInfo
from cogloom.core.node import Settings
from cogloom.core.state import BUILT_IN_KEYS
from cogloom.core.workspace import Finding, Step, Workspace
from cogloom.loop.view import View
from cogloom.util.frozen import Frozen
from cogloom.util.templates import Template, Text
from cogloom.util.values import as_text, digest

_PROMPTS = resources.files("cogloom.nodes").joinpath("prompts")
_OF_WORK = ("plan", "findings", "standing", "earlier", "new", "untried", "contradictions", "reply")
_OF_A_FINDING = {"step", "goal", "text", "sources", "evidence", "log", "failed"}


class Example(Frozen):
    user: str
    assistant: Any


class PromptSettings(Settings):
    reads_instructions = True

    instructions: Text | None = Field(None, description="Added to the system prompt.")
    system: Text | None = Field(None, description="Replaces the system prompt, and the examples that go with it.")
    examples: list[Example] | None = Field(None, description="Replaces the examples.")
    prompt: Text | None = Field(None, description="Replaces the prompt, and the examples that go with it.")

    @property
    def reads(self) -> list[str]:
        return [] if self.prompt else ["input"]

    @property
    def is_standard(self) -> bool:
        return self.examples is None and not (self.system or self.prompt)

    def opening(
        self,
        ctx: Context,
        default: str,
        state: Mapping[str, Any],
        *,
        view: View | None = None,
        voice: str | None = None,
        **variables: Any,
    ) -> list[Message]:
        """Returns the system prompt and the examples, which are the same in every call.

        A character's `voice` takes the place of the built-in ones. With a `view`, the graph's instructions are added.
        """
        built_in = _built_in(default, ctx.profile)
        variables = _with_view(variables, view)
        usual = built_in.in_character if voice else built_in.system
        if self.system:
            role = render_own_template(self.system, state, **variables)
        else:
            role = usual.render(state, **_plain(variables)) if usual else ""
        own = render_own_template(self.instructions, state, **variables) if self.instructions else ""
        pieces = [voice, role.rstrip("\n"), ctx.instructions if view else "", own.rstrip("\n")]
        messages: list[Message] = [{"role": "system", "content": "\n\n".join(filter(None, pieces))}]
        for example in (built_in.examples if self.is_standard and not voice else self.examples) or ():
            messages.append({"role": "user", "content": example.user.rstrip("\n")})
            messages.append({"role": "assistant", "content": as_text(example.assistant)})
        return messages

    def messages(
        self,
        ctx: Context,
        default: str,
        state: Mapping[str, Any],
        *,
        view: View | None = None,
        voice: str | None = None,
        **variables: Any,
    ) -> list[Message]:
        """Returns the opening, the transcript if the prompt reads that, and last what this node wants."""
        opening = self.opening(ctx, default, state, view=view, voice=voice, **variables)
        variables = _with_view(variables, view)
        if self.prompt:
            prompt = render_own_template(self.prompt, state, **variables)
        else:
            prompt = fragment(default, ctx.profile, state, **variables)
        wanted = {"role": "user", "content": prompt}
        if view and not self.prompt and reads_transcript(default, ctx.profile):
            return [*opening, *view.as_account(), wanted]
        return [*opening, with_parts(wanted, view.parts if view else ())]


def reads_transcript(name: str, profile: Profile) -> bool:
    return _built_in(name, profile).reads_transcript


def _with_view(variables: dict[str, Any], view: View | None) -> dict[str, Any]:
    return {"work": view.work, "conversation": view.conversation, **variables} if view else variables


def fragment(name: str, profile: Profile, state: Mapping[str, Any], /, **variables: Any) -> str:
    prompt = _built_in(name, profile).prompt
    assert prompt is not None
    return prompt.render(state, **_plain(variables)).rstrip("\n")


def render_own_template(template: Template, state: Mapping[str, Any], **variables: Any) -> str:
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
            return {"name": value.name, "description": value.description, "parameters": value.signature}
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
    return value


class _BuiltIn(PromptSettings):
    in_character: Text | None = None
    reads_transcript: bool = False


@cache
def _built_in(name: str, profile: Profile) -> _BuiltIn:
    """Returns a built-in prompt. A file in the profile's folder has the keys that differ for it."""
    keys: dict[str, Any] = {}
    for path in (name, f"{profile}/{name}"):
        if _PROMPTS.joinpath(f"{path}.yaml").is_file():
            keys |= data_file(path)
    return _BuiltIn.model_validate(keys)


@cache
def data_file(name: str) -> Any:
    return YAML(typ="safe", pure=True).load(_PROMPTS.joinpath(f"{name}.yaml").read_text(encoding="utf-8"))


@cache
def digest_of_prompts() -> str:
    """Returns a name that changes when any built-in prompt does."""
    folders = [_PROMPTS, *(each for each in _PROMPTS.iterdir() if each.is_dir())]
    files = [each for folder in folders for each in folder.iterdir() if each.name.endswith(".yaml")]
    return digest(sorted(each.read_text(encoding="utf-8") for each in files))
