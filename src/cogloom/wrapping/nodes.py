"""Reports each task of a wrapped app as a visit. Callbacks do not tell which edges a task took, but its writes do."""

import copy
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph._internal._config import patch_configurable, recast_checkpoint_ns
from langgraph._internal._constants import CONFIG_KEY_SEND
from langgraph.errors import ParentCommand
from langgraph.pregel import Pregel
from langgraph.pregel._write import ChannelWrite

from cogloom.spec.foreign import START
from cogloom.spec.functional import is_entrypoint
from cogloom.util.concurrency import set_during
from cogloom.wrapping.app import App
from cogloom.wrapping.calls import CallRecorder, current_recorder
from cogloom.wrapping.invocation import Place, current_place


def observed_nodes(graph: Any, app: App) -> dict[str, Any]:
    """Returns copies of a graph's nodes, and of its subgraphs' nodes, whose tasks are recorded."""
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        if name == START:
            continue
        bound = node.bound
        if isinstance(bound, Pregel):
            bound = copy.copy(bound)
            bound.nodes = observed_nodes(bound, app)
        twin = node.copy({"bound": bound})
        if twin.node:
            # Only a task runs this, and a copy of the node makes its own. So an eval's copy is not observed.
            twin.node = _ObservedTask(twin, name, app, has_tasks=is_entrypoint(graph))
        nodes[name] = twin
    return nodes


class _ObservedTask(Runnable[Any, Any]):
    """Runs a node with its writers. It tells LangChain's callbacks nothing, so no trace or stream shows it."""

    def __init__(self, node: Any, name: str, app: App, *, has_tasks: bool) -> None:
        self._task = node.node
        self._writers = node.writers
        self._node = name
        self._app = app
        self._has_tasks = has_tasks

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        with self._visiting(config) as observed:
            return self._task.invoke(input, observed, **options)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        with self._visiting(config) as observed:
            return await self._task.ainvoke(input, observed, **options)

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        with self._visiting(config) as observed:
            async with aclosing(self._task.astream(input, observed, **options)) as chunks:
                async for chunk in chunks:
                    yield chunk

    @contextmanager
    def _visiting(self, config: Any) -> Iterator[Any]:
        """Records the visit around a task, and yields the config to run the task with."""
        recorder = self._find_recorder(config)
        place = self._begin(recorder, config) if recorder else None
        if place is None:
            yield config
            return
        invocation = place.invocation
        writes: list[tuple[str, Any]] = []
        send = config["configurable"][CONFIG_KEY_SEND]

        def send_and_keep(new: Sequence[tuple[str, Any]]) -> None:
            send(new)
            writes.extend(new)

        try:
            with set_during(current_place, place), set_during(current_recorder, recorder):
                yield patch_configurable(config, {CONFIG_KEY_SEND: send_and_keep})
        except ParentCommand as hand_off:
            with invocation.shielding_the_app():
                invocation.finish_visit(place, self._read_hand_off(hand_off.args[0], place))
            raise
        except Exception as error:
            invocation.note_failure(place, error)
            raise
        with invocation.shielding_the_app():
            invocation.finish_visit(place, writes)

    def _read_hand_off(self, command: Any, place: Place) -> list[tuple[str, Any]]:
        """Returns the writes that LangGraph will make of a subgraph's command, if that is addressed to this task.

        The node's routers are left out, since they are the user's code and must run only once.
        """
        writes: list[tuple[str, Any]] = []
        if command.graph in (place.task, recast_checkpoint_ns(place.task), self._node):
            for writer in self._writers:
                if isinstance(writer, ChannelWrite):
                    writer.invoke(command, {"configurable": {CONFIG_KEY_SEND: writes.extend}})
        return writes

    def _find_recorder(self, config: Any) -> CallRecorder | None:
        """Returns the recorder of this app's invocation, or None if the app is only a part of some other run."""
        for handler in getattr(config.get("callbacks"), "handlers", ()):
            is_this_apps = isinstance(handler, CallRecorder) and handler.invocation.app is self._app
            if is_this_apps and not handler.invocation.is_over:
                recorder: CallRecorder = handler
                return recorder
        return None

    def _begin(self, recorder: CallRecorder, config: Any) -> Place | None:
        invocation = recorder.invocation
        task = config["configurable"]["checkpoint_ns"]
        with invocation.shielding_the_app():
            return invocation.begin_visit(task, recorder.find_visit(), self._node, has_tasks=self._has_tasks)
        return None
