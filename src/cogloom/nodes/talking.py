"""`respond` with no plan behind it: the next turn of a conversation, in character if there is one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cogloom.compaction.transcripts import as_lines, is_system
from cogloom.core import persona
from cogloom.core.attachments import with_parts
from cogloom.core.chat import Message, Reply, text_of
from cogloom.core.concurrency import invoke
from cogloom.core.items import DEFAULT_USER
from cogloom.core.state import State
from cogloom.core.work import Workspace
from cogloom.nodes import surroundings
from cogloom.nodes.history import attached, history
from cogloom.nodes.tool_loop import ToolLoop

if TYPE_CHECKING:
    from cogloom.nodes.respond import RespondSettings


async def talk(state: State, loop: ToolLoop, settings: RespondSettings, work: Workspace) -> Reply:
    ctx, earlier = loop.ctx, history(state, loop.ctx, settings.history)
    conversation = "\n".join(as_lines(earlier))
    character, speaker = ctx.character, ctx.user if ctx.user != DEFAULT_USER else "User"
    recalled = state["recalled"]
    if character and character.knowledge and not recalled:  # The graph may have no `recall`.
        recalled = "\n".join(line["text"] for line in await invoke(surroundings.knowledge.get, state, ctx))
    voice = persona.system_prompt(character, settings.style) if character else None
    said = {"speaker": speaker, "is_group": bool(ctx.world), "recalled": recalled}
    if "compacted" in state:  # The input may have been cut to fit.
        said["input"] = next((text_of(m.get("content")) for m in state["messages"][::-1] if m["role"] == "user"), "")
    variables = {"work": work, "evidence": "", "conversation": conversation, **said}
    facts = [str(said.get("input", state["input"])), recalled]
    *opening, latest = settings.messages(ctx, "chat", state, voice=voice, facts=facts, **variables)
    if character and (template := persona.template_for(character, settings.style)):
        recent = f"{conversation}\n{speaker}: {state['input']}".strip()
        values = {"providers": f"{recalled}\n\n{recent}".strip(), "recentMessages": recent, "knowledge": recalled}
        values |= {"senderName": speaker, "actionNames": ", ".join(tool.name for tool in ctx.tools)}
        prompt = persona.filled(template, character, values)
        is_whole = persona.mentions(template) & {"providers", "recentMessages"}
        latest = {"role": "user", "content": prompt if is_whole else f"{prompt}\n\n{values['providers']}"}
        loop.ctx = ctx.branch("t")  # A branch streams nothing.
        reply = await _reply([*opening, with_parts(latest, attached(state))], loop)
        return reply.model_copy(update={"text": persona.unwrapped(reply.text)})
    return await _reply([*opening, *_around(latest, state, earlier)], loop)


async def _reply(messages: list[Message], loop: ToolLoop) -> Reply:
    return await (loop.run(messages, is_answer=True) if loop.ctx.tools and loop.rounds else loop.answer(messages))


def _around(latest: Message, state: State, earlier: list[Message]) -> list[Message]:
    """The thread, with `latest` in the place of this run's input."""
    if "compacted" not in state:
        told = [message for message in state["messages"] if is_system(message)]
        return [*told, *map(_as_spoken, earlier), with_parts(latest, attached(state))]
    messages = list(map(_as_spoken, state["messages"]))
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    return [*messages[: asked[-1]], latest, *messages[asked[-1] + 1 :]] if asked else [*messages, latest]


def _as_spoken(turn: Message) -> Message:
    """Few servers show a model the `name` of a message."""
    if turn["role"] != "user" or not turn.get("name"):
        return turn
    return {"role": "user", "content": f"{turn['name']}: {text_of(turn['content'])}"}
