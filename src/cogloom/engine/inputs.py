"""Checks what a run is given, before it starts, and makes its first state of that."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.core.attachments import Attachment, attachments_in, part_of
from cogloom.core.events import Event, RunResumed, RunStarted
from cogloom.core.messages import text_of
from cogloom.core.state import UNSET, Values
from cogloom.engine.options import Options
from cogloom.spec.program import Program
from cogloom.stores import threads
from cogloom.util.errors import InputError, suggest

MAX_INPUT_CHARACTERS = 10_000_000


def with_attachments(given: Any, attachments: Sequence[Attachment]) -> Any:
    """Returns the input with its attachments as a message of their own, just before its text.

    If the input is only messages, the attachments in the last one are moved in the same way.
    """
    is_single = isinstance(attachments, str | os.PathLike | dict)
    as_list: Any = [attachments] if is_single else attachments
    parts = [part_of(attachment) for attachment in as_list]
    if not isinstance(given, str | Mapping):
        return given  # `accepted` refuses it, with a message.
    values = _as_values(given)
    messages = values.get("messages", [])
    if not isinstance(messages, list):
        messages = [messages]
    last = messages[-1] if messages else None
    if "input" not in values and isinstance(last, dict) and attachments_in(last):
        messages = messages[:-1]
        parts = [*attachments_in(last), *parts]
        values["input"] = text_of(last["content"])
    if not parts:
        return given
    return values | {"messages": [*messages, {"role": "user", "content": parts}]}


def _as_values(given: str | Mapping[str, Any]) -> Values:
    return {"input": given} if isinstance(given, str) else dict(given)


def accepted(program: Program, given: str | Mapping[str, Any], *, is_from_thread: bool = False) -> Values:
    """Returns text or a dict as state values, each validated by its key. Raises InputError if one does not fit."""
    if not isinstance(given, str | Mapping):
        raise InputError(f"The input is {type(given).__name__}. Give text, or a dict of state keys.")
    values = {}
    for name, value in _as_values(given).items():
        if name not in program.keys:
            raise InputError(
                f'The graph has no state key "{name}". {suggest(str(name), [*program.spec.state, "input"])}'
            )
        if program.keys[name].is_internal and not is_from_thread:
            raise InputError(f'"{name}" is kept by Cogloom, and cannot be set. Leave it out.')
        if isinstance(value, str) and len(value) > MAX_INPUT_CHARACTERS:
            raise InputError(
                f'"{name}" is longer than {MAX_INPUT_CHARACTERS:,} characters. Let a tool read it from a file.'
            )
        try:
            values[name] = program.keys[name].accept(value)
        except (ValueError, RecursionError) as error:
            raise InputError(f'The value for "{name}" does not fit: {error}.') from None
    return values


def values_from_thread(program: Program, stored: Values, options: Options) -> Values:
    """Returns those of a thread's stored values that the run begins with. Raises InputError if one no longer fits."""
    carried = {}
    for name, value in stored.items():
        key = program.keys.get(name)
        if key is None or key.scope != "thread":
            continue
        if key.lapses and name not in program.writes:  # No node of this graph would keep it up to date.
            continue
        carried[name] = value
    try:
        return accepted(program, carried, is_from_thread=True)
    except InputError as error:
        raise InputError(
            f'The thread "{options.thread}" was begun with another schema. {error} Start a new thread.'
        ) from None


def require_inputs(program: Program, values: Values) -> None:
    """Raises InputError if a key under the graph's `inputs` is missing, or else text that a first node reads."""
    for name in program.spec.inputs:
        is_missing = name not in values and program.keys[name].default is UNSET
        is_empty_text = name == "input" and not values.get(name)
        if is_missing or is_empty_text:
            raise InputError(
                f'The graph needs the input "{name}". Give it with --set {name}=JSON, or in Python as a dict.'
            )
    if program.spec.inputs:
        return
    first_reads = [read for name in program.starts for read in program.nodes[name].reads]
    needs_text = any(read.key == "input" and read.is_required for read in first_reads)
    if needs_text and not values.get("input", "").strip():
        raise InputError("The graph needs an input, such as a question. Give it after the graph's name.")


def first_values(start: RunStarted, events: Sequence[Event], history: list[Any]) -> tuple[Values, list[Any]]:
    """Returns the state that a run's own graph is given, and those of its messages that are new to the thread."""
    given = dict(start.values)
    for event in events:
        # A fork may replace the input, and the conversation must then end with the new one.
        if isinstance(event, RunResumed) and not event.scope and "input" in event.update:
            given["input"] = event.update["input"]
    new_messages = messages_given(given, start)
    messages = [*history, *start.earlier, *threads.notices_of(start), *new_messages]
    return start.values | {"messages": messages}, new_messages


def messages_given(given: Values, start: RunStarted) -> list[Any]:
    """Returns the messages that a run was given, and last its input."""
    messages = list(given.get("messages", []))
    if given.get("input"):
        speaker = {"name": start.user} if start.world else {}  # In a world, several users share the thread.
        if start.chat and start.chat.speaker:
            speaker = {"name": start.chat.speaker}
        messages.append({"role": "user", **speaker, "content": given["input"]})
    return messages
