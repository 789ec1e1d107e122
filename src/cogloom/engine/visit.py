"""One visit: running a node's function, subgraph or items, and taking the edge that it leads to."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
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
from cogloom.engine.outer_run import outer_journal
from cogloom.engine.state_graph import walk
from cogloom.engine.threads import Conflict
from cogloom.spec.program import BoundNode, Program
from cogloom.spec.schema import Each, Target
from cogloom.util.concurrency import in_parallel, invoke, setting, time_limit
from cogloom.util.errors import CogloomError, LimitReached, NodeError, SetupError, StoreError, describe, suggest
from cogloom.util.templates import fill
from cogloom.util.values import to_json

_FIRST_WAIT, _LONGEST_WAIT = 0.25, 10  # Seconds before a retry. They double.


class _Failed(NodeError):
    """A node's failure, already worded with the node's name."""


async def run_visit(visit: Visit) -> None:
    """Runs the visit's node, records its update, and moves its branch on."""
    frame, session, node = visit.frame, visit.frame.session, visit.node
    if visit.is_beyond_limit:
        raise frame.budget.reached("visits", f' before "{visit.path}"')
    session.writer.begin_saving()
    route = failure = None
    try:
        update = await run_node(visit)
        route, target = _route(node, update.pop("route", None))
    except StoreError:
        raise
    except Exception as error:
        failure = session.secrets.scrub(to_json(_failure(visit.path, error)))
        if node.spec.on_error is None:
            raise (SetupError if isinstance(error, SetupError) else _Failed)(failure) from error
        update, target = {"error": {"node": visit.name, "message": failure}}, node.spec.on_error
        update |= _calls_before_failing(visit)
    declined = visit.past.was_declined(visit.scope)
    finished = VisitFinished(
        scope=visit.scope, update=update, route=route, next=target, error=failure, declined=declined
    )
    frame.branches.apply(visit.emit(finished, {} if frame.parent else _for_thread(visit, update)))
    await session.writer.saved()


async def run_node(visit: Visit) -> Update:
    run: Callable[[], Awaitable[Update]] = partial(_metered, visit)
    for hook in visit.frame.session.hooks:
        run = partial(hook.around_node, visit, run)
    return await run()


def _calls_before_failing(visit: Visit) -> Update:
    """What was called stays in the transcript. A report goes, with the finding that it told of."""
    entries = [each for of_step in visit.unfinished.values() for each in of_step]
    kept = [each for each in entries if each.kind not in ("report", "reply")]
    if not kept or visit.node.spec.each:
        return {}
    key = "cogloom_transcript"
    return {key: visit.frame.accepted(key, kept, BUILT_IN_KEYS[key])}


def _for_thread(visit: Visit, update: Update) -> Update:
    frame, keys = visit.frame, visit.frame.program.keys
    kept = for_thread(update, keys)
    merged = [key for key in kept if keys[key].merge and key not in BUILT_IN_KEYS]
    if unread := sorted(frame.session.unread.intersection(kept).difference(merged)):
        raise Conflict(visit.path, unread[0])
    if visit.in_branch:
        kept.pop("messages", None)  # They have no order until the branches join.
    whole = frame.branches.with_update(visit.branch, update) if merged else {}
    return kept | {key: whole[key] for key in merged}


async def _metered(visit: Visit) -> Update:
    frame, each, values = visit.frame, visit.node.spec.each, visit.branch.values
    if not visit.node.is_metered:
        with frame.budget.clock_stopped():
            return await _once(visit, values)
    async with frame.budget.timed():
        return await (_each(visit, each) if each else _with_retries(visit, values))


async def _with_retries(visit: Visit, values: Values) -> Update:
    first = visit.past.retries.get(visit.scope, 0) + 1
    for attempt in range(first, visit.node.spec.retry + 1):
        try:
            return await _once(visit, values)
        except (StoreError, SetupError):
            raise
        except Exception as error:
            visit = visit.for_another_try(attempt, error)
        await asyncio.sleep(min(_FIRST_WAIT * 2 ** (attempt - 1), _LONGEST_WAIT))
    return await _once(visit, values)


async def _once(visit: Visit, values: Values) -> Update:
    frame, node, body = visit.frame, visit.node, visit.node.body
    work = _subgraph(visit, body.latest, values) if isinstance(body, Program) else _function(visit, body, values)
    if node.spec.timeout is None:
        update = await work
    else:
        async with time_limit(node.spec.timeout):
            update = await work
    # Under `each` what is written is one item's result, which has no key of its own to fit.
    keys = {} if node.spec.each else frame.program.keys
    return {key: frame.accepted(key, value, keys.get(key), values) for key, value in update.items()}


