"""`respond` with no plan behind it: the next turn of a conversation, in character if there is one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cogloom.compaction.transcripts import is_system
from cogloom.core import persona
from cogloom.core.chat import Message, Reply, text_of
from cogloom.core.concurrency import invoke
from cogloom.core.inner_context import InnerContext
from cogloom.core.items import DEFAULT_USER
from cogloom.core.state import State
from cogloom.nodes import surroundings
from cogloom.nodes.prompting import conversation, earlier_turns
from cogloom.nodes.tool_loop import ToolLoop

if TYPE_CHECKING:
    from cogloom.nodes.respond import RespondSettings


async def talk(state: State, ctx: InnerContext, settings: RespondSettings, variables: dict[str, Any]) -> Reply:
    character, speaker = ctx.character, ctx.user if ctx.user != DEFAULT_USER else "User"
    recalled = state["recalled"]
    if character and character.knowledge and not recalled:  # The graph may have no `recall`.
        recalled = "\n".join(line["text"] for line in await invoke(surroundings.knowledge.get, state, ctx))
    voice = persona.system_prompt(character, settings.style) if character else None
    said = {"speaker": speaker, "is_group": bool(ctx.world), "recalled": recalled}
    if "compacted" in state:  # The input may have been cut to fit.
        said["input"] = next((text_of(m.get("content")) for m in state["messages"][::-1] if m["role"] == "user"), "")
    *opening, latest = settings.messages("chat", state, voice=voice, **variables, **said)
    messages = [*opening, *_around(latest, state, settings.history)]
    if character and (template := persona.template_for(character, settings.style)):
        recent = f"{conversation(state)}\n{speaker}: {state['input']}".strip()
        values = {"providers": f"{recalled}\n\n{recent}".strip(), "recentMessages": recent, "knowledge": recalled}
        values |= {"senderName": speaker, "actionNames": ", ".join(tool.name for tool in ctx.tools)}
        prompt = persona.filled(template, character, values)
        is_whole = persona.mentions(template) & {"providers", "recentMessages"}
        messages = [*opening, {"role": "user", "content": prompt if is_whole else f"{prompt}\n\n{values['providers']}"}]
        reply = await _reply(messages, ctx, settings, stream=False)
        return reply.model_copy(update={"text": persona.unwrapped(reply.text)})
    return await _reply(messages, ctx, settings, stream=True)


async def _reply(messages: list[Message], ctx: InnerContext, settings: RespondSettings, *, stream: bool) -> Reply:
    ctx = ctx if stream else ctx.branch("t")  # A branch streams nothing.
    if ctx.tools and settings.rounds:
        return await ToolLoop(ctx, settings.rounds, settings.max_result_characters).run(messages, is_answer=True)
    return await ctx.converse(messages, stream=True)


def _around(latest: Message, state: State, count: int) -> list[Message]:
    """The thread, with `latest` in the place of this run's input."""
    if "compacted" not in state:
        told = [message for message in state["messages"] if is_system(message)]
        return [*told, *map(_as_spoken, earlier_turns(state, count)), latest]
    messages = [m if m["role"] != "user" or not m.get("name") else _as_spoken(m) for m in state["messages"]]
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    return [*messages[: asked[-1]], latest, *messages[asked[-1] + 1 :]] if asked else [*messages, latest]


def _as_spoken(turn: Message) -> Message:
    """Few servers show a model the `name` of a message."""
    name = turn.get("name") if turn["role"] == "user" else None
    return {"role": turn["role"], "content": f"{name}: {turn['content']}" if name else turn["content"]}
