"""One visit: running a node's function, subgraph or items, and taking the edge that it leads to."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from langgraph.errors import GraphInterrupt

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
from cogloom.util.concurrency import in_parallel, invoke, set_during, time_limit
from cogloom.util.errors import CogloomError, LimitReached, NodeError, SetupError, StoreError, describe, suggest
from cogloom.util.templates import fill
from cogloom.util.values import to_json

_FIRST_WAIT = 0.25  # Seconds before a retry. They double.
_LONGEST_WAIT = 10


class _Failed(NodeError):
    """A node's failure, already worded with the node's name."""


@dataclass(frozen=True)
class _Ending:
    update: Update
    target: Target
    route: str | None = None
    failure: str | None = None


async def run_visit(visit: Visit) -> None:
    """Runs the visit's node, records its update, and moves its branch on."""
    frame = visit.frame
    if visit.is_beyond_limit:
        raise frame.budget.reached("visits", f' before "{visit.path}"')
    frame.session.writer.begin_saving()
    try:
        update = await run_node(visit)
        route, target = _choose_edge(visit.node, update.pop("route", None))
        ending = _Ending(update, target, route=route)
    except StoreError:
        raise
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
    kept_in_thread = {} if frame.parent else _for_thread(visit, ending.update)
    frame.branches.apply(visit.emit(finished, kept_in_thread))
    await frame.session.writer.saved()


def _take_on_error(visit: Visit, error: Exception) -> _Ending:
    """Returns the ending of a visit whose node failed. Raises if the node has no `on_error`."""
    failure = visit.frame.session.secrets.scrub(to_json(_describe_failure(visit.path, error)))
    target = visit.node.spec.on_error
    if target is None and isinstance(error, SetupError):
        raise SetupError(failure) from error
    if target is None:
        raise _Failed(failure) from error
    update = {"error": {"node": visit.name, "message": failure}} | _calls_before_failing(visit)
    return _Ending(update, target, failure=failure)


async def run_node(visit: Visit) -> Update:
    run: Callable[[], Awaitable[Update]] = partial(_run_within_limits, visit)
    for hook in visit.frame.session.hooks:
        run = partial(hook.around_node, visit, run)
    return await run()


def _calls_before_failing(visit: Visit) -> Update:
    """Returns the update that keeps a failed visit's calls in the transcript. Its reports go, with their findings."""
    entries = [each for of_step in visit.unfinished.values() for each in of_step]
    kept = [each for each in entries if each.kind not in ("report", "reply")]
    if not kept or visit.node.spec.each:
        return {}
    key = "cogloom_transcript"
    return {key: visit.frame.accepted(key, kept, BUILT_IN_KEYS[key])}


def _for_thread(visit: Visit, update: Update) -> Update:
    frame = visit.frame
    keys = visit.frame.program.keys
    kept = for_thread(update, keys)
    merged = [key for key in kept if keys[key].merge and key not in BUILT_IN_KEYS]
    if unread := sorted(frame.session.unread.intersection(kept).difference(merged)):
        raise Conflict(visit.path, unread[0])
    if visit.in_branch:
        kept.pop("messages", None)  # They have no order until the branches join.
    whole = frame.branches.with_update(visit.branch, update) if merged else {}
    return kept | {key: whole[key] for key in merged}


async def _run_within_limits(visit: Visit) -> Update:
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
    first = visit.past.retries.get(visit.scope, 0) + 1
    for attempt in range(first, visit.node.spec.retry + 1):
        try:
            return await _run_once(visit, values)
        except (StoreError, SetupError):
            raise
        except Exception as error:
            visit = visit.for_another_try(attempt, error)
        await asyncio.sleep(min(_FIRST_WAIT * 2 ** (attempt - 1), _LONGEST_WAIT))
    return await _run_once(visit, values)


async def _run_once(visit: Visit, values: Values) -> Update:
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
    return {key: frame.accepted(key, value, keys.get(key), values) for key, value in update.items()}