async def _function(visit: Visit, function: Node, values: Values) -> Update:
    frame, node = visit.frame, visit.node
    ctx, state = RunContext(visit), State(values)
    with ExitStack() as stack:
        stack.enter_context(setting(current_user, ctx.user))
        stack.enter_context(setting(outer_journal, ctx.journal if node.is_users or node.foreign else None))
        for hook in frame.session.hooks:
            stack.enter_context(hook.around_function(ctx))
        async with ctx.journal.calls:
            await ctx.offer_tools(values)
            try:
                update = await invoke(function.function, *(state, ctx)[: node.takes], **node.arguments)
            except GraphInterrupt:
                raise NodeError("It called LangGraph's interrupt(). Use `await ctx.ask(question)` here.") from None
    if unread := frame.session.unread:
        current = frame.root.values
        unread -= {key for key, value in state._read().items() if value == current.get(key)}
    if not isinstance(update, Mapping | None):
        raise NodeError(f"It returned {type(update).__name__}. Return a dict of the keys to write, or nothing.")
    for key in update or ():
        if key not in ("route", "cogloom_transcript") and key not in node.writes:
            fix = suggest(str(key), node.writes, "Add it to @node(writes=[...]).")
            raise NodeError(f'It wrote "{key}", which it does not declare. {fix}')
    return dict(update or {})


async def _subgraph(visit: Visit, program: Program, values: Values) -> Update:
    frame, node = visit.frame, visit.node
    passed = program.inherited_keys | ({node.spec.each.name} if node.spec.each else set())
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
    return _handed_back(child, node, values)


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


def _handed_back(child: Frame, node: BoundNode, values: Values) -> Update:
    program, whole = child.program, child.branches.whole
    update = {key: value for key, value in whole.written.items() if key in node.writes}
    if "unresolved" in whole.written:  # The subgraph began with none.
        before = [] if node.spec.each else values["unresolved"]
        update["unresolved"] = list(dict.fromkeys([*before, *whole.written["unresolved"]]))
    if program.spec.output or node.spec.each or node.spec.into:
        merge = program.keys[program.output].merge  # Then only what it added is handed back.
        output = whole.written.get(program.output, EMPTY[merge]) if merge else whole.values.get(program.output)
        update |= {node.spec.into or program.output: output}
    return update | ({"escalation": reason} if (reason := escalation_in(whole.values)) else {})


async def _each(visit: Visit, each: Each) -> Update:
    frame, node = visit.frame, visit.node
    session, values = frame.session, visit.branch.values
    items = values.get(each.source)
    if not isinstance(items, list):
        raise NodeError(f'`each` needs a list, and "{each.source}" holds {type(items).__name__}.')
    if len(items) > each.max:
        raise NodeError(f'"{each.source}" has {len(items)} items and each.max is {each.max}. Raise it.')

    async def one(index: int) -> ItemFinished:
        place = visit.part(f"i{index}")
        if earlier := visit.past.items.get(place.scope):
            return earlier
        try:
            update = await _with_retries(place, values | {each.name: items[index]})
            doubt, unresolved = update.pop("escalation", None), update.get("unresolved", [])
            update.pop("cogloom_transcript", None)
            update = {key: value for key, value in update.items() if key != "unresolved" or key in node.writes}
            result = update.get(node.writes[0]) if len(node.writes) == 1 else update
            try:
                result = to_json(frame.program.keys[each.into].schema.parse_item(result))
            except ValueError as error:
                raise NodeError(f'The result does not fit "{each.into}": {error}.') from None
            outcome = {"result": result, "escalation": doubt, "unresolved": unresolved}
        except (StoreError, SetupError):
            raise  # Every other item would fail in the same way.
        except Exception as error:
            outcome = {"error": session.secrets.scrub(to_json(describe(error)))}
        finished = place.emit(ItemFinished(index=index, total=len(items), **outcome))
        await session.writer.saved()
        return finished

    done = await in_parallel(one, range(len(items)), each.parallel)
    rows = [item.result if item.error is None else {"error": item.error, "item": items[item.index]} for item in done]
    doubts = [f"Item {item.index + 1}: {item.escalation}" for item in done if item.escalation]
    update: Update = {each.into: rows, **({"escalation": " ".join(doubts[:5])} if doubts else {})}
    before = values["unresolved"]
    new = [f"Item {item.index + 1}: {text}" for item in done for text in item.unresolved if text not in before]
    if errors := [item.error for item in done if item.error is not None]:
        new.insert(0, f'{len(errors)} of {len(items)} items of "{each.source}" failed. The first: {errors[0]}')
    return update | ({"unresolved": [*before, *new]} if new else {})


def _failure(name: str, error: Exception) -> str:
    if isinstance(error, _Failed | SetupError):
        return str(error)
    return f'The node "{name}" failed{"." if isinstance(error, CogloomError) else ":"} {describe(error)}'


def _route(node: BoundNode, route: Any) -> tuple[str | None, Target]:
    if node.spec.next is not None and route is None:
        return None, node.spec.next
    if not isinstance(route, str) or route not in node.routes:
        said = "no route" if route is None else f'the route "{route}"'
        fix = f'Return "route" as one of: {", ".join(node.routes)}.' if node.routes else "It declares none."
        raise NodeError(f"It returned {said}. {fix}")
    return route, node.routes[route]
