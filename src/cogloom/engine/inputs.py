"""Checks what a run is given, before it starts."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from cogloom.core.attachments import Attachment, attachments_in, part_of
from cogloom.core.messages import text_of
from cogloom.core.state import UNSET, Values
from cogloom.engine.options import Options
from cogloom.spec.program import Program
from cogloom.util.errors import InputError, suggest

MAX_INPUT_CHARACTERS = 10_000_000


def with_attachments(given: Any, attachments: Sequence[Attachment]) -> Any:
    """Returns the input with its attachments as a message of their own, just before its text.

    If the input is only messages, the attachments in the last one are moved in the same way.
    """
    is_one = isinstance(attachments, str | os.PathLike | dict)
    listed: Any = [attachments] if is_one else attachments
    parts = [part_of(attachment) for attachment in listed]
    if not isinstance(given, str | Mapping):
        return given
    values = {"input": given} if isinstance(given, str) else dict(given)
    earlier = values.get("messages", [])
    if not isinstance(earlier, list):
        earlier = [earlier]
    last = earlier[-1] if earlier else None
    if "input" not in values and isinstance(last, dict) and attachments_in(last):
        earlier = earlier[:-1]
        parts = [*attachments_in(last), *parts]
        values["input"] = text_of(last["content"])
    if not parts:
        return given
    return values | {"messages": [*earlier, {"role": "user", "content": parts}]}


def accepted(program: Program, given: str | Mapping[str, Any]) -> Values:
    if not isinstance(given, str | Mapping):
        raise InputError(f"The input is {type(given).__name__}. Give text, or a dict of state keys.")
    values = {}
    for name, value in ({"input": given} if isinstance(given, str) else given).items():
        if name not in program.keys:
            raise InputError(
                f'The graph has no state key "{name}". {suggest(str(name), [*program.spec.state, "input"])}'
            )
        if isinstance(value, str) and len(value) > MAX_INPUT_CHARACTERS:
            raise InputError(
                f'"{name}" is longer than {MAX_INPUT_CHARACTERS:,} characters. Let a tool read it from a file.'
            )
        try:
            values[name] = program.keys[name].accept(value)
        except (ValueError, RecursionError) as error:
            raise InputError(f'The value for "{name}" does not fit: {error}.') from None
    return values


def carried_in(program: Program, stored: Values, options: Options) -> Values:
    names = {
        name
        for name, key in program.keys.items()
        if key.scope == "thread" and (not key.lapses or name in program.writes)
    }
    kept = {name: value for name, value in stored.items() if name in names}
    try:
        return accepted(program, kept)
    except InputError as error:
        raise InputError(
            f'The thread "{options.thread}" was begun with another schema. {error} Start a new thread.'
        ) from None


def require_inputs(program: Program, values: Values) -> None:
    for name in program.spec.inputs:
        if (name not in values and program.keys[name].default is UNSET) or (name == "input" and not values.get(name)):
            raise InputError(
                f'The graph needs the input "{name}". Give it with --set {name}=JSON, or in Python as a dict.'
            )
    reads = [read for name in program.starts for read in program.nodes[name].reads]
    reads_input = any(read.key == "input" and read.is_required for read in reads)
    if reads_input and not values.get("input", "").strip() and not program.spec.inputs:
        raise InputError("The graph needs an input, such as a question. Give it after the graph's name.")
