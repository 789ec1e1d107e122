"""One pass through one graph: its state, its visits, and the edge that each visit takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cogloom.core.concurrency import in_parallel, invoke
from cogloom.core.errors import CogloomError, Halt, NodeError, SetupError, StoreError, describe, suggest
from cogloom.core.escalation import escalation_in
from cogloom.core.events import ItemFinished, VisitFinished, VisitStarted
from cogloom.core.limits import Budget, limit_reached
from cogloom.core.node import Node
from cogloom.core.state import BUILT_IN_KEYS, Key, State, Update, Values, changes, defaults
from cogloom.core.templates import fill
from cogloom.core.values import to_json
from cogloom.graphs.compiling import walk
from cogloom.graphs.context import RunContext
from cogloom.graphs.program import BoundNode, Program
from cogloom.graphs.roles import Roles
from cogloom.graphs.session import Session
from cogloom.graphs.spec import Each


class Frame:
    def __init__(
        self,
        session: Session,
        program: Program,
        values: Values,
        roles: Roles,
        budget: Budget,
        prefix: str = "",
        scope: str = "",
    ) -> None:
        self.session, self.program, self.roles, self.budget = session, program, roles, budget
        self.prefix, self.scope = prefix, scope
        self.values = defaults(program.keys) | values
        self.written: Update = {}  # All of its updates as one.
        self.next = program.start
        self.visits = 0

    async def visit(self) -> Values:
        """Runs the node that is next, records it, and returns the keys that changed."""
        name, limit = self.next, self.program.spec.limits.visits
        node = self.program.nodes[name]
        if self.visits >= limit:
            raise limit_reached("visits", limit, f' before "{self.prefix}{name}"')
        self.visits += 1
        scope = f"{self.scope}{self.visits}"
        self.session.emit(VisitStarted(), self.prefix + name, scope)
        route = failure = None
        try:
            async with self.budget.timed():
                update = await (
                    self._each(name, node.spec.each, scope) if node.spec.each else self._once(name, self.values, scope)
                )
            route, target = _route(node, update.pop("route", None))
        except StoreError:
            raise
        except Exception as error:
            failure = self.session.secrets.scrub(to_json(_failure(self.prefix + name, error)))
            if node.spec.on_error is None:
                raise (SetupError if isinstance(error, SetupError) else _Failed)(failure) from error
            update, target = {"error": {"node": name, "message": failure}}, node.spec.on_error
        for_thread = {key: value for key, value in update.items() if self.program.keys[key].scope == "thread"}
        finished = VisitFinished(update=update, route=route, next=target, error=failure)
        self.session.emit(finished, self.prefix + name, scope, None if self.scope else for_thread)
        return self._apply(finished)

    def _apply(self, finished: VisitFinished) -> Values:
        changed = changes(self.values, finished.update)
        self.values = self.values | changed
        self.written |= changes(self.written, finished.update)
        self.next = finished.next
        return changed

    async def _once(self, name: str, values: Values, scope: str) -> Update:
        node = self.program.nodes[name]
        if isinstance(node.body, Program):
            child = await self._subgraph(name, node.body, values, scope)
            update = {key: value for key, value in child.written.items() if key in node.writes}
            if child.program.spec.output or node.spec.each:
                update = {child.program.output: child.values.get(child.program.output)} | update
            update |= {"escalation": reason} if (reason := escalation_in(child.values)) else {}
        else:
            update = await self._function(name, node.body, values, scope)
        # Under `each` what is written is one item's result, which has no key of its own to fit.
        keys = {} if node.spec.each else self.program.keys
        return {key: self._accepted(key, value, keys.get(key)) for key, value in update.items()}

    async def _function(self, name: str, function: Node, values: Values, scope: str) -> Update:
        node = self.program.nodes[name]
        ctx = RunContext(self, name, scope, streams=self.session.streams and "i" not in scope)
        try:
            update = await invoke(function.function, *(State(values), ctx)[: node.takes], **node.arguments)
        except BaseExceptionGroup as group:  # From a task group of the node's own.
            raise _first(group.subgroup(Halt) or group) from group
        finally:
            ctx.close()
        if not isinstance(update, Mapping | None):
            raise NodeError(f"It returned {type(update).__name__}. Return a dict of the keys to write, or nothing.")
        for key in update or ():
            if key != "route" and key not in node.writes:
                fix = suggest(str(key), node.writes, "Add it to @node(writes=[...]).")
                raise NodeError(f'It wrote "{key}", which it does not declare. {fix}')
        return dict(update or {})

    def _accepted(self, name: str, value: Any, key: Key | None) -> Any:
        try:
            return self.session.secrets.scrub(key.accept(value) if key else to_json(value))
        except (ValueError, RecursionError) as error:
            raise NodeError(f'The value for "{name}" does not fit: {error}.') from None

    async def _subgraph(self, name: str, program: Program, values: Values, scope: str) -> Frame:
        node = self.program.nodes[name]
        passed = (
            "input",
            "messages",
            *program.spec.inputs,
            *([node.spec.each.name] if node.spec.each else ()),
        )
        given = {k: v for k, v in values.items() if k in program.keys and (k in passed or k not in BUILT_IN_KEYS)}
        given |= fill(node.arguments, State(values))
        if missing := [key for key in program.spec.inputs if key not in defaults(program.keys) | given]:
            raise NodeError(f'Its subgraph needs "{missing[0]}", which nothing has written on this path.')
        given = {k: v if k == "messages" else self._accepted(k, v, program.keys[k]) for k, v in given.items()}
        # Only the limits that the subgraph states apply to it. The run's own always do.
        own = program.spec.limits.model_dump(exclude_unset=True)
        budget = Budget(self.budget.limits.model_copy(update=own), self.budget)
        child = Frame(
            self.session,
            program,
            given,
            self.roles.within(program, node),
            budget,
            f"{self.prefix}{name}/",
            f"{scope}/",
        )
        await walk(child)
        return child

    async def _each(self, name: str, each: Each, scope: str) -> Update:
        node, items = self.program.nodes[name], self.values.get(each.source)
        if not isinstance(items, list):
            raise NodeError(f'`each` needs a list, and "{each.source}" holds {type(items).__name__}.')
        if len(items) > each.max:
            raise NodeError(f'"{each.source}" has {len(items)} items and each.max is {each.max}. Raise it.')
        doubts: dict[int, str] = {}

        async def one(index: int) -> ItemFinished:
            place = f"{scope}/i{index}"
            try:
                update = await self._once(name, self.values | {each.name: items[index]}, place)
                if "escalation" in update:
                    doubts[index] = update.pop("escalation")
                result = update.get(node.writes[0]) if len(node.writes) == 1 else update
                (result,) = self._accepted(each.into, [result], self.program.keys[each.into])
                finished = ItemFinished(index=index, total=len(items), result=result)
            except (StoreError, SetupError):
                raise  # Every other item would fail in the same way.
            except Exception as error:
                finished = ItemFinished(
                    index=index, total=len(items), error=self.session.secrets.scrub(to_json(describe(error)))
                )
            self.session.emit(finished, self.prefix + name, place)
            return finished

        done = await in_parallel(one, range(len(items)), each.parallel)
        rows = [
            item.result if item.error is None else {"error": item.error, "item": items[item.index]} for item in done
        ]
        return {each.into: rows, **({"escalation": f"Item {min(doubts) + 1}: {doubts[min(doubts)]}"} if doubts else {})}


class _Failed(NodeError):
    """A node's failure, already worded with the node's name."""


def _failure(name: str, error: Exception) -> str:
    if isinstance(error, _Failed | SetupError):
        return str(error)
    return f'The node "{name}" failed{"." if isinstance(error, CogloomError) else ":"} {describe(error)}'


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _route(node: BoundNode, route: Any) -> tuple[str | None, str]:
    if node.spec.next is not None and route is None:
        return None, node.spec.next
    if not isinstance(route, str) or route not in node.routes:
        said = "no route" if route is None else f'the route "{route}"'
        fix = f'Return "route" as one of: {", ".join(node.routes)}.' if node.routes else "It declares none."
        raise NodeError(f"It returned {said}. {fix}")
    return route, node.routes[route]
