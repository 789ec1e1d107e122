"""`respond`'s settings, and its reply when no plan is behind it: the next turn of a conversation."""

from typing import Any

from pydantic import Field

from cogloom.agents import persona
from cogloom.agents.persona import Medium
from cogloom.core.attachments import with_parts
from cogloom.core.context import Context
from cogloom.core.items import DEFAULT_USER
from cogloom.core.limits import Count
from cogloom.core.messages import Message, Reply, text_of
from cogloom.core.state import State
from cogloom.loop import Stretch
from cogloom.loop.thread import input_attachments, speaker_of_input, system_messages
from cogloom.loop.view import with_speaker
from cogloom.nodes.memory import agent_providers
from cogloom.nodes.prompt_settings import fragment
from cogloom.nodes.standard.lookup import LookupSettings
from cogloom.nodes.standard.small_tool_loop import tool_loop_for
from cogloom.nodes.standard.tool_loop import ToolLoop
from cogloom.util.concurrency import invoke
from cogloom.util.schemas import SchemaSetting

_FEW_ROUNDS = 10  # A model can count so many by itself.


class RespondSettings(LookupSettings):
    variables = ("work", "evidence", "conversation")

    history: Count | None = Field(None, description="How many earlier messages the model sees. By default, all.")
    rounds: Count = Field(0, description="With no plan behind it, turns in which the model may call tools.")
    style: Medium = Field("chat", description="Which of a character's styles and examples to use.")
    shape: SchemaSetting | None = Field(None, alias="schema", description="Makes the answer typed data, in result.")

    @property
    def passes_replies(self) -> bool:
        """Whether an executor's reply can be the answer as it is, because these settings ask for nothing more."""
        return self.is_standard and not (self.instructions or self.shape or self.lookup)


async def converse(state: State, settings: RespondSettings, stretch: Stretch) -> tuple[Reply, ToolLoop]:
    """Has the model reply to the user's message, and returns that reply with the loop that made it."""
    ctx = stretch.ctx
    character = ctx.character
    variables = await _variables_of_turn(state, settings, ctx)
    voice = persona.system_prompt(character, settings.style) if character else None
    prompt = "chat"
    if ctx.model_profile.needs_help_with_tools and ctx.tools and settings.rounds:
        prompt = "execute"  # A small model needs the executor's prompt to use its tools.
    opening = settings.opening(ctx, prompt, state, view=stretch.view, voice=voice, evidence="", **variables)
    template = persona.template_for(character, settings.style) if character else None
    if not template:
        latest = {"role": "user", "content": fragment("chat", ctx.profile, state, **variables)}
        thread = _thread_with_input(latest, state, stretch.view.history, is_limited=settings.history is not None)
        return await _run_reply_loop([*opening, *thread], settings, stretch)
    # A character's own template holds the whole conversation. It may have the reply wrapped, so that is not streamed.
    latest = {"role": "user", "content": _fill_template(template, state, stretch, variables)}
    stretch.ctx = ctx.branch("t")  # A branch streams nothing.
    reply, loop = await _run_reply_loop([*opening, with_parts(latest, input_attachments(state))], settings, stretch)
    return reply.model_copy(update={"text": persona.unwrapped(reply.text)}), loop


async def _variables_of_turn(state: State, settings: RespondSettings, ctx: Context) -> dict[str, Any]:
    """Returns what the chat prompts are filled with: who is speaking, what was recalled, and the rounds allowed."""
    recalled = state["recalled"]
    if ctx.character and ctx.character.knowledge and not recalled:  # The graph may have no `recall`.
        lines = await invoke(agent_providers.knowledge.get, state, ctx)
        recalled = "\n".join(line["text"] for line in lines)
    speaker = speaker_of_input(state, ctx)
    name = speaker or ctx.user
    variables = {
        "speaker": "User" if name == DEFAULT_USER else name,
        "is_group": bool(speaker),
        "recalled": recalled,
        "rounds": settings.rounds if ctx.tools else 0,
    }
    if "compacted" in state:  # The input may have been cut to fit.
        asked = [message for message in state["messages"] if message["role"] == "user"]
        variables["input"] = text_of(asked[-1].get("content")) if asked else ""
    return variables


def _fill_template(template: str, state: State, stretch: Stretch, variables: dict[str, Any]) -> str:
    """Fills a character's own template. If that has no place for the conversation, the conversation follows it."""
    ctx = stretch.ctx
    assert ctx.character is not None
    recent = f"{stretch.view.conversation}\n{variables['speaker']}: {state['input']}".strip()
    values = {
        "providers": f"{variables['recalled']}\n\n{recent}".strip(),
        "recentMessages": recent,
        "knowledge": variables["recalled"],
        "senderName": variables["speaker"],
        "actionNames": ", ".join(tool.name for tool in ctx.tools),
    }
    filled = persona.filled(template, ctx.character, values)
    if persona.mentions(template) & {"providers", "recentMessages"}:
        return filled
    return f"{filled}\n\n{values['providers']}"


async def _run_reply_loop(
    messages: list[Message], settings: RespondSettings, stretch: Stretch
) -> tuple[Reply, ToolLoop]:
    """Has the model answer the messages, after rounds of tool calls if it has tools and the settings allow any."""
    loop = tool_loop_for(
        stretch,
        messages,
        settings.rounds,
        streams=True,
        shape=settings.shape,
        poll_seconds=settings.poll_seconds,
        counts_down=settings.rounds > _FEW_ROUNDS,
    )
    if not (stretch.ctx.tools and settings.rounds):
        return await loop.answer(messages), loop
    reply = await loop.run()
    assert reply is not None  # Nothing judges its actions, so it never stops for a verdict.
    return reply, loop


def _thread_with_input(latest: Message, state: State, earlier: list[Message], *, is_limited: bool) -> list[Message]:
    """Returns the thread, with `latest` in the place of this run's input. `is_limited` says that `history` is set."""
    if "compacted" not in state or is_limited:
        return [*system_messages(state), *map(with_speaker, earlier), with_parts(latest, input_attachments(state))]
    # Compaction has fitted the whole thread, input and all, so the thread is taken as the state has it.
    messages = list(map(with_speaker, state["messages"]))
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    if asked:
        messages[asked[-1]] = latest
    else:
        messages.append(latest)
    return messages
