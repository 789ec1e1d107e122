"""A run from its arguments to its last event."""

from __future__ import annotations

import asyncio
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cogloom.core.errors import CogloomError, Halt, InputError, StoreError, suggest
from cogloom.core.escalation import escalation_in
from cogloom.core.events import RunFinished, RunStarted, Status
from cogloom.core.limits import Budget
from cogloom.core.run import Run, findings_in
from cogloom.core.state import UNSET, Values
from cogloom.core.values import to_json
from cogloom.graphs.compiling import walk
from cogloom.graphs.frame import Frame
from cogloom.graphs.program import Program
from cogloom.graphs.roles import Roles
from cogloom.graphs.session import Listener, Session
from cogloom.models.opening import override
from cogloom.stores.database import open_database
from cogloom.stores.record import Record

MAX_INPUT_CHARACTERS = 10_000_000


@dataclass(frozen=True)
class Options:
    model: Any = None
    tool_context: Mapping[str, Any] | None = None
    user: str = "default"
    thread: str | None = None
    run_id: str | None = None
    listener: Listener | None = None
    streams: bool = False


async def run(program: Program, given: str | Mapping[str, Any], options: Options) -> Run:
    """Raises InputError if the run cannot start. Once it has, its outcome is a value."""
    return await carry_on(await begin(program, given, options))


async def carry_on(frame: Frame) -> Run:
    try:
        await walk(frame)
    except (CogloomError, Halt, asyncio.CancelledError) as error:
        finish(frame, error)
        if isinstance(error, asyncio.CancelledError | StoreError):
            raise
    else:
        finish(frame, None)
    return Run.of(frame.session.events)


async def begin(program: Program, given: str | Mapping[str, Any], options: Options) -> Frame:
    values = _accepted(program, given)
    _check_options(options)
    roles = Roles(override(options.model)).within(program)
    record = Record(open_database())
    carried = {} if options.thread is None else record.thread(options.user, options.thread)
    history = carried.pop("messages", [])
    start = RunStarted(
        run_id=options.run_id or secrets.token_hex(6),
        graph=program.name,
        user=options.user,
        thread=options.thread,
        values=_carried_in(program, carried, options) | values,
        history=len(history),
    )
    _require_inputs(program, start.values)
    session = Session(program, record, start, options.tool_context or {}, options.listener, options.streams)
    for spec in roles.in_use(program):
        if not (model := session.model(spec)).ready:
            await model.prepare()
    said = opening_messages(start.values)
    kept = {key: value for key, value in values.items() if program.keys[key].scope == "thread"}
    session.emit(start, for_thread=kept | {"messages": said})
    return Frame(session, program, start.values | {"messages": history + said}, roles, Budget(program.spec.limits))


def opening_messages(values: Values) -> list[Any]:
    return [
        *values.get("messages", []),
        *([{"role": "user", "content": values["input"]}] if values.get("input") else []),
    ]


def finish(frame: Frame, stopped_by: BaseException | None) -> None:
    values = frame.values
    status: Status
    if stopped_by is None:
        reason = escalation_in(values)
        status = "escalated" if reason else "completed"
    elif isinstance(stopped_by, asyncio.CancelledError):
        status, reason = "interrupted", "The run was interrupted."
    else:
        status, reason = "limit" if isinstance(stopped_by, Halt) else "failed", str(stopped_by)
    answer, sources = values.get("answer"), values["sources"]
    if stopped_by and not sources:
        sources = list(
            dict.fromkeys(source for finding in findings_in(frame.session.events) for source in finding.sources)
        )
    reply = {"role": "assistant", "content": answer}
    is_said = not answer or stopped_by or reply in frame.written.get("messages", [])
    finished = RunFinished(
        status=status,
        reason=reason,
        bad_input=isinstance(stopped_by, InputError),
        answer=answer,
        output=values.get(frame.program.output),
        sources=sources,
        confidence=frame.written.get("confidence"),  # The starting value says nothing about this run.
        unresolved=values["unresolved"],
        seconds=frame.budget.seconds,
    )
    frame.session.error = stopped_by
    frame.session.emit(finished, for_thread={} if is_said else {"messages": [reply]})


def _accepted(program: Program, given: str | Mapping[str, Any]) -> Values:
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


def _carried_in(program: Program, stored: Values, options: Options) -> Values:
    kept = {
        name: value for name, value in stored.items() if name in program.keys and program.keys[name].scope == "thread"
    }
    try:
        return _accepted(program, kept)
    except InputError as error:
        raise InputError(
            f'The thread "{options.thread}" was begun with another schema. {error} Start a new thread.'
        ) from None


def _require_inputs(program: Program, values: Values) -> None:
    for name in program.spec.inputs:
        if name not in values and program.keys[name].default is UNSET:
            raise InputError(
                f'The graph needs the input "{name}". Give it with --set {name}=JSON, or in Python as a dict.'
            )
    reads_input = any(read.key == "input" and read.is_required for read in program.nodes[program.start].reads)
    if reads_input and not values.get("input", "").strip() and not program.spec.inputs:
        raise InputError("The graph needs an input, such as a question. Give it after the graph's name.")


def _check_options(options: Options) -> None:
    if options.run_id is not None and not re.fullmatch(r"\w[\w.:-]{0,127}", options.run_id):
        raise InputError(f'"{options.run_id}" cannot be a run id. Use up to 128 letters, digits and . : _ -')
    for label, name in (
        ("user", options.user),
        ("thread", "-" if options.thread is None else options.thread),
    ):
        if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 256):
            raise InputError(f"The {label} must be 1 to 256 printable characters, not {to_json(name, str)!r}.")
    if not isinstance(options.tool_context, Mapping | None):
        raise InputError('The tool context must be an object, such as {"tenant": "acme"}.')
