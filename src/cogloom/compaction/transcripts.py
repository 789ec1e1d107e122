"""OpenAI-format conversations, as units that may not be parted: a message, or calls with their results."""

from collections.abc import Iterable, Sequence
from typing import Any

from cogloom.core.attachments import attachments_in, with_parts
from cogloom.core.messages import Message, text_of
from cogloom.util.errors import InputError
from cogloom.util.values import as_text

Unit = list[Message]
_ROLES = ("system", "developer", "user", "assistant", "tool")


def is_system(message: Message) -> bool:
    return message["role"] in ("system", "developer")


def is_spoken(message: Message) -> bool:
    """Says whether a user or the agent said the message, outside any tool call."""
    return message["role"] in ("user", "assistant") and bool(message.get("content")) and not message.get("tool_calls")


def check_messages(given: Any, place: str = "The transcript") -> list[Message]:
    """Returns the messages, with any content and arguments that were data turned into text.

    Raises InputError, naming the message, for what is not in OpenAI's format.
    """
    if not isinstance(given, list | tuple):
        raise InputError(f'{place} must be a list of messages, or an object that has one under "messages".')
    return [_check_message(message, f"{place}: message {number}") for number, message in enumerate(given, 1)]


def _check_message(given: Any, place: str) -> Message:
    if not isinstance(given, dict) or given.get("role") not in _ROLES:
        raise InputError(f'{place} needs a "role", which is one of {", ".join(_ROLES)}.')
    message: Message = given
    if message.get("function_call"):
        raise InputError(f'{place} has the old "function_call". Convert it to "tool_calls".')

    content = message.get("content")
    if isinstance(content, list) and all(isinstance(part, dict | str) for part in content):
        if any(isinstance(part, dict) and part.get("type") in ("tool_use", "tool_result") for part in content):
            raise InputError(f"{place} is in Anthropic's format. Convert its tool calls to OpenAI's.")
    elif not isinstance(content, str | None):
        message = message | {"content": as_text(content)}

    calls = message.get("tool_calls")
    if not calls:
        return message
    if not isinstance(calls, list) or not all(map(_names_a_function, calls)):
        raise InputError(f'{place} has a tool call with no "function" that has a "name".')
    return message | {"tool_calls": [_with_arguments_as_text(call) for call in calls]}


def _names_a_function(call: Any) -> bool:
    if not isinstance(call, dict):
        return False
    function = call.get("function")
    return isinstance(function, dict) and isinstance(function.get("name"), str)


def _with_arguments_as_text(call: dict[str, Any]) -> dict[str, Any]:
    arguments = as_text(call["function"].get("arguments", "{}"))
    return call | {"function": call["function"] | {"arguments": arguments}}


def units_of(messages: Iterable[Message]) -> list[Unit]:
    """Groups the messages into units, so that each call has its results.

    It pairs by position, since ids are reused. What is unpaired in the input is mended, but for calls at the end.
    """
    units: list[Unit] = []
    waiting: list[Any] = []
    for message in messages:
        if message["role"] == "tool" and message.get("tool_call_id") in waiting:
            waiting.remove(message.get("tool_call_id"))
            units[-1].append(message)
            continue
        if message["role"] == "tool":
            told = {"role": "user", "content": f"A tool's result: {text_of(message.get('content'))}"}
            message = with_parts(told, attachments_in(message))
            if waiting:  # It must not come between the calls and their other results.
                units.insert(-1, [message])
                continue
        for id in waiting:
            units[-1].append({"role": "tool", "tool_call_id": id, "content": "(no result)"})
        waiting = [call.get("id") for call in message.get("tool_calls") or ()]
        units.append([message])
    return units


def flatten_units(units: Iterable[Unit]) -> list[Message]:
    return [message for unit in units for message in unit]


def pair_calls(messages: Iterable[Message]) -> list[Message]:
    """Returns the messages with each tool call followed by its result, as providers demand."""
    return flatten_units(units_of(messages))


def start_of_last(units: Sequence[Unit], count: int) -> int:
    """Returns where the last units begin that together hold at least `count` messages."""
    at = len(units)
    while at and count > 0:
        at -= 1
        count -= len(units[at])
    return at


def speakers_in(unit: Unit) -> list[str]:
    """Returns who each message of the unit is from. A result is from its tool."""
    first, *results = unit
    tools = [_name_of_tool(first, result) for result in results]
    return [str(first.get("name") or first["role"]), *tools]


def _name_of_tool(caller: Message, result: Message) -> str:
    for call in caller.get("tool_calls") or ():
        if call.get("id") == result.get("tool_call_id"):
            name: str = call["function"]["name"]
            return name
    return "tool"


def as_lines(messages: Iterable[Message]) -> list[str]:
    """Returns a line for each message: its speaker, its text and the calls that it makes."""
    lines = []
    for unit in units_of(messages):
        for speaker, message in zip(speakers_in(unit), unit, strict=True):
            text = text_of(message.get("content"))
            parts = [text] if text else []
            for call in message.get("tool_calls") or ():
                parts.append(f"calls {call['function']['name']}({call['function']['arguments']})")
            lines.append(f"{speaker}: {' '.join(parts)}")
    return lines


def as_results(messages: Sequence[Message]) -> list[Message]:
    """Drops the tool calls, and gives their results as part of what the user said.

    A small model that sees its own JSON actions answers in JSON too.
    """
    calls = {call["id"]: call["function"] for message in messages for call in message.get("tool_calls") or ()}
    rewritten = []
    for message in messages:
        if message["role"] == "tool":
            called = calls.get(message.get("tool_call_id"))
            source = f" of {called['name']}({called['arguments']})" if called else ""
            told = {"role": "user", "content": f"Result{source}:\n{text_of(message['content'])}"}
            rewritten.append(with_parts(told, attachments_in(message)))
        elif not message.get("tool_calls"):
            rewritten.append(message)
        elif message.get("content"):
            rewritten.append({"role": "assistant", "content": message["content"]})
    return rewritten
