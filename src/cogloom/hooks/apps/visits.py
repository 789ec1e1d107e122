"""Records a LangGraph graph's tasks as the visits of a subgraph."""

from collections import Counter, defaultdict
from collections.abc import Sequence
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
    """A state or an update as JSON, with its messages as ours are."""
    if isinstance(value, BaseMessage) and value.type != "remove":
        return as_data(from_langchain([value])[0], lambda _: None)
    if isinstance(value, dict):
        return {str(key): as_plain(item) for key, item in value.items()}
    return [as_plain(item) for item in value] if isinstance(value, list) else as_data(value, lambda _: None)


class InnerVisits:
    """It notes what it has numbered in the record, so that a task which is done again keeps its place."""

    def __init__(self, outer: Visit, entries: Sequence[Entry]) -> None:
        self._outer, self._open = outer, dict[str, Visit]()
        self._counts, self._scopes = Counter[str](), dict[str, str]()
        self._led_to: dict[tuple[str, str], list[int]] = defaultdict(list)  # By pass and node, the visits before it.
        self._nodes: dict[str, str] = {}  # By scope.
        self._has_run: set[tuple[str, str]] = set()
        for entry in entries:
            self._follow(entry)

    def has_begun(self, task: str) -> bool:
        return task in self._scopes

    def before(self, within: Visit, name: str) -> list[str]:
        """The nodes that have led to that one."""
        return [self._nodes[f"{within.scope}/{number}"] for number in self._led_to[within.scope, name]]

    def placed(self, task: str, within: Visit, name: str) -> Visit:
        if task not in self._scopes:
            self._note({"began": task, "node": name, "scope": f"{within.scope}/{self._counts[within.scope] + 1}"})
        return replace(within, scope=self._scopes[task], inner=f"{within.inner}/{name}")

    def begin(self, task: str, within: Visit, name: str) -> Visit:
        after, is_new = sorted(self._led_to[within.scope, name]), task not in self._scopes
        visit = self._open[task] = self.placed(task, within, name)
        if is_new:
            visit.emit(VisitStarted(after=after, foreign=True))
        return visit

    def finish(self, task: str, writes: Sequence[tuple[str, Any]]) -> Visit | None:
        """The edges that a task took are among its writes, as the channels that start the next nodes."""
        channels = [channel for channel, _ in writes]
        if task not in self._open or _UNFINISHED.intersection(channels) or channels == ["__resume__"]:
            return None
        visit, update, targets = self._open.pop(task), {}, []
        for channel, value in writes:
            if isinstance(value, Send) or channel.startswith(("branch:to:", "join:")):
                targets.append(value.node if isinstance(value, Send) else channel.rpartition(":")[2])
            elif not channel.startswith("__"):
                update[channel + "_" * (channel in _READ_AS_OURS)] = as_plain(value)
        targets = list(dict.fromkeys(targets)) or [END]
        self._note({"ended": visit.scope, "next": targets})
        visit.emit(VisitFinished(update=update, route=None, next=targets if targets[1:] else targets[0], foreign=True))
        return visit

    def _note(self, entry: Entry) -> None:
        self._follow(entry)
        self._outer.emit(Checkpointed(entry=entry))

    def _follow(self, entry: Entry) -> None:
        if "began" in entry:
            self._scopes[entry["began"]], self._nodes[entry["scope"]] = entry["scope"], entry["node"]
            self._counts[within := entry["scope"].rpartition("/")[0]] += 1
            self._has_run.add((within, entry["node"]))
        elif "ended" in entry:
            within, _, number = entry["ended"].rpartition("/")
            for target in entry["next"]:
                if (within, target) in self._has_run:  # Several tasks may have been sent to it, so it is cleared late.
                    self._has_run.remove((within, target))
                    self._led_to[within, target] = []
                self._led_to[within, target].append(int(number))
