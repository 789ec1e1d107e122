"""The thread before this run's input, as much of it as a prompt has room for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cogloom.compaction.transcripts import check_messages, is_spoken, is_system, pair_calls
from cogloom.core.attachments import Part
from cogloom.core.context import Context
from cogloom.core.messages import Message, text_of
from cogloom.core.state import recent_messages
from cogloom.core.stored_thread import RecentMessages, StoredThread
from cogloom.loop.thread_notes import fit_history


class _Thread(NamedTuple):
    """A thread without its system messages, divided at this run's input."""

    before_input: list[Message]
    attachments: list[Part]  # Those that came with the input.
    from_input: list[Message]


def _place_of_input(state: Mapping[str, Any], messages: list[Message]) -> int | None:
    """Returns the position of this run's input among the messages, or None if it is not there."""
    from_user = [at for at, message in enumerate(messages) if message["role"] == "user"]
    for at in reversed(from_user):
        if text_of(messages[at].get("content")) == state["input"]:
            return at
    if from_user and state["input"] and state.get("compacted", {}).get("cut_input"):
        return from_user[-1]  # Compaction has cut it, so its text no longer matches.
    return None


def _is_attached_to(given: Message, before: Message) -> bool:
    """Says whether the message before the input holds its attachments, and is not another speaker's."""
    has_parts = before["role"] == "user" and isinstance(before.get("content"), list)
    return has_parts and before.get("name") in (None, given.get("name"))


def _split_at_input(state: Mapping[str, Any], thread: list[Message]) -> _Thread:
    messages = [message for message in thread if not is_system(message)]
    at = _place_of_input(state, messages)
    if at is None:
        return _Thread(messages, [], [])
    earlier = messages[:at]
    if earlier and _is_attached_to(messages[at], earlier[-1]):
        return _Thread(earlier[:-1], earlier[-1]["content"], messages[at:])
    return _Thread(earlier, [], messages[at:])


def system_messages(state: Mapping[str, Any]) -> list[Message]:
    return list(filter(is_system, recent_messages(state)))


def input_in_thread(state: Mapping[str, Any]) -> str:
    """Returns the input as the thread has it, where compaction may have cut it."""
    from_input = _split_at_input(state, recent_messages(state)).from_input
    if from_input:
        return text_of(from_input[0].get("content"))
    return str(state["input"])


def messages_since_input(state: Mapping[str, Any]) -> list[Message]:
    """Returns the messages that nodes have written since the input."""
    return pair_calls(check_messages(_split_at_input(state, recent_messages(state)).from_input[1:]))


def earlier_dialogue(state: Mapping[str, Any], count: int) -> list[Message]:
    """Returns the last `count` things that users and the agent said before this run's input, as plain text."""
    earlier, _ = _reach_back(state, count)
    spoken = list(filter(is_spoken, earlier))[-count:]
    return [message | {"content": text_of(message["content"])} for message in spoken]


def speaker_of_input(state: Mapping[str, Any], ctx: Context) -> str | None:
    """Returns who gave the input, or None if nobody has to be told apart from them."""
    if ctx.world:
        return ctx.user
    from_input = _split_at_input(state, recent_messages(state)).from_input
    return from_input[0].get("name") if from_input else None


def input_attachments(state: Mapping[str, Any]) -> list[Part]:
    """Returns the parts that came with this run's input."""
    return _split_at_input(state, recent_messages(state)).attachments


def history(state: Mapping[str, Any], ctx: Context, count: int | None = None) -> list[Message]:
    """Returns the thread's messages before this run's input, fitted to a prompt.

    With `count`, it goes back only as far as that many spoken messages. The notes of a `compact` node count as one.
    """
    if count is not None:
        return _last_spoken(state, ctx, count)
    if "compacted" in state:  # Then the thread is kept to a budget already.
        return pair_calls(check_messages(_split_at_input(state, state["messages"]).before_input))
    messages = recent_messages(state, ctx.model_profile.history_tokens)
    stored = messages.stored if isinstance(messages, RecentMessages) else StoredThread()
    return fit_history(_split_at_input(state, messages).before_input, stored, ctx)


def _last_spoken(state: Mapping[str, Any], ctx: Context, count: int) -> list[Message]:
    earlier, unread = _reach_back(state, count)
    messages = pair_calls(check_messages(earlier))
    spoken_at = [at for at, message in enumerate(messages) if is_spoken(message)]
    hidden = unread + len(spoken_at) - count
    if hidden <= 0:
        return messages
    ctx.note(f"The model does not see the thread's first {hidden} messages, because history is {count}.")
    if not count:
        return []
    last_hidden = spoken_at[-count - 1]
    return messages[last_hidden + 1 :]


def _reach_back(state: Mapping[str, Any], count: int) -> tuple[list[Message], int]:
    """Returns messages before the input, of which more than `count` are spoken if the thread has so many.

    With them comes the number of earlier spoken messages, which were not read.
    """
    recent = recent_messages(state)
    earlier = _split_at_input(state, recent).before_input
    if not isinstance(recent, RecentMessages) or recent.stored.notes is None:
        return earlier, 0
    if sum(map(is_spoken, earlier)) > count:
        return earlier, recent.stored.notes.spoken
    return _split_at_input(state, state["messages"]).before_input, 0
