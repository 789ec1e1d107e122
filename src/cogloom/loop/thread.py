"""The thread before this run's input, as much of it as a prompt has room for."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import checked_messages, flattened, is_system, units_of
from cogloom.core.attachments import Part
from cogloom.core.context import Context
from cogloom.core.events import Compacted
from cogloom.core.inner_context import journal_of
from cogloom.core.messages import Message, Profile, text_of

TOKENS: dict[Profile, int] = {"general": 32_000, "small": 2_500}


def is_spoken(message: Message) -> bool:
    """Whether a user or the agent said it, and it is no part of a tool call."""
    return message["role"] in ("user", "assistant") and bool(message.get("content")) and not message.get("tool_calls")


def _place_of_input(state: Mapping[str, Any], messages: list[Message]) -> int | None:
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    own = [at for at in asked if text_of(messages[at].get("content")) == state["input"]]
    if not own and state["input"] and state.get("compacted", {}).get("cut_input"):
        own = asked
    return own[-1] if own else None


def _split(state: Mapping[str, Any]) -> tuple[list[Message], list[Part], list[Message]]:
    """The messages before this run's input, the parts that came with that, and the messages from it on."""
    messages = [message for message in state["messages"] if not is_system(message)]
    at = _place_of_input(state, messages)
    if at is None:
        return messages, [], []
    earlier = messages[:at]
    if earlier and earlier[-1]["role"] == "user" and isinstance(earlier[-1].get("content"), list):
        return earlier[:-1], earlier[-1]["content"], messages[at:]
    return earlier, [], messages[at:]


def own_input(state: Mapping[str, Any]) -> str:
    """The input as the thread has it, where compaction may have cut it."""
    from_input = _split(state)[2]
    return text_of(from_input[0].get("content")) if from_input else str(state["input"])


def following(state: Mapping[str, Any]) -> list[Message]:
    """The messages that nodes have written since the input."""
    return flattened(units_of(checked_messages(_split(state)[2][1:])))


def spoken(state: Mapping[str, Any]) -> list[Message]:
    return [m | {"content": text_of(m["content"])} for m in _split(state)[0] if is_spoken(m)]


def attached(state: Mapping[str, Any]) -> list[Part]:
    return _split(state)[1]


def history(state: Mapping[str, Any], ctx: Context, count: int | None = None) -> list[Message]:
    """The thread's messages before this run's input, fitted to a prompt. With `count`, the last so many said."""
    messages = flattened(units_of(checked_messages(_split(state)[0])))
    if "compacted" in state:  # Then the thread is kept to a budget already.
        return messages
    if count is None:
        return _condensed(messages, ctx)
    said = [at for at, message in enumerate(messages) if is_spoken(message)]
    if len(said) <= count:
        return messages
    ctx.note(f"The model does not see the thread's first {len(said) - count} messages, because history is {count}.")
    return messages[said[-count - 1] + 1 :] if count else []


def _condensed(messages: list[Message], ctx: Context) -> list[Message]:
    """The older part becomes notes. It grows a stretch at a time, so that most turns begin as the last one did."""
    budget, units = TOKENS[ctx.profile], units_of(messages)
    sizes = list(accumulate(map(total, units), initial=0))
    if sizes[-1] <= budget:
        return messages
    from cogloom.compaction import checked  # These are slow to import, and most runs never get here.
    from cogloom.compaction.outcome import absent, all_texts, values_of

    stretch = budget // 4
    reach = (sizes[-1] - budget * 2 // 3) // stretch * stretch + stretch
    cut = next(at for at, size in enumerate(sizes) if size >= reach)
    older, recent = flattened(units[:cut]), flattened(units[cut:])
    kept = [*checked.finish(checked.draft(older, budget // 3 if recent else budget)), *recent]
    values = values_of(all_texts(older))
    lost = absent(values, all_texts(kept))
    counts = {"original_tokens": sizes[-1], "compacted_tokens": total(kept), "in_context": len(values) - len(lost)}
    journal_of(ctx).emit(
        Compacted(strategy="checked", trigger="history", kept=len(recent), lost=lost[:100], error=None, **counts)
    )
    return kept
