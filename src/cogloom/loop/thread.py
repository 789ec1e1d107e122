"""The thread before this run's input, as much of it as a prompt has room for."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import check_messages, flatten_units, is_system, units_of
from cogloom.core.attachments import Part
from cogloom.core.context import Context
from cogloom.core.events import Compacted
from cogloom.core.inner_context import journal_of
from cogloom.core.messages import Message, text_of


class _Thread(NamedTuple):
    """A thread without its system messages, divided at this run's input."""

    before_input: list[Message]
    attachments: list[Part]  # Those that came with the input.
    from_input: list[Message]


def is_spoken(message: Message) -> bool:
    """Says whether a user or the agent said the message, outside any tool call."""
    return message["role"] in ("user", "assistant") and bool(message.get("content")) and not message.get("tool_calls")


def _place_of_input(state: Mapping[str, Any], messages: list[Message]) -> int | None:
    """Returns the position of this run's input among the messages, or None if it is not there."""
    from_user = [at for at, message in enumerate(messages) if message["role"] == "user"]
    matching = [at for at in from_user if text_of(messages[at].get("content")) == state["input"]]
    if matching:
        return matching[-1]
    if from_user and state["input"] and state.get("compacted", {}).get("cut_input"):
        return from_user[-1]  # Compaction has cut it, so its text no longer matches.
    return None


def _is_attached_to(given: Message, before: Message) -> bool:
    """Says whether the message before the input holds its attachments, and is not another speaker's."""
    has_parts = before["role"] == "user" and isinstance(before.get("content"), list)
    return has_parts and before.get("name") in (None, given.get("name"))


def _split_at_input(state: Mapping[str, Any]) -> _Thread:
    messages = [message for message in state["messages"] if not is_system(message)]
    at = _place_of_input(state, messages)
    if at is None:
        return _Thread(messages, [], [])
    earlier = messages[:at]
    if earlier and _is_attached_to(messages[at], earlier[-1]):
        return _Thread(earlier[:-1], earlier[-1]["content"], messages[at:])
    return _Thread(earlier, [], messages[at:])


def input_in_thread(state: Mapping[str, Any]) -> str:
    """Returns the input as the thread has it, where compaction may have cut it."""
    from_input = _split_at_input(state).from_input
    if from_input:
        return text_of(from_input[0].get("content"))
    return str(state["input"])


def messages_since_input(state: Mapping[str, Any]) -> list[Message]:
    """Returns the messages that nodes have written since the input."""
    return _pair_calls(_split_at_input(state).from_input[1:])


def earlier_dialogue(state: Mapping[str, Any]) -> list[Message]:
    """Returns what users and the agent said before this run's input, as plain text."""
    earlier = _split_at_input(state).before_input
    return [message | {"content": text_of(message["content"])} for message in earlier if is_spoken(message)]


def speaker_of_input(state: Mapping[str, Any], ctx: Context) -> str | None:
    """Returns who gave the input, or None if nobody has to be told apart from them."""
    if ctx.world:
        return ctx.user
    from_input = _split_at_input(state).from_input
    return from_input[0].get("name") if from_input else None


def input_attachments(state: Mapping[str, Any]) -> list[Part]:
    """Returns the parts that came with this run's input."""
    return _split_at_input(state).attachments


def history(state: Mapping[str, Any], ctx: Context, count: int | None = None) -> list[Message]:
    """Returns the thread's messages before this run's input, fitted to a prompt.

    With `count`, it goes back only as far as that many spoken messages. The notes of a compaction count as one.
    """
    messages = _pair_calls(_split_at_input(state).before_input)
    if count is None:
        if "compacted" in state:  # Then the thread is kept to a budget already.
            return messages
        return _fit_history(messages, ctx)
    spoken_at = [at for at, message in enumerate(messages) if is_spoken(message)]
    hidden = len(spoken_at) - count
    if hidden <= 0:
        return messages
    ctx.note(f"The model does not see the thread's first {hidden} messages, because history is {count}.")
    if not count:
        return []
    last_hidden = spoken_at[-count - 1]
    return messages[last_hidden + 1 :]


def _pair_calls(messages: list[Message]) -> list[Message]:
    """Returns the messages with each tool call followed by its result, as providers demand."""
    return flatten_units(units_of(check_messages(messages)))


def _fit_history(messages: list[Message], ctx: Context) -> list[Message]:
    """Returns a thread within the model's room for history, with its older part turned into notes if need be.

    The older part grows by a quarter of that room at a time. So most turns begin as the last did, and can be cached.
    """
    budget = ctx.model_profile.history_tokens
    units = units_of(messages)
    tokens_before = list(accumulate(map(total, units), initial=0))
    size = tokens_before[-1]
    if size <= budget:
        return messages
    from cogloom.compaction.fit import fit  # It is slow to import, and most runs never get here.

    quarter = budget // 4
    excess = size - budget * 2 // 3  # Recent messages may have two thirds, and the notes have the rest.
    older_tokens = (excess // quarter + 1) * quarter
    first_recent = next(at for at, tokens in enumerate(tokens_before) if tokens >= older_tokens)
    older = flatten_units(units[:first_recent])
    recent = flatten_units(units[first_recent:])
    for_older = budget // 3 if recent else budget
    fitted = fit(older, for_older, followed_by=recent)
    losses = fitted.count_losses()
    journal_of(ctx).emit(
        Compacted(
            strategy="checked",
            trigger="history",
            original_tokens=size,
            compacted_tokens=total(fitted.messages),
            kept=len(recent),
            in_context=losses.in_context,
            lost=losses.lost_for_event,
        )
    )
    return fitted.messages
