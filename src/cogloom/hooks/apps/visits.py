"""Records a LangGraph graph's tasks as the visits of a subgraph."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.types import Send

from cogloom.core.events import Checkpointed, VisitFinished, VisitStarted
from cogloom.engine.frame import Visit
from cogloom.hooks.apps.checkpoints import Entry
from cogloom.models.langchain_messages import from_langchain
from cogloom.spec.schema import END
from cogloom.tools.results import as_data

_READ_AS_OURS = ("plan", "verdict", "findings", "progress")  # By whatever shows a run.
_UNFINISHED = {"__error__", "__interrupt__"}


def as_plain(value: Any) -> Any:
    """Returns a state or an update as JSON, with its messages as ours are."""
    if isinstance(value, BaseMessage) and value.type != "remove":
        return as_data(from_langchain([value])[0], lambda _: None)
    if isinstance(value, dict):
        return {str(key): as_plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_plain(item) for item in value]
    return as_data(value, lambda _: None)


class VisitNumbers:
    """Numbers the tasks of each pass through a graph, and knows which visits led to a node."""

    def __init__(self) -> None:
        self.scopes: dict[str, str] = {}  # By task.
        self.nodes: dict[str, str] = {}  # By scope.
        self._counts: Counter[str] = Counter()  # By pass, the visits that have begun in it.
        self._led_to: dict[tuple[str, str], list[int]] = defaultdict(list)  # By pass and node, the visits before it.
        self._has_run: set[tuple[str, str]] = set()

    def next_scope(self, within: str) -> str:
        return f"{within}/{self._counts[within] + 1}"

    def visits_before(self, within: str, name: str) -> list[int]:
        return sorted(self._led_to[within, name])

    def begin(self, task: str, name: str, scope: str) -> None:
        within = scope.rpartition("/")[0]
        self.scopes[task] = scope
        self.nodes[scope] = name
        self._counts[within] += 1
        self._has_run.add((within, name))

    def end(self, scope: str, targets: Sequence[str]) -> None:
        within, _, number = scope.rpartition("/")
        for target in targets:
            if (within, target) in self._has_run:  # Several tasks may have been sent to it, so it is cleared late.
                self._has_run.remove((within, target))
                self._led_to[within, target] = []
            self._led_to[within, target].append(int(number))


class InnerVisits:
    """Numbers a graph's tasks as visits, and records their starts and ends.

    It notes what it has numbered in the record, so that a task which is done again keeps its place.
    """

    def __init__(self, outer: Visit, entries: Sequence[Entry]) -> None:
        self._outer = outer
        self._open: dict[str, Visit] = {}  # By task.
        self._numbers = VisitNumbers()
        for entry in entries:
            self._apply(entry)

    def has_begun(self, task: str) -> bool:
        return task in self._numbers.scopes

    def nodes_before(self, within: Visit, name: str) -> list[str]:
        """Returns the nodes whose visits have led to a node."""
        before = self._numbers.visits_before(within.scope, name)
        return [self._numbers.nodes[f"{within.scope}/{number}"] for number in before]

    def place_visit(self, task: str, within: Visit, name: str) -> Visit:
        """Returns a task's visit, which gets the next number unless the task has one already."""
        if not self.has_begun(task):
            self._record({"began": task, "node": name, "scope": self._numbers.next_scope(within.scope)})
        return replace(within, scope=self._numbers.scopes[task], inner=f"{within.inner}/{name}")

    def begin(self, task: str, within: Visit, name: str) -> Visit:
        after = self._numbers.visits_before(within.scope, name)
        is_new = not self.has_begun(task)
        visit = self.place_visit(task, within, name)
        self._open[task] = visit
        if is_new:
            visit.emit(VisitStarted(after=after, foreign=True))
        return visit

    def finish(self, task: str, writes: Sequence[tuple[str, Any]]) -> Visit | None:
        """Records the end of a task's visit, and returns the visit. None if the writes do not end one."""
        channels = [channel for channel, _ in writes]
        if task not in self._open or _UNFINISHED.intersection(channels) or channels == ["__resume__"]:
            return None
        visit = self._open.pop(task)
        update, targets = read_writes(writes, as_plain)
        self._record({"ended": visit.scope, "next": targets})
        following = targets if len(targets) > 1 else targets[0]
        visit.emit(VisitFinished(update=update, route=None, next=following, foreign=True))
        return visit

    def _record(self, entry: Entry) -> None:
        self._apply(entry)
        self._outer.emit(Checkpointed(entry=entry))

    def _apply(self, entry: Entry) -> None:
        if "began" in entry:
            self._numbers.begin(entry["began"], entry["node"], entry["scope"])
        elif "ended" in entry:
            self._numbers.end(entry["ended"], entry["next"])


def read_writes(writes: Sequence[tuple[str, Any]], convert: Callable[[Any], Any]) -> tuple[dict[str, Any], list[str]]:
    """Returns a task's update, whose values `convert` makes JSON of, and the nodes that follow it.

    The edges that a task took are among its writes, as the channels that start the next nodes.
    """
    update = {}
    targets = []
    for channel, value in writes:
        if isinstance(value, Send):
            targets.append(value.node)
        elif channel.startswith(("branch:to:", "join:")):
            targets.append(channel.rpartition(":")[2])
        elif channel in _READ_AS_OURS:
            update[f"{channel}_"] = convert(value)
        elif channel in ("__return__", "__end__"):  # What a task or an entrypoint has returned.
            update["output"] = convert(value)
        elif not channel.startswith("__"):
            update[channel] = convert(value)
    return update, list(dict.fromkeys(targets)) or [END]
