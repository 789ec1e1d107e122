"""`respond`'s settings, and its reply when no plan is behind it: the next turn of a conversation."""

from pydantic import Field

from cogloom.agents import persona
from cogloom.agents.persona import Medium
from cogloom.compaction.transcripts import as_lines, is_system
from cogloom.core.attachments import with_parts
from cogloom.core.items import DEFAULT_USER
from cogloom.core.limits import Count
from cogloom.core.messages import Message, Reply, text_of
from cogloom.core.state import State
from cogloom.core.workspace import Workspace
from cogloom.loop.thread import attached, history
from cogloom.nodes.loop.lookup import LookupSettings
from cogloom.nodes.loop.tool_loop import ToolLoop
from cogloom.nodes.memory import agent_providers
from cogloom.util.concurrency import invoke
from cogloom.util.schemas import SchemaSetting


class RespondSettings(LookupSettings):
    variables = ("work", "evidence", "conversation")

    history: Count | None = Field(None, description="How many earlier messages the model sees. By default, all.")
    rounds: Count = Field(0, description="With no plan behind it, turns in which the model may call tools.")
    style: Medium = Field("chat", description="Which of a character's styles and examples to use.")
    shape: SchemaSetting | None = Field(None, alias="schema", description="Makes the answer typed data, in result.")


async def converse(state: State, loop: ToolLoop, settings: RespondSettings, work: Workspace) -> Reply:
    ctx, earlier = loop.ctx, history(state, loop.ctx, settings.history)
    conversation = "\n".join(as_lines(earlier))
    character, speaker = ctx.character, ctx.user if ctx.user != DEFAULT_USER else "User"
    recalled = state["recalled"]
    if character and character.knowledge and not recalled:  # The graph may have no `recall`.
        recalled = "\n".join(line["text"] for line in await invoke(agent_providers.knowledge.get, state, ctx))
    voice = persona.system_prompt(character, settings.style) if character else None
    said = {"speaker": speaker, "is_group": bool(ctx.world), "recalled": recalled}
    if "compacted" in state:  # The input may have been cut to fit.
        said["input"] = next((text_of(m.get("content")) for m in state["messages"][::-1] if m["role"] == "user"), "")
    variables = {"work": work, "evidence": "", "conversation": conversation, **said}
    *opening, latest = settings.messages(ctx, "chat", state, voice=voice, **variables)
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
