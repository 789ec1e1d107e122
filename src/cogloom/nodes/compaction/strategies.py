"""The plain strategies. Each takes the old messages, and gives the text or the messages that replace them."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, Field, create_model

from cogloom.compaction.exact import condense
from cogloom.compaction.sizes import clip_to_tokens, tokens_in
from cogloom.compaction.transcripts import as_lines
from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import Message
from cogloom.models.errors import is_overflow
from cogloom.nodes.prompt_settings import data_file
from cogloom.util.errors import ModelError

_CHUNK = 10  # Messages to one summary, in `hierarchical-summary`,
_FAN_IN = 4  # and summaries to one of the next level.
_LEDGER_LENGTH = 10
_INSTRUCTION_TOKENS = 200
_LEAST_ROOM = 200
_ANNOTATION = re.compile(
    r"<(think|thinking|thought|actions?)>.*?</\1>|[\[(](?:internal )?(?:thought|actions?|plan)s?:[^\])\n]*[\])]"
    r"|^[ \t]*(?:internal )?(?:thought|action)s?:[^\n]*$",
    re.I | re.S | re.M,
)
_GREETING = re.compile(
    r"^(?:(?:hi|hello|hey|greetings|good (?:morning|afternoon|evening)|thanks|thank you)(?: there)?[!.,]+\s*)+", re.I
)


def none(messages: list[Message]) -> list[Message]:
    return messages


def prompt_stripping(messages: list[Message]) -> list[Message]:
    return [_strip_message(message) for message in messages]


def _strip_message(message: Message) -> Message:
    """Removes annotations, greetings and runs of white space. A tool's result loses only the white space."""
    text = message.get("content")
    if not isinstance(text, str):
        return message
    if message["role"] != "tool":
        without_annotations = _ANNOTATION.sub("", text).strip()
        text = _GREETING.sub("", without_annotations) or text
    text = re.sub(r"\s+", lambda run: "\n" if "\n" in run[0] else " ", text)
    return message | {"content": text.strip()}


async def ask(ctx: InnerContext, prompt: str, lines: list[str], budget: int, schema: Any = None) -> Any:
    """Asks the model to shorten the lines, with the instructions that `prompt` names.

    What does not fit the model's window is shortened a piece at a time, and then the results together.
    """
    room = ctx.context_window * 3 // 4 - _INSTRUCTION_TOKENS if ctx.context_window else None
    while True:
        size = tokens_in("\n".join(lines))
        try:
            if not room or size <= room or room < _LEAST_ROOM:
                return await ask_once(ctx, prompt, lines, budget, schema=schema, may_cut=False)
            lines = await _shorten_in_pieces(ctx, prompt, lines, budget, schema, room)
        except ModelError as error:
            room = min(room or size, size) // 2
            if not is_overflow(str(error)) or room < _LEAST_ROOM:
                raise


async def _shorten_in_pieces(
    ctx: InnerContext, prompt: str, lines: list[str], budget: int, schema: Any, room: int
) -> list[str]:
    share = room // 3  # Each is held to a third of the room, so that every round is shorter than the last.
    shortened = []
    for piece in _split_into_pieces(lines, room):
        reply = await ask_once(ctx, prompt, piece, min(budget, share), schema=schema, may_cut=False)
        text = _as_sections(reply) if schema else reply
        shortened.append(condense(text, share))
    return shortened


def _split_into_pieces(lines: list[str], room: int) -> list[list[str]]:
    pieces: list[list[str]] = [[]]
    used = 0
    for line in lines:
        while line:
            part = clip_to_tokens(line, room - 1) or line
            line = line[len(part) :]
            size = tokens_in(part) + 1
            if used and used + size > room:
                pieces.append([])
                used = 0
            pieces[-1].append(part)
            used += size
    return pieces


async def ask_once(ctx: InnerContext, prompt: str, lines: list[str], budget: int, **model_options: Any) -> Any:
    prompts = data_file("compact")
    words = min(max(budget * 2 // 3, 40), 400)
    instructions = prompts[prompt].format(words=words)
    return await ctx.model("\n".join([*lines, "", instructions]), system=prompts["system"], **model_options)


async def naive_summary(messages: list[Message], ctx: InnerContext, budget: int) -> str:
    return str(await ask(ctx, "summary", as_lines(messages), budget))


class ConversationState(BaseModel):
    facts: list[str]
    decisions: list[str]
    pending_actions: list[str]
    forbidden_behaviours: list[str]
    entities: list[str]


@lru_cache(maxsize=64)
def _ledger_schema(most: int) -> type[BaseModel]:
    """Returns the fields of ConversationState and a ledger, each with a bound on its length.

    A small model fills six open lists without end. The bounds are asked for, and a longer list is not refused.
    """
    bounds = dict.fromkeys(ConversationState.model_fields, most) | {"facts": 4 * most, "ledger": _LEDGER_LENGTH}
    fields: dict[str, Any] = {}
    for name, bound in bounds.items():
        fields[name] = (list[str], Field(json_schema_extra={"maxItems": bound}))
    return create_model("Ledger", **fields)


def _as_sections(state: BaseModel) -> str:
    lines = []
    for name, entries in state:
        bullets = [f"* {entry}" for entry in entries if entry.strip()]
        if bullets:
            heading = name.replace("_", " ").capitalize()
            lines += [f"{heading}:", *bullets]
    return "\n".join(lines)


async def structured_state(messages: list[Message], ctx: InnerContext, budget: int) -> str:
    return _as_sections(await ask(ctx, "state", as_lines(messages), budget, ConversationState))


async def hybrid_ledger(messages: list[Message], ctx: InnerContext, budget: int) -> str:
    state = await ask(ctx, "ledger", as_lines(messages), budget, _ledger_schema(max(budget // 40, 3)))
    return _as_sections(state.model_copy(update={"ledger": state.ledger[-_LEDGER_LENGTH:]}))


async def hierarchical_summary(messages: list[Message], ctx: InnerContext, budget: int) -> str:
    async def summarise_groups(lines: list[str], size: int) -> list[str]:
        groups = [lines[start : start + size] for start in range(0, len(lines), size)]
        share = min(budget, 150) if len(groups) > 1 else budget
        return [await ask(ctx, "summary", group, share) for group in groups]

    summaries = await summarise_groups(as_lines(messages), _CHUNK)
    while len(summaries) > 1 and tokens_in("\n".join(summaries)) > budget:
        summaries = await summarise_groups(summaries, _FAN_IN)
    return "\n".join(summaries)


PLAIN: dict[str, Callable[..., Any]] = {
    "none": none,
    "prompt-stripping": prompt_stripping,
    "naive-summary": naive_summary,
    "structured-state": structured_state,
    "hierarchical-summary": hierarchical_summary,
    "hybrid-ledger": hybrid_ledger,
}
