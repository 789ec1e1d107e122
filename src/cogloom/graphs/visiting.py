"""One visit: running a node's function, subgraph or items, and taking the edge that it leads to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cogloom.core.acting import current_user, setting
from cogloom.core.concurrency import in_parallel, invoke, unblocked
from cogloom.core.errors import CogloomError, LimitReached, NodeError, SetupError, StoreError, describe, suggest
from cogloom.core.escalation import escalation_in
from cogloom.core.events import ItemFinished, Probed, VisitFinished, VisitStarted
from cogloom.core.limits import limit_reached
from cogloom.core.node import Node
from cogloom.core.state import BUILT_IN_KEYS, State, Update, Values, defaults
from cogloom.core.templates import fill
from cogloom.core.values import to_json
from cogloom.graphs import probing
from cogloom.graphs.attending import announce_processed
from cogloom.graphs.compiling import walk
from cogloom.graphs.context import RunContext
from cogloom.graphs.frame import Frame
from cogloom.graphs.program import BoundNode, Program
from cogloom.graphs.remembering import is_excused, keep_what_was_said
from cogloom.graphs.spec import Each
from cogloom.graphs.threads import Conflict


class _Failed(NodeError):
    """A node's failure, already worded with the node's name."""


async def visit(frame: Frame) -> Values:
    """Runs the node that is next, records it, and returns the keys that changed."""
    name, session = frame.next, frame.session
    node, path, scope = frame.program.nodes[name], frame.prefix + name, f"{frame.scope}{frame.visits + 1}"
    if node.spec.probe:
        return await _probe(frame, name, scope)
    if frame.visits - frame.probed >= frame.limits.visits:
        raise limit_reached("visits", frame.limits.visits, f' before "{path}"')
    session.emit(VisitStarted(), path, scope)
    route = failure = None
    try:
        async with frame.budget.timed():
            each = node.spec.each
            update = await (_each(frame, name, each, scope) if each else _once(frame, name, frame.values, scope))
        route, target = _route(node, update.pop("route", None))
    except StoreError:
        raise
    except Exception as error:
        failure = session.secrets.scrub(to_json(_failure(path, error)))
        if node.spec.on_error is None:
            raise (SetupError if isinstance(error, SetupError) else _Failed)(failure) from error
        update, target = {"error": {"node": name, "message": failure}}, node.spec.on_error
    finished = probing.as_forced(frame, name, VisitFinished(update=update, route=route, next=target, error=failure))
    return await _finish(frame, finished, path, scope)


async def _probe(frame: Frame, name: str, scope: str) -> Values:
    """Whatever becomes of it, the run goes on, and its time is not the agent's."""
    node, session, update = frame.program.nodes[name], frame.session, {}
    assert node.spec.probe
    probe, path, told = node.spec.probe.name, frame.prefix + name, len(session.events)
    session.emit(VisitStarted(probe=probe), path, scope)
    if probing.fires(frame, node):
        outcome = Probed(probe=probe)
        try:
            with frame.budget.clock_stopped():
                update = await _once(frame, name, frame.values, scope)
        except StoreError:
            raise
        except AssertionError as error:
            outcome = Probed(probe=probe, passed=False, value=to_json(str(error)) or None)
        except (Exception, LimitReached) as error:
            outcome = Probed(probe=probe, error=to_json(describe(error)))
        else:
            outcome = Probed(
                probe=probe, passed=None if isinstance(node.spec.use, str) and ":" not in node.spec.use else True
            )
        if not any(isinstance(event, Probed) for event in session.events[told:]):
            session.emit(outcome, path, scope)
    return await _finish(frame, VisitFinished(update=update, route=None, next=str(node.spec.next)), path, scope)


async def _finish(frame: Frame, finished: VisitFinished, path: str, scope: str) -> Values:
    session, update = frame.session, finished.update
    for_thread = {key: value for key, value in update.items() if frame.program.keys[key].scope == "thread"}
    for_thread |= {"rewritten": new} if (new := update.get("rewritten", {}).get("messages")) else {}
    if not frame.scope and (unread := sorted(session.unread & for_thread.keys())):
        raise Conflict(path, unread[0])
    session.emit(finished, path, scope, None if frame.scope else for_thread)
    changed = frame.apply(finished)
    await session.writer.saved()
    return changed


async def _once(frame: Frame, name: str, values: Values, scope: str) -> Update:
    node = frame.program.nodes[name]
    if isinstance(node.body, Program):
        update = await _subgraph(frame, name, node.body.latest, values, scope)
    else:
        update = await _function(frame, name, node.body, values, scope)
    # Under `each` what is written is one item's result, which has no key of its own to fit.
    keys = {} if node.spec.each else frame.program.keys
    return {key: frame.accepted(key, value, keys.get(key)) for key, value in update.items()}


async def _function(frame: Frame, name: str, function: Node, values: Values, scope: str) -> Update:
    node = frame.program.nodes[name]
    ctx, state = RunContext(frame, name, scope), State(values)
    with setting(current_user, ctx.user):
        async with ctx.calls:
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


async def _subgraph(frame: Frame, name: str, program: Program, values: Values, scope: str) -> Update:
    node = frame.program.nodes[name]
    recalled = [] if program.character else ["recalled", "lessons"]  # Another agent has a memory of its own.
    passed = [
        "input",
        "messages",
        "compacted",
        *recalled,
        *program.spec.inputs,
        *([node.spec.each.name] if node.spec.each else ()),
    ]
    given = {k: v for k, v in values.items() if k in program.keys and (k in passed or k not in BUILT_IN_KEYS)}
    given |= fill(node.arguments, State(values))
    if missing := [key for key in program.spec.inputs if key not in defaults(program.keys) | given]:
        raise NodeError(f'Its subgraph needs "{missing[0]}", which nothing has written on this path.')
    given = {k: v if k == "messages" else frame.accepted(k, v, program.keys[k]) for k, v in given.items()}
    async with frame.session.agent_at_work(program, frame.roles.within(program, node)):
        await frame.session.toolbox.open(program, frame.session.secrets)  # It is new if its agent was updated.
        child = Frame(frame.session, program, given, (frame, name, scope))
        try:
            await walk(child, visit)
        except LimitReached as limit:
            if not is_excused(child, limit):
                raise
        await unblocked(keep_what_was_said, child)
        await announce_processed(child, "completed")
    update = {key: value for key, value in child.written.items() if key in node.writes}
    if "unresolved" in child.written:  # The subgraph began with none.
        before = [] if node.spec.each else values["unresolved"]
        update["unresolved"] = list(dict.fromkeys([*before, *child.written["unresolved"]]))
    if program.spec.output or node.spec.each:
        update = {program.output: child.values.get(program.output)} | update
    return update | ({"escalation": reason} if (reason := escalation_in(child.values)) else {})


async def _each(frame: Frame, name: str, each: Each, scope: str) -> Update:
    node, session, items = frame.program.nodes[name], frame.session, frame.values.get(each.source)
    if not isinstance(items, list):
        raise NodeError(f'`each` needs a list, and "{each.source}" holds {type(items).__name__}.')
    if len(items) > each.max:
        raise NodeError(f'"{each.source}" has {len(items)} items and each.max is {each.max}. Raise it.')

    async def one(index: int) -> ItemFinished:
        place = f"{scope}/i{index}"
        if earlier := session.past.items.get(place):
            return earlier
        try:
            update = await _once(frame, name, frame.values | {each.name: items[index]}, place)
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
        finished = ItemFinished(index=index, total=len(items), **outcome)
        session.emit(finished, frame.prefix + name, place)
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
