"""`prompt`: fills a template, asks the model, and stores text or typed data."""

from pydantic import Field

from cogloom.agents.persona import system_prompt
from cogloom.core.attachments import with_parts
from cogloom.core.context import Context
from cogloom.core.limits import TYPED_ATTEMPTS, Count
from cogloom.core.messages import Message
from cogloom.core.node import Settings, node
from cogloom.core.state import State, Update
from cogloom.loop.thread import history, input_attachments, system_messages
from cogloom.util.schemas import SchemaSetting
from cogloom.util.templates import Text


class PromptNodeSettings(Settings):
    reads_instructions = True

    prompt: Text
    system: Text | None = None
    shape: SchemaSetting | None = Field(None, alias="schema", description="Makes the reply typed data.")
    into: str | None = Field(None, description="The state key for the reply: answer, or result if it is typed.")
    history: Count = Field(0, description="How many of the thread's earlier messages come before the prompt.")

    @property
    def key(self) -> str:
        return self.into or ("result" if self.shape else "answer")


@node(writes=lambda settings: [settings.key], model_calls=lambda settings: TYPED_ATTEMPTS if settings.shape else 1)
async def prompt(state: State, ctx: Context, settings: PromptNodeSettings) -> Update:
    own_system = settings.system.render(state) if settings.system else None
    instructions = ctx.instructions
    messages: list[Message] = []
    if ctx.character and settings.key == "answer" and not settings.shape:
        messages.append({"role": "system", "content": system_prompt(ctx.character)})
    if instructions:
        messages.append({"role": "system", "content": instructions})
    if own_system is not None:
        messages.append({"role": "system", "content": own_system})
    if settings.history:
        messages += [*system_messages(state), *history(state, ctx, settings.history)]
    messages.append(with_parts({"role": "user", "content": settings.prompt.render(state)}, input_attachments(state)))
    return {settings.key: await ctx.model(messages, schema=settings.shape, stream=settings.key == "answer")}
