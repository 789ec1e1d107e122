"""One visit: running a node's function, subgraph or items, and taking the edge that it leads to."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from langgraph.errors import GraphInterrupt

from cogloom.core import stored_thread
from cogloom.core.action import current_user
from cogloom.core.events import ItemFinished, VisitFinished
from cogloom.core.node import Node
from cogloom.core.state import BUILT_IN_KEYS, EMPTY, State, Update, Values, defaults, for_thread
from cogloom.core.verdict import escalation_in
from cogloom.engine.context import RunContext
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.items import gather_results, items_for, with_result
from cogloom.engine.outer_run import outer_journal
from cogloom.engine.state_graph import walk
from cogloom.engine.threads import Conflict
from cogloom.spec.program import BoundNode, Program
from cogloom.spec.schema import Each, Target
from cogloom.util.concurrency import in_parallel, invoke, run_off_loop, set_during, time_limit
from cogloom.util.errors import CogloomError, LimitReached, NodeError, SetupError, StoreError, describe, suggest
from cogloom.util.templates import fill
from cogloom.util.values import to_json

_FIRST_WAIT = 0.25  # Seconds before a retry. They double.
_LONGEST_WAIT = 10


class _Failed(NodeError):
    """A node's failure, already worded with the node's name."""


@dataclass(frozen=True)
class _Ending:
    """How a visit ended: what it writes, and where its branch goes next."""

    update: Update
    target: Target
    route: str | None = None
    failure: str | None = None


async def run_visit(visit: Visit) -> None:
    """Runs the visit's node, emits its update, and moves its branch on. The walk waits for that to be stored."""
    frame = visit.frame
    if visit.is_beyond_limit:
        raise frame.budget.reached("visits", f' before "{visit.path}"')
    await frame.session.writer.saved()
    await _fetch_older_messages(visit)
    try:
        update = await run_node(visit)
        route, target = _choose_edge(visit.node, update.pop("route", None))
        ending = _Ending(update, target, route=route)
    except StoreError:
        raise  # Nothing more can be recorded, so `on_error` cannot be taken.
    except Exception as error:
        ending = _take_on_error(visit, error)
    finished = VisitFinished(
        scope=visit.scope,
        update=ending.update,
        route=ending.route,
        next=ending.target,
        error=ending.failure,
        declined=visit.past.was_declined(visit.scope),
    )
    recorded = visit.emit(finished, _update_for_thread(visit, ending.update))
    frame.branches.apply(recorded)  # A hook may have changed the event.


async def _fetch_older_messages(visit: Visit) -> None:
    """Reads the messages that the thread's notes stand for, if the graph says that this visit needs them.

    The run keeps them. Otherwise they are read when they are first used, which holds the event loop for that long.
    """
    messages = visit.branch.values.get("messages")
    if not stored_thread.lacks_older_messages(messages):
        return
    needed = {read.key for read in visit.node.reads}
    needed.add(visit.frame.root.program.output)
    if visit.node.spec.each:
        needed.add(visit.node.spec.each.source)
    if "messages" in needed:
        await run_off_loop(stored_thread.whole, messages)


def _take_on_error(visit: Visit, error: Exception) -> _Ending:
    """Returns the ending of a visit whose node failed. Raises if the node has no `on_error`."""
    failure = visit.frame.session.secrets.scrub(to_json(_describe_failure(visit.path, error)))
    target = visit.node.spec.on_error
    if target is None and isinstance(error, SetupError):
        raise SetupError(failure) from error  # It keeps its kind, so that no outer node retries it.
    if target is None:
        raise _Failed(failure) from error
    update = {"error": {"node": visit.name, "message": failure}} | _calls_before_failing(visit)
    return _Ending(update, target, failure=failure)


async def run_node(visit: Visit) -> Update:
    """Runs the visit's node inside each hook's `around_node`, and returns its checked update."""
    run: Callable[[], Awaitable[Update]] = partial(_run_within_limits, visit)
    for hook in visit.frame.session.hooks:
        run = partial(hook.around_node, visit, run)
    return await run()


def _calls_before_failing(visit: Visit) -> Update:
    """Returns an update that adds the tool calls of a failed visit to the transcript, since they were really made.

    Reports and replies are left out, because the findings that they tell of are lost with the visit's own update.
    """
    if visit.node.spec.each:  # Items write nothing to the transcript.
        return {}
    entries = [entry for of_step in visit.unfinished.values() for entry in of_step]
    entries = [entry for entry in entries if entry.kind not in ("report", "reply")]
    if not entries:
        return {}
    key = "cogloom_transcript"
    return {key: visit.frame.accept_write(key, entries, BUILT_IN_KEYS[key])}