async def _run_function(visit: Visit, function: Node, values: Values) -> Update:
    frame = visit.frame
    node = visit.node
    ctx = RunContext(visit)
    state = State(values)
    with ExitStack() as stack:
        stack.enter_context(set_during(current_user, ctx.user))
        # A run that a user's code starts here counts against this one. A probe's fork, which we start, does not.
        is_user_code = node.is_user_code or node.foreign is not None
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
    if frame.session.unread:
        current = frame.root.values
        frame.session.unread -= {key for key, value in state._read().items() if value == current.get(key)}
    return _checked_update(node, update)


def _checked_update(node: BoundNode, update: Any) -> Update:
    if not isinstance(update, Mapping | None):
        raise NodeError(f"It returned {type(update).__name__}. Return a dict of the keys to write, or nothing.")
    for key in update or ():
        if key not in ("route", "cogloom_transcript") and key not in node.writes:
            fix = suggest(str(key), node.writes, "Add it to @node(writes=[...]).")
            raise NodeError(f'It wrote "{key}", which it does not declare. {fix}')
    return dict(update or {})


async def _run_subgraph(visit: Visit, program: Program, values: Values) -> Update:
    frame = visit.frame
    node = visit.node
    passed = set(program.inherited_keys)
    if node.spec.each:
        passed.add(node.spec.each.name)
    given = {key: value for key, value in values.items() if key in program.keys and key in passed}
    given |= fill(node.arguments, State(values))
    if missing := [key for key in program.spec.inputs if key not in defaults(program.keys) | given]:
        raise NodeError(f'Its subgraph needs "{missing[0]}", which nothing has written on this path.')
    given = {k: v if k == "messages" else frame.accepted(k, v, program.keys[k]) for k, v in given.items()}
    child = Frame(frame.session, program, given, visit)
    try:
        await walk_subgraph(child)
    except LimitReached as limit:
        if node.spec.on_limit == "fail" and is_own_limit(limit, child):
            raise NodeError(f"{str(limit).rpartition(', or resume')[0]} in its subgraph.") from None
        raise
    return _update_from_subgraph(child, node, values)


async def walk_subgraph(child: Frame) -> None:
    """Takes a graph that is a node or a tool of another to its end."""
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
    """The limits on calls, tokens, cost and seconds that a subgraph does not state are its parent's."""
    return limit.budget is child.budget and limit.name in ("visits", *child.program.spec.limits.model_fields_set)


def _update_from_subgraph(child: Frame, node: BoundNode, values: Values) -> Update:
    program = child.program
    whole = child.branches.whole
    update = {key: value for key, value in whole.written.items() if key in node.writes}
    if "unresolved" in whole.written:  # The subgraph began with none.
        before = [] if node.spec.each else values["unresolved"]
        update["unresolved"] = list(dict.fromkeys([*before, *whole.written["unresolved"]]))
    if program.spec.output or node.spec.each or node.spec.into:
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
    values = visit.branch.values
    items = items_for(each, values)

    async def run_item(index: int) -> ItemFinished:
        place = visit.part(f"i{index}")
        if place.scope in visit.past.items:
            return visit.past.items[place.scope]
        finished = ItemFinished(index=index, total=len(items))
        try:
            update = await _run_with_retries(place, values | {each.name: items[index]})
            finished = with_result(finished, update, visit, each)
        except (StoreError, SetupError):
            raise  # Every other item would fail in the same way.
        except Exception as error:
            failure = visit.frame.session.secrets.scrub(to_json(describe(error)))
            finished = finished.model_copy(update={"error": failure})
        finished = place.emit(finished)
        await visit.frame.session.writer.saved()
        return finished

    done = await in_parallel(run_item, range(len(items)), each.parallel)
    return gather_results(each, items, done, values["unresolved"])


def _describe_failure(name: str, error: Exception) -> str:
    if isinstance(error, _Failed | SetupError):
        return str(error)
    if isinstance(error, CogloomError):
        return f'The node "{name}" failed. {describe(error)}'
    return f'The node "{name}" failed: {describe(error)}'


def _choose_edge(node: BoundNode, route: Any) -> tuple[str | None, Target]:
    if node.spec.next is not None and route is None:
        return None, node.spec.next
    if not isinstance(route, str) or route not in node.routes:
        said = "no route" if route is None else f'the route "{route}"'
        fix = f'Return "route" as one of: {", ".join(node.routes)}.' if node.routes else "It declares none."
        raise NodeError(f"It returned {said}. {fix}")
    return route, node.routes[route]
