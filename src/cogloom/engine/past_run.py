"""Gets back what a past run had: its graph, its model, its tool context and its conversation."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from cogloom.core.events import RunStarted
from cogloom.core.replay import ReplayIndex
from cogloom.core.stored_thread import WHOLE, StoredThread
from cogloom.engine.options import Options, check_options
from cogloom.engine.stranding import Stranded
from cogloom.spec.kept_copy import load_kept_copy
from cogloom.spec.program import Program
from cogloom.stores.record import Record
from cogloom.stores.threads import room_of
from cogloom.util.errors import GraphError, InputError
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text


def refuse_if_wrapped(start: RunStarted) -> None:
    """Raises InputError for the run of a wrapped app, whose state is in the app's own checkpointer."""
    if start.is_wrapped:
        raise InputError(
            f'The run "{start.run_id}" was recorded by cogloom.wrap, so Cogloom cannot resume or fork it. Invoke the '
            f'app "{start.graph}" itself on the same thread, with Command(resume=...) to answer an interrupt.'
        )


def program_of(start: RunStarted, offered: Program | None) -> Program:
    """Returns the graph that a past run began with. Raises InputError if it cannot be had.

    A graph from a file is loaded from the run's own copy. Any other has to be the one that the caller has `offered`.
    """
    if offered and offered.name != start.graph:
        raise Stranded(start.run_id, f'It belongs to the graph "{start.graph}", not to "{offered.name}".')
    if start.origin is None:
        return _check_offered(start, offered)
    if offered and offered.origin == start.origin:  # Its files have not changed.
        return offered
    try:
        return load_kept_copy(start.origin, offered.origin if offered else None)
    except GraphError as error:
        # A problem's line is one of the run's own copy, which nobody can open.
        problems = " ".join(f"{Path(each.file or '').name}: {each.message}" for each in error.problems)
    if Path(start.origin.file).parent.exists():
        fix = "Keep what the graph had until the run has ended."
    elif offered:  # The folder is gone, and with it the Python files, which the copy lacks.
        return _check_offered(start, offered)
    else:
        fix = "If the project has moved, go on in Python: cogloom.load(ITS_FILE).resume(...)."
    raise Stranded(start.run_id, f"Its own copy of the graph no longer loads. {problems} {fix}")


def _check_offered(start: RunStarted, offered: Program | None) -> Program:
    """Returns the caller's graph. Raises InputError if there is none, or if its nodes and edges are not the run's."""
    if offered is None and start.agent:
        raise InputError(
            f'The run "{start.run_id}" was begun in Python, by the agent "{start.agent}". Go on from there, as in '
            f'cogloom.Agent.load("{start.agent}").start().graph.resume(...).'
        )
    if offered is None:
        raise InputError(f'The graph of run "{start.run_id}" was built in Python. Go on from there, with its Graph.')
    if offered.shape != start.shape:
        raise Stranded(start.run_id, "It began with other nodes or edges. Go on with the graph as it was.")
    return offered


def options_of(record: Record, start: RunStarted, past: ReplayIndex, options: Options) -> Options:
    """Returns the options with a past run's model and tool context, where the caller gave no others.

    Raises InputError if the run is another user's, or if it had something that was not stored and is not given again.
    """
    check_options(options)
    if options.user not in (None, start.user):
        raise InputError(f'The run "{start.run_id}" does not belong to the user "{options.user}".')
    if options.model is None and past.model == "":
        raise InputError("The run was given its model as an object, which cannot be stored. Pass `model` again.")
    stored = record.tool_context(start.run_id)
    given = options.tool_context or {}
    missing = [key for key, value in stored.items() if key not in given and MASK in as_text(value)]
    if missing:
        raise InputError(
            f"The run's tool context had {', '.join(missing)}, and secrets and objects are not stored. "
            "Give them again with --tool-context."
        )
    return replace(
        options, model=past.model if options.model is None else options.model, tool_context={**stored, **given}
    )


def thread_of(record: Record, start: RunStarted, budget: int | None = None) -> StoredThread:
    """Returns the thread as it was when a run began. A fork has that of the run that it came from."""
    thread = start.fork_of.thread if start.fork_of else start.thread
    if thread is None:
        return StoredThread()
    return record.conversation(room_of(start), start.history, budget)


def history_of(record: Record, start: RunStarted) -> list[Any]:
    """Returns all the messages that a run's thread had when the run began."""
    return thread_of(record, start, WHOLE).messages
