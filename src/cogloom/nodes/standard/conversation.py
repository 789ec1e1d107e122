"""`respond`'s settings, and its reply when no plan is behind it: the next turn of a conversation."""

from pydantic import Field

from cogloom.agents import persona
from cogloom.agents.persona import Medium
from cogloom.compaction.transcripts import is_system
from cogloom.core.attachments import with_parts
from cogloom.core.items import DEFAULT_USER
from cogloom.core.limits import Count
from cogloom.core.messages import Message, Reply, text_of
from cogloom.core.state import State
from cogloom.loop import Stretch
from cogloom.loop.thread import attached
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
        """Whether it asks for nothing that an executor's own reply would lack."""
        return self.is_standard and not (self.instructions or self.shape or self.lookup)


async def converse(state: State, settings: RespondSettings, stretch: Stretch) -> tuple[Reply, ToolLoop]:
    ctx, view = stretch.ctx, stretch.view
    character, speaker = ctx.character, ctx.user if ctx.user != DEFAULT_USER else "User"
    recalled = state["recalled"]
    if character and character.knowledge and not recalled:  # The graph may have no `recall`.
        recalled = "\n".join(line["text"] for line in await invoke(agent_providers.knowledge.get, state, ctx))
    voice = persona.system_prompt(character, settings.style) if character else None
    said = {"speaker": speaker, "is_group": bool(ctx.world), "recalled": recalled}
    said["rounds"] = settings.rounds if ctx.tools else 0
    if "compacted" in state:  # The input may have been cut to fit.
        said["input"] = next((text_of(m.get("content")) for m in state["messages"][::-1] if m["role"] == "user"), "")
    prompt = "execute" if ctx.profile == "small" and ctx.tools and settings.rounds else "chat"
    opening = settings.opening(ctx, prompt, state, view=view, voice=voice, evidence="", **said)
    latest = {"role": "user", "content": fragment("chat", ctx.profile, state, **said)}
    if character and (template := persona.template_for(character, settings.style)):
        recent = f"{view.conversation}\n{speaker}: {state['input']}".strip()
        values = {"providers": f"{recalled}\n\n{recent}".strip(), "recentMessages": recent, "knowledge": recalled}
        values |= {"senderName": speaker, "actionNames": ", ".join(tool.name for tool in ctx.tools)}
        filled = persona.filled(template, character, values)
        is_whole = persona.mentions(template) & {"providers", "recentMessages"}
        latest = {"role": "user", "content": filled if is_whole else f"{filled}\n\n{values['providers']}"}
        stretch.ctx = ctx.branch("t")  # A branch streams nothing.
        reply, loop = await _reply([*opening, with_parts(latest, attached(state))], settings, stretch)
        return reply.model_copy(update={"text": persona.unwrapped(reply.text)}), loop
    return await _reply([*opening, *_around(latest, state, view.history)], settings, stretch)


async def _reply(messages: list[Message], settings: RespondSettings, stretch: Stretch) -> tuple[Reply, ToolLoop]:
    loop = tool_loop_for(
        stretch,
        messages,
        settings.rounds,
        streams=True,
        shape=settings.shape,
        poll_seconds=settings.poll_seconds,
        counts_down=settings.rounds > _FEW_ROUNDS,
    )
    reply = await (loop.run() if stretch.ctx.tools and settings.rounds else loop.answer(messages))
    assert reply is not None  # Nothing judges its actions, so it never stops for a verdict.
    return reply, loop


def _around(latest: Message, state: State, earlier: list[Message]) -> list[Message]:
    """The thread, with `latest` in the place of this run's input."""
    if "compacted" not in state:
        told = [message for message in state["messages"] if is_system(message)]
        return [*told, *map(with_speaker, earlier), with_parts(latest, attached(state))]
    messages = list(map(with_speaker, state["messages"]))
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    return [*messages[: asked[-1]], latest, *messages[asked[-1] + 1 :]] if asked else [*messages, latest]