def _update_for_thread(visit: Visit, update: Update) -> Update:
    """Returns the part of a visit's update that its thread keeps for later runs.

    Raises Conflict if that would overwrite a value which another run has changed, and which no node here has read.
    """
    frame = visit.frame
    if frame.parent:  # A subgraph's writes reach the thread in the update of the visit that runs it.
        return {}
    keys = frame.program.keys
    to_store = for_thread(update, keys)
    merging = [key for key in to_store if keys[key].merge and key not in BUILT_IN_KEYS]
    overwritten = sorted(key for key in to_store if key in frame.session.unread and key not in merging)
    if overwritten:
        raise Conflict(visit.path, overwritten[0])
    if visit.in_branch:
        to_store.pop("messages", None)  # They have no order until the branches join.
    if merging:  # The update has only the addition, and the thread stores the whole value.
        merged = frame.branches.with_update(visit.branch, update)
        to_store = to_store | {key: merged[key] for key in merging}
    return to_store


async def _run_within_limits(visit: Visit) -> Update:
    """Runs the node, or each of its items, under the limit on seconds. A probe is not metered, so the clock stops."""
    frame = visit.frame
    each = visit.node.spec.each
    values = visit.branch.values
    if not visit.node.is_metered:
        with frame.budget.clock_stopped():
            return await _run_once(visit, values)
    async with frame.budget.timed():
        if each:
            return await _run_for_each(visit, each)
        return await _run_with_retries(visit, values)


async def _run_with_retries(visit: Visit, values: Values) -> Update:
    """Runs the node, and after a failure runs it again up to `retry` times. The last try's error is raised.

    The wait between tries begins at a quarter of a second, and doubles up to 10 seconds.
    """
    failed_before_resume = visit.past.retries.get(visit.scope, 0)
    for attempt in range(failed_before_resume + 1, visit.node.spec.retry + 1):
        try:
            return await _run_once(visit, values)
        except (StoreError, SetupError):
            raise  # Another try would fail in the same way.
        except Exception as error:
            visit = visit.for_another_try(attempt, error)
        await asyncio.sleep(min(_FIRST_WAIT * 2 ** (attempt - 1), _LONGEST_WAIT))
    return await _run_once(visit, values)


async def _run_once(visit: Visit, values: Values) -> Update:
    """Runs the node's function or subgraph within its `timeout`, and returns the update as it will be stored."""
    frame = visit.frame
    node = visit.node
    body = visit.node.body
    if isinstance(body, Program):
        work = _run_subgraph(visit, body.latest, values)
    else:
        work = _run_function(visit, body, values)
    if node.spec.timeout is None:
        update = await work
    else:
        async with time_limit(node.spec.timeout):
            update = await work
    # Under `each` what is written is one item's result, which has no key of its own to fit.
    keys = {} if node.spec.each else frame.program.keys
    return {key: frame.accept_write(key, value, keys.get(key), values) for key, value in update.items()}


async def _run_function(visit: Visit, function: Node, values: Values) -> Update:
    """Calls a node's function with its state, context and settings, and returns the update that it gave."""
    frame = visit.frame
    node = visit.node
    ctx = RunContext(visit)
    is_user_code = node.is_user_code or node.foreign is not None
    # Visits share the entries that the reader has parsed, and a user's code might change them.
    state = State(values, None if is_user_code else frame.transcript_reader)
    with ExitStack() as stack:
        stack.enter_context(set_during(current_user, ctx.user))
        # A run that a user's code starts here counts against this one. A probe's fork, which we start, does not.
        stack.enter_context(set_during(outer_journal, ctx.journal if is_user_code else None))
        for hook in frame.session.hooks:
            stack.enter_context(hook.around_function(ctx))
        async with ctx.journal.calls:  # On the way out, it waits for the calls that are in flight.
            await ctx.withhold_unavailable_tools(values)
            assert node.signature is not None
            positional, named = node.signature.arrange(state, ctx, node.arguments)
            try:
                update = await invoke(function.function, *positional, **named)
            except GraphInterrupt:
                raise NodeError("It called LangGraph's interrupt(). Use `await ctx.ask(question)` here.") from None
    _mark_keys_read(frame, state)
    return _checked_update(node, update)


def _mark_keys_read(frame: Frame, state: State) -> None:
    """Notes which of the values that another run of the thread changed a node has now read, and so may overwrite."""
    if frame.session.unread:
        current = frame.root.values  # A subgraph's key of the same name may hold something else.
        frame.session.unread -= {key for key, value in state._read().items() if value == current.get(key)}


def _checked_update(node: BoundNode, update: Any) -> Update:
    """Returns a function's result as an update. Raises NodeError unless it is None or a dict of declared keys."""
    if not isinstance(update, Mapping | None):
        raise NodeError(f"It returned {type(update).__name__}. Return a dict of the keys to write, or nothing.")
    for key in update or ():
        if key not in ("route", "cogloom_transcript") and key not in node.writes:
            fix = suggest(str(key), node.writes, "Add it to @node(writes=[...]).")
            raise NodeError(f'It wrote "{key}", which it does not declare. {fix}')
    return dict(update or {})


async def _run_subgraph(visit: Visit, program: Program, values: Values) -> Update:
    """Walks the graph that is a node's body, and returns what it wrote as that node's update."""
    node = visit.node
    child = Frame(visit.frame.session, program, _inputs_of_subgraph(visit, program, values), visit)
    try:
        await walk_subgraph(child)
    except LimitReached as limit:
        if node.spec.on_limit == "fail" and is_own_limit(limit, child):
            # Only this node fails and the run goes on, so the advice to resume is cut from the message.
            what_was_reached = str(limit).rpartition(", or resume")[0]
            raise NodeError(f"{what_was_reached} in its subgraph.") from None
        raise
    return _update_from_subgraph(child, node, values)


