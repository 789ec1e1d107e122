"""One visit: running a node's function, subgraph or items, and taking the edge that it leads to."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from cogloom.core.action import current_user
from cogloom.core.events import ItemFinished, VisitFinished, VisitStarted
from cogloom.core.limits import limit_reached
from cogloom.core.node import Node
from cogloom.core.state import State, Update, Values, defaults, for_thread
from cogloom.core.verdict import escalation_in
from cogloom.engine.context import RunContext
from cogloom.engine.frame import Frame, Visit
from cogloom.engine.state_graph import walk
from cogloom.engine.threads import Conflict
from cogloom.spec.program import BoundNode, Program
from cogloom.spec.schema import Each
from cogloom.util.concurrency import in_parallel, invoke, setting
from cogloom.util.errors import CogloomError, LimitReached, NodeError, SetupError, StoreError, describe, suggest
from cogloom.util.templates import fill
from cogloom.util.values import to_json


class _Failed(NodeError):
    """A node's failure, already worded with the node's name."""


async def visit_next(frame: Frame) -> Values:
    """Runs the node that is next, records it, and returns the keys that changed."""
    session, visit = frame.session, Visit(frame, frame.next, f"{frame.scope}{frame.visits + 1}")
    node = visit.node
    if node.is_metered and frame.metered_visits >= frame.limits.visits:
        raise limit_reached("visits", frame.limits.visits, f' before "{visit.path}"')
    visit.emit(VisitStarted())
    run: Callable[[], Awaitable[Update]] = partial(_metered, visit)
    for hook in session.hooks:
        run = partial(hook.around_node, visit, run)
    route = failure = None
    try:
        update = await run()
        route, target = _route(node, update.pop("route", None))
    except StoreError:
        raise
    except Exception as error:
        failure = session.secrets.scrub(to_json(_failure(visit.path, error)))
        if node.spec.on_error is None:
            raise (SetupError if isinstance(error, SetupError) else _Failed)(failure) from error
        update, target = {"error": {"node": visit.name, "message": failure}}, node.spec.on_error
    kept = {} if frame.parent else for_thread(update, frame.program.keys)
    if unread := sorted(session.unread & kept.keys()):
        raise Conflict(visit.path, unread[0])
    changed = frame.apply(visit.emit(VisitFinished(update=update, route=route, next=target, error=failure), kept))
    await session.writer.saved()
    return changed


async def _metered(visit: Visit) -> Update:
    frame, each = visit.frame, visit.node.spec.each
    if not visit.node.is_metered:
        with frame.budget.clock_stopped():
            return await _once(visit, frame.values)
    async with frame.budget.timed():
        return await (_each(visit, each) if each else _once(visit, frame.values))


async def _once(visit: Visit, values: Values) -> Update:
    frame, node = visit.frame, visit.node
    if isinstance(node.body, Program):
        update = await _subgraph(visit, node.body.latest, values)
    else:
        update = await _function(visit, node.body, values)
    # Under `each` what is written is one item's result, which has no key of its own to fit.
    keys = {} if node.spec.each else frame.program.keys
    return {key: frame.accepted(key, value, keys.get(key)) for key, value in update.items()}


async def _function(visit: Visit, function: Node, values: Values) -> Update:
    frame, node = visit.frame, visit.node
    ctx, state = RunContext(visit), State(values)
    with setting(current_user, ctx.user):
        async with ctx.journal.calls:
            await ctx.offer_tools(values)
            update = await invoke(function.function, *(state, ctx)[: node.takes], **node.arguments)
    if unread := frame.session.unread:
        unread -= {key for key, value in state._read().items() if value == frame.root.values.get(key)}
    if not isinstance(update, Mapping | None):
        raise NodeError(f"It returned {type(update).__name__}. Return a dict of the keys to write, or nothing.")
    for key in update or ():
        if key != "route" and key not in node.writes:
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
    async with frame.session.inside(program, frame.roles.within(program, node)):
        child, hooks = Frame(frame.session, program, given, visit), frame.session.hooks
        try:
            await walk(child, visit_next)
        except LimitReached as limit:
            if not any(hook.excuses(child, limit) for hook in hooks):
                raise
        for hook in hooks:
            await hook.on_end(child)
        for hook in hooks:
            await hook.after_graph(child, "completed")
    update = {key: value for key, value in child.written.items() if key in node.writes}
    if "unresolved" in child.written:  # The subgraph began with none.
        before = [] if node.spec.each else values["unresolved"]
        update["unresolved"] = list(dict.fromkeys([*before, *child.written["unresolved"]]))
    if program.spec.output or node.spec.each:
        update = {program.output: child.values.get(program.output)} | update
    return update | ({"escalation": reason} if (reason := escalation_in(child.values)) else {})


async def _each(visit: Visit, each: Each) -> Update:
    frame, node = visit.frame, visit.node
    session, items = frame.session, frame.values.get(each.source)
    if not isinstance(items, list):
        raise NodeError(f'`each` needs a list, and "{each.source}" holds {type(items).__name__}.')
    if len(items) > each.max:
        raise NodeError(f'"{each.source}" has {len(items)} items and each.max is {each.max}. Raise it.')

    async def one(index: int) -> ItemFinished:
        place = visit.part(f"i{index}")
        if earlier := session.past.items.get(place.scope):
            return earlier
        try:
            update = await _once(place, frame.values | {each.name: items[index]})
            doubt, unresolved = update.pop("escalation", None), update.get("unresolved", [])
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
    before = frame.values["unresolved"]
    new = [f"Item {item.index + 1}: {text}" for item in done for text in item.unresolved if text not in before]
    if errors := [item.error for item in done if item.error is not None]:
        new.insert(0, f'{len(errors)} of {len(items)} items of "{each.source}" failed. The first: {errors[0]}')
    return update | ({"unresolved": [*before, *new]} if new else {})


def _failure(name: str, error: Exception) -> str:
    if isinstance(error, _Failed | SetupError):
        return str(error)
    return f'The node "{name}" failed{"." if isinstance(error, CogloomError) else ":"} {describe(error)}'


def _route(node: BoundNode, route: Any) -> tuple[str | None, str]:
    if node.spec.next is not None and route is None:
        return None, node.spec.next
    if not isinstance(route, str) or route not in node.routes:
        said = "no route" if route is None else f'the route "{route}"'
        fix = f'Return "route" as one of: {", ".join(node.routes)}.' if node.routes else "It declares none."
        raise NodeError(f"It returned {said}. {fix}")
    return route, node.routes[route]
