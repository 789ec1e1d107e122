"""Gives each pass through a hosted graph a run. A host that does its task again gets the same run, which goes on."""

from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig

from cogloom.core.state import Values
from cogloom.engine.caller import caller
from cogloom.util.values import digest, to_json

_MOST_KEPT = 10_000


@dataclass(frozen=True)
class _Pass:
    run_id: str
    task: str | None  # The host's task and what it gave the graph. None if there is no host.


class RunIds:
    """Remembers which run each pass has.

    LangGraph's name for a pass is the same on another try only if the host has a checkpointer.
    """

    def __init__(self) -> None:
        self._passes: dict[str, _Pass] = {}  # By that name.
        self._unended: dict[str, str] = {}  # The runs that raised an error in their hosts, by task.

    def for_pass(self, state: Values, config: RunnableConfig) -> str:
        configurable = config.get("configurable", {})
        name = digest(str(configurable.get("thread_id")), configurable["checkpoint_ns"])[:12]
        if name not in self._passes:
            self._passes[name] = self._begin(name, configurable["checkpoint_ns"], state)
            _trim(self._passes)
        return self._passes[name].run_id

    def keep_for_retry(self, run_id: str) -> None:
        for known_pass in self._passes.values():
            if known_pass.run_id == run_id and known_pass.task:
                self._unended[known_pass.task] = run_id
        _trim(self._unended)

    def _begin(self, name: str, namespace: str, state: Values) -> _Pass:
        contents = [message.content for message in state.get("messages") or ()]
        given = to_json({**state, "messages": contents}, str)
        by = caller.get()
        if by:  # The host is part of a run of ours.
            return _Pass(by.journal.name_call("graph", given)[:12], None)
        outer_tasks = [part for part in namespace.split("|")[:-1] if not part.isdigit()]
        if not outer_tasks:
            return _Pass(name, None)
        task = digest(outer_tasks, given)
        return _Pass(self._unended.pop(task, name), task)


def _trim(kept: dict[str, _Pass] | dict[str, str]) -> None:
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
