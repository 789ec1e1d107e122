"""Tells whether today's code can take a stopped run on from where it is. A run that it cannot is stranded.

`resume` refuses such a run and leaves it as it was, and `check --waiting` lists them. Both ask `require_fit`.
"""

from collections.abc import Iterable, Iterator, Sequence

from cogloom.core.approvals import Pending
from cogloom.core.events import Event, ItemFinished, RunStarted, VisitFinished, VisitStarted
from cogloom.core.replay import ReplayIndex, is_within
from cogloom.engine.stranded_apps import find_app_misfits
from cogloom.spec.kept_copy import tools_declared_in
from cogloom.spec.program import Program
from cogloom.spec.schema import END, targets_of
from cogloom.util.errors import InputError
from cogloom.util.secrets import MASK
from cogloom.util.values import as_text


class Stranded(InputError):
    """Today's code cannot take a run on. Its `reason` does not name the run, so that runs can be grouped by it."""

    def __init__(self, run_id: str, reason: str) -> None:
        super().__init__(f'The run "{run_id}" cannot go on with this code. {reason}', "stranded")
        self.reason = reason


def require_fit(program: Program, events: Sequence[Event], past: ReplayIndex, approved: Sequence[Pending]) -> None:
    """Raises Stranded if a run needs a node, a state key or a tool that its graph no longer has.

    `approved` has the waiting calls that are to be made as they are. One that a person rejects needs no tool.
    """
    start = events[0]
    assert isinstance(start, RunStarted)
    reason = next(_find_misfits(program, start, _Visits(events), past, approved), None)
    if reason:
        raise Stranded(start.run_id, reason)


class _Visits:
    """A run's visits, by scope. One is open if it has not ended, and nor has any visit around it."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._begun: dict[str, VisitStarted] = {}
        self._ended: set[str] = set()
        for event in events:
            if isinstance(event, VisitStarted):
                self._begun[event.scope] = event
            elif isinstance(event, VisitFinished | ItemFinished):
                self._ended.add(event.scope)
        self.open = [visit for scope, visit in self._begun.items() if self.open_around(scope)]

    def open_around(self, scope: str) -> VisitStarted | None:
        """Returns the innermost visit that a scope lies in, or None if the work there has ended."""
        parts = scope.split("/")
        inmost_first = ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]
        if self._ended.intersection(inmost_first):
            return None
        return next((self._begun[outer] for outer in inmost_first if outer in self._begun), None)


def _find_misfits(
    program: Program, start: RunStarted, visits: _Visits, past: ReplayIndex, approved: Sequence[Pending]
) -> Iterator[str]:
    """Yields reasons why a run cannot go on. Take only the first, since each test relies on those before it."""
    for scope, moves in past.moves.items():
        own = [move for move in moves if isinstance(move, VisitStarted | VisitFinished) and not move.foreign]
        if not scope or visits.open_around(scope.rstrip("/")):
            yield from _find_misfits_in_path(program, own, has_changed=program.shape != start.shape)
    for scope, entries in past.checkpoints.items():
        visit = visits.open_around(scope)
        if visit and not visit.foreign:
            tasks = [str(task.node) for task in visits.open if task.foreign and is_within(task.scope, scope)]
            yield from find_app_misfits(program, str(visit.node), entries, tasks, approved)
    for pending in approved:
        yield from _find_misfits_in_call(program, start, pending)
    yield from _find_lost_actions(program, start, visits, past)


def _find_misfits_in_path(
    program: Program, visits: Sequence[VisitStarted | VisitFinished], *, has_changed: bool
) -> Iterator[str]:
    """Yields what one pass through a graph has used, and the graph has lost. Its state is rebuilt from those visits."""
    for visit in visits:
        path = str(visit.node)
        if program.is_foreign(path.rpartition("/")[0]):  # A probe in a LangGraph app.
            continue
        graph = program.graph_containing(path)
        if not any(f"/{path}".endswith(f"/{name}") for name in graph.nodes):
            yield f'It has been to the node "{path}", which is gone. Keep that name until the run has ended.'
        if isinstance(visit, VisitStarted):
            if has_changed and visit.in_branch:
                yield f'Its branch at "{path}" may join elsewhere, since the edges have changed. Put them back.'
            is_first = visit.scope.rpartition("/")[2] == "1"
            if has_changed and is_first and not path.endswith(graph.starts):
                yield f'It began at "{path}", and the graph now starts elsewhere. Put `start` back.'
            continue
        for name in targets_of(visit.next):
            if name != END and name not in graph.nodes:
                yield f'It goes on to the node "{name}", which is gone. Keep that name until the run has ended.'
        for key in sorted(visit.update.keys() - graph.keys.keys() - {"rewritten"}):
            yield f'It holds a value in the state key "{key}", which is gone. Keep that key until the run has ended.'


def _find_misfits_in_call(program: Program, start: RunStarted, pending: Pending) -> Iterator[str]:
    """Yields why a waiting call of one of the graph's own tools could not be made."""
    if pending.tool is None or program.is_foreign(pending.node):
        return
    graph = program.graph_containing(pending.node)
    tool = graph.tools.get(pending.tool)
    if tool is None:
        is_from_a_server = pending.tool.partition("__")[0] in graph.spec.tools  # Its tools are not known until it runs.
        # Otherwise a LangChain tool, which the graph need not declare, may wait too.
        was_declared = pending.kind == "approval" and not (start.fork_of or start.holds_actions)
        if was_declared and not is_from_a_server:
            yield f'It waits to call the tool "{pending.tool}", which is gone. Keep that name, or reject the call.'
    elif MASK not in as_text(pending.arguments):  # The record lacks a secret, which the node gives again.
        try:
            tool.bind(pending.arguments or {})
        except ValueError as error:
            why = str(error).rstrip(".")
            yield (
                f'It waits to call "{pending.tool}" with arguments that no longer fit: {why}. '
                "Keep the old parameters, or reject the call."
            )


def _find_lost_actions(program: Program, start: RunStarted, visits: _Visits, past: ReplayIndex) -> Iterator[str]:
    """Yields each action of an open visit whose tool is gone. That visit runs again, and could repeat the action."""
    if not (start.origin and program.origin) or start.origin.texts == program.origin.texts:
        return
    actions = [call for call in past.starts.values() if not call.read_only and call.call not in past.without_effect]
    tools = {call.tool for call in actions if visits.open_around(call.scope)}
    if not tools:
        return
    for key in sorted(tools_declared_in(start.origin) - tools_declared_in(program.origin)):
        if any(key in (tool, tool.partition("__")[0]) for tool in tools):
            yield f'It has called the tool "{key}", which is gone, and could repeat that by a new name. Keep the name.'
