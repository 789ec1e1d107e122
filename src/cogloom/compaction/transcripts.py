"""OpenAI-format conversations, as units that may not be parted: a message, or calls with their results."""

from collections.abc import Iterable, Sequence
from typing import Any

from cogloom.core.messages import Message, text_of
from cogloom.util.errors import InputError
from cogloom.util.values import as_text

Unit = list[Message]
_ROLES = ("system", "developer", "user", "assistant", "tool")


def is_system(message: Message) -> bool:
    return message["role"] in ("system", "developer")


def checked_messages(given: Any, place: str = "The transcript") -> list[Message]:
    """Raises InputError, naming the message, for what is not in OpenAI's format."""
    if not isinstance(given, list | tuple):
        raise InputError(f'{place} must be a list of messages, or an object that has one under "messages".')
    messages = []
    for number, message in enumerate(given, 1):
        here = f"{place}: message {number}"
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise InputError(f'{here} needs a "role", which is one of {", ".join(_ROLES)}.')
        if message.get("function_call"):
            raise InputError(f'{here} has the old "function_call". Convert it to "tool_calls".')
        content, calls = message.get("content"), message.get("tool_calls") or []
        if isinstance(content, list) and all(isinstance(part, dict | str) for part in content):
            if any(isinstance(part, dict) and part.get("type") in ("tool_use", "tool_result") for part in content):
                raise InputError(f"{here} is in Anthropic's format. Convert its tool calls to OpenAI's.")
        elif not isinstance(content, str | None):
            message = message | {"content": as_text(content)}
        functions = (
            [call.get("function") if isinstance(call, dict) else None for call in calls]
            if isinstance(calls, list)
            else [None]
        )
        if not all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in functions):
            raise InputError(f'{here} has a tool call with no "function" that has a "name".')
        if calls:
            whole = [call | {"function": _with_arguments(call["function"])} for call in calls]
            message = message | {"tool_calls": whole}
        messages.append(message)
    return messages


def _with_arguments(function: dict[str, Any]) -> dict[str, Any]:
    return function | {"arguments": as_text(function.get("arguments", "{}"))}


def units_of(messages: Iterable[Message]) -> list[Unit]:
    """Pairs by position, since ids are reused. What is unpaired in the input is mended, but for calls at the end."""
    units: list[Unit] = []
    waiting: list[Any] = []
    for message in messages:
        if message["role"] == "tool" and message.get("tool_call_id") in waiting:
            waiting.remove(message.get("tool_call_id"))
            units[-1].append(message)
            continue
        if message["role"] == "tool":
            message = {"role": "user", "content": f"A tool's result: {text_of(message.get('content'))}"}
            if waiting:  # It must not come between the calls and their other results.
                units.insert(-1, [message])
                continue
        for id in waiting:
            units[-1].append({"role": "tool", "tool_call_id": id, "content": "(no result)"})
        waiting = [call.get("id") for call in message.get("tool_calls") or ()]
        units.append([message])
    return units


def flattened(units: Iterable[Unit]) -> list[Message]:
    return [message for unit in units for message in unit]


def start_of_last(units: Sequence[Unit], count: int) -> int:
    """Where the last units begin that together hold at least `count` messages."""
    at = len(units)
    while at and count > 0:
        at -= 1
        count -= len(units[at])
    return at


def speakers_in(unit: Unit) -> list[str]:
    """For each message, who it is from. A result is from its tool."""
    names = [(call.get("id"), call["function"]["name"]) for call in unit[0].get("tool_calls") or ()]
    tools = [next((name for id, name in names if id == result.get("tool_call_id")), "tool") for result in unit[1:]]
    return [str(unit[0].get("name") or unit[0]["role"]), *tools]


def as_lines(messages: Iterable[Message]) -> list[str]:
    lines = []
    for unit in units_of(messages):
        for speaker, message in zip(speakers_in(unit), unit, strict=True):
            calls = [
                f"calls {c['function']['name']}({c['function']['arguments']})" for c in message.get("tool_calls") or ()
            ]
            lines.append(f"{speaker}: {' '.join(filter(None, [text_of(message.get('content')), *calls]))}")
    return lines


def as_results(messages: Sequence[Message]) -> list[Message]:
    """Results as part of what the user said. A small model that sees its own JSON actions answers in JSON too."""
    calls = {call["id"]: call["function"] for message in messages for call in message.get("tool_calls") or ()}
    told = []
    for message in messages:
        if message["role"] == "tool":
            called = calls.get(message.get("tool_call_id"))
            source = f" of {called['name']}({called['arguments']})" if called else ""
            told.append({"role": "user", "content": f"Result{source}:\n{text_of(message['content'])}"})
        elif not message.get("tool_calls"):
            told.append(message)
        elif message.get("content"):
            told.append({"role": "assistant", "content": message["content"]})
    return told