def _inputs_of_subgraph(visit: Visit, program: Program, values: Values) -> Values:
    """Returns the values that a subgraph begins with: the keys that it inherits, its item, and its node's `with`."""
    node = visit.node
    inherited = set(program.inherited_keys)
    if node.spec.each:
        inherited.add(node.spec.each.name)
    given = {key: value for key, value in values.items() if key in program.keys and key in inherited}
    given |= fill(node.arguments, State(values))
    available = defaults(program.keys) | given
    for key in program.spec.inputs:
        if key not in available:
            raise NodeError(f'Its subgraph needs "{key}", which nothing has written on this path.')
    for key, value in given.items():
        if key != "messages":
            given[key] = visit.frame.accept_write(key, value, program.keys[key])
    return given


async def walk_subgraph(child: Frame) -> None:
    """Walks a graph that is a node or a tool of another to its end, and tells the hooks that it has ended.

    A limit is raised, unless a hook says that the graph counts as having ended there.
    """
    hooks = child.session.hooks
    async with child.session.inside(child.program, child.roles):
        try:
            await walk(child, run_visit)
        except LimitReached as limit:
            if not any(hook.excuses(child, limit) for hook in hooks):
                raise
        for hook in hooks:
            await hook.on_end(child)
        for hook in hooks:
            await hook.after_graph(child, "completed")


def is_own_limit(limit: LimitReached, child: Frame) -> bool:
    """Tells whether a subgraph has reached a limit of its own, and not one of the graph around it.

    Its visits are always its own. A limit on calls, tokens, cost or seconds is so only if the subgraph states it.
    """
    return limit.budget is child.budget and limit.name in ("visits", *child.program.spec.limits.model_fields_set)


def _update_from_subgraph(child: Frame, node: BoundNode, values: Values) -> Update:
    """Returns what a finished subgraph hands to its parent: its declared writes, its output, and what it left open."""
    program = child.program
    whole = child.branches.whole
    update = {key: value for key, value in whole.written.items() if key in node.writes}
    if "unresolved" in whole.written:  # The subgraph began with none, so its list is added to the parent's.
        before = [] if node.spec.each else values["unresolved"]  # For items, `gather_results` adds that list once.
        update["unresolved"] = list(dict.fromkeys([*before, *whole.written["unresolved"]]))
    is_output_wanted = program.spec.output or node.spec.each or node.spec.into
    if is_output_wanted:
        update[node.spec.into or program.output] = _output_of(child)
    escalation = escalation_in(whole.values)
    if escalation:
        update["escalation"] = escalation
    return update


def _output_of(child: Frame) -> Any:
    """Returns a subgraph's output. Of a key that merges, that is only what the subgraph has added."""
    key = child.program.output
    merge = child.program.keys[key].merge
    if merge:
        return child.written.get(key, EMPTY[merge])
    return child.values.get(key)


async def _run_for_each(visit: Visit, each: Each) -> Update:
    """Runs the node once for each item of a list, and returns one update with all the results.

    Each item is recorded as it ends. One that fails has its error as its result, and does not stop the others.
    An item's result is the value that the node wrote, or a mapping if the node writes several keys.
    """
    values = visit.branch.values
    items = items_for(each, values)

    async def run_item(index: int) -> ItemFinished:
        item_visit = visit.part(f"i{index}")
        if item_visit.scope in visit.past.items:  # It ended before the run was resumed.
            return visit.past.items[item_visit.scope]
        finished = ItemFinished(index=index, total=len(items))
        try:
            update = await _run_with_retries(item_visit, values | {each.name: items[index]})
            finished = with_result(finished, update, visit, each)
        except (StoreError, SetupError):
            raise  # Every other item would fail in the same way.
        except Exception as error:
            failure = visit.frame.session.secrets.scrub(to_json(describe(error)))
            finished = finished.model_copy(update={"error": failure})
        finished = item_visit.emit(finished)
        await visit.frame.session.writer.saved()
        return finished

    done = await in_parallel(run_item, range(len(items)), each.parallel)
    return gather_results(each, items, done, values["unresolved"])


def _describe_failure(name: str, error: Exception) -> str:
    if isinstance(error, _Failed | SetupError):  # Its message is complete already.
        return str(error)
    if isinstance(error, CogloomError):
        return f'The node "{name}" failed. {describe(error)}'
    return f'The node "{name}" failed: {describe(error)}'


def _choose_edge(node: BoundNode, route: Any) -> tuple[str | None, Target]:
    """Returns the route that a node took, or None if it has only `next`, and where that leads."""
    if node.spec.next is not None and route is None:
        return None, node.spec.next
    if not isinstance(route, str) or route not in node.routes:
        said = "no route" if route is None else f'the route "{route}"'
        fix = f'Return "route" as one of: {", ".join(node.routes)}.' if node.routes else "It declares none."
        raise NodeError(f"It returned {said}. {fix}")
    return route, node.routes[route]
