"""The plain strategies. Each takes the old messages, and gives the text or the messages that replace them."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, Field, create_model

from cogloom.compaction.exact import condensed
from cogloom.compaction.sizes import clipped, tokens_in
from cogloom.compaction.transcripts import as_lines
from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import Message
from cogloom.models.errors import is_overflow
from cogloom.nodes.prompt_settings import data_file
from cogloom.util.errors import ModelError

_CHUNK, _FAN_IN, _LEDGER_LENGTH = 10, 4, 10
_INSTRUCTIONS, _LEAST_ROOM = 200, 200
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
    def stripped(message: Message) -> Message:
        if not isinstance(text := message.get("content"), str):
            return message
        text = text if message["role"] == "tool" else _GREETING.sub("", _ANNOTATION.sub("", text).strip()) or text
        return message | {"content": re.sub(r"\s+", lambda run: "\n" if "\n" in run[0] else " ", text).strip()}

    return [stripped(message) for message in messages]


async def ask(ctx: InnerContext, what: str, lines: list[str], budget: int, schema: Any = None) -> Any:
    """What does not fit the model's window is shortened a piece at a time, and then the results together."""
    room = ctx.context_window and ctx.context_window * 3 // 4 - _INSTRUCTIONS
    while True:
        size = tokens_in("\n".join(lines))
        try:
            if not room or size <= room or room < _LEAST_ROOM:
                return await ask_once(ctx, what, lines, budget, schema=schema, may_cut=False)
            pieces = _pieces(lines, room)
            made = [
                await ask_once(ctx, what, piece, min(budget, room // 3), schema=schema, may_cut=False)
                for piece in pieces
            ]
            # Each is held to a third of the room, so that every round is shorter than the last.
            lines = [condensed(_sections(each) if schema else each, room // 3) for each in made]
        except ModelError as error:
            if not is_overflow(str(error)) or (room := min(room or size, size) // 2) < _LEAST_ROOM:
                raise


def _pieces(lines: list[str], room: int) -> list[list[str]]:
    pieces, used = [list[str]()], 0
    for line in lines:
        while line:
            part = clipped(line, room - 1) or line
            line, size = line[len(part) :], tokens_in(part) + 1
            if used + size > room and used:
                pieces, used = [*pieces, []], 0
            pieces[-1].append(part)
            used += size
    return pieces


async def ask_once(ctx: InnerContext, what: str, lines: list[str], budget: int, **how: Any) -> Any:
    words = min(max(budget * 2 // 3, 40), 400)
    instructions = data_file("compact")[what].format(words=words)
    return await ctx.model("\n".join([*lines, "", instructions]), system=data_file("compact")["system"], **how)


async def naive_summary(messages: list[Message], ctx: InnerContext, budget: int) -> str:
    return str(await ask(ctx, "summary", as_lines(messages), budget))


class ConversationState(BaseModel):
    facts: list[str]
    decisions: list[str]
    pending_actions: list[str]
    forbidden_behaviours: list[str]
    entities: list[str]


@lru_cache(maxsize=64)
def _ledger(most: int) -> type[BaseModel]:
    """A small model fills six open lists without end. The bounds are asked for, and a longer list is not refused."""
    bounds = dict.fromkeys(ConversationState.model_fields, most) | {"facts": 4 * most, "ledger": _LEDGER_LENGTH}
    fields: dict[str, Any] = {name: (list[str], Field(json_schema_extra={"maxItems": n})) for name, n in bounds.items()}
    return create_model("Ledger", **fields)


def _sections(state: BaseModel) -> str:
    parts = [(name.replace("_", " ").capitalize(), [line for line in lines if line.strip()]) for name, lines in state]
    return "\n".join(f"{name}:\n" + "\n".join(f"* {line}" for line in lines) for name, lines in parts if lines)


async def structured_state(messages: list[Message], ctx: InnerContext, budget: int) -> str:
    return _sections(await ask(ctx, "state", as_lines(messages), budget, ConversationState))


async def hybrid_ledger(messages: list[Message], ctx: InnerContext, budget: int) -> str:
    made = await ask(ctx, "ledger", as_lines(messages), budget, _ledger(max(budget // 40, 3)))
    return _sections(made.model_copy(update={"ledger": made.ledger[-_LEDGER_LENGTH:]}))


async def hierarchical_summary(messages: list[Message], ctx: InnerContext, budget: int) -> str:
    async def level(lines: list[str], size: int) -> list[str]:
        groups = [lines[start : start + size] for start in range(0, len(lines), size)]
        return [await ask(ctx, "summary", group, min(budget, 150) if len(groups) > 1 else budget) for group in groups]

    summaries = await level(as_lines(messages), _CHUNK)
    while len(summaries) > 1 and tokens_in("\n".join(summaries)) > budget:
        summaries = await level(summaries, _FAN_IN)
    return "\n".join(summaries)


PLAIN: dict[str, Callable[..., Any]] = {
    each.__name__.replace("_", "-"): each
    for each in (none, prompt_stripping, naive_summary, structured_state, hierarchical_summary, hybrid_ledger)
}
