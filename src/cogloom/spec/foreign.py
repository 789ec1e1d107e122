"""A compiled LangGraph graph as a node: what it is given, and what it hands back. `hooks/apps` runs it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import text_of
from cogloom.core.node import Node
from cogloom.core.state import BUILT_IN_KEYS, Key, State, Update
from cogloom.spec.sketch import Sketch, sketch_of_langgraph
from cogloom.tools.langchain_tool import tools_used_by
from cogloom.util.templates import fill
from cogloom.util.values import as_text, to_json

if TYPE_CHECKING:
    from cogloom.spec.program import BoundNode

START = "__start__"
_OUTPUTS = ("structured_response", "answer", "output", "result", "response")
_SHARED_BUILT_INS = ("answer", "result", "sources")


def is_langgraph(graph: Any) -> bool:
    return hasattr(graph, "astream") and hasattr(graph, "builder") and hasattr(graph, "get_graph")


def is_tool_node(runnable: Any) -> bool:
    return isinstance(getattr(runnable, "tools_by_name", None), dict)


@dataclass(frozen=True)
class Foreign:
    graph: Any
    node: Node | None = None  # What runs it, if not the usual exchange of keys.
    probes: Sequence[tuple[str, str, BoundNode]] = ()  # Each "before" or "after", a path, and the probe.
    without: tuple[str, str] | None = None  # The path of a node that is left out, and where to go from there.
    unsure: frozenset[str] = frozenset()  # Keys that it may only read, since LangGraph's nodes do not declare.

    @cached_property
    def inputs(self) -> list[str]:
        return list(self.graph.builder.schemas[self.graph.builder.input_schema])

    @property
    def outputs(self) -> list[str]:
        return list(self.graph.builder.schemas[self.graph.builder.output_schema])

    @cached_property
    def sketch(self) -> Sketch:
        return sketch_of_langgraph(self.graph)

    @cached_property
    def owners(self) -> dict[str, Any]:
        """For the path of each node, at any depth, the graph that it is in."""
        return dict(_owners(self.graph, ""))

    def runnable_at(self, path: str) -> Any:
        owner = self.owners[path]
        return owner.nodes[max((name for name in owner.nodes if f"/{path}".endswith(f"/{name}")), key=len)].bound

    @property
    def tools(self) -> dict[str, Any]:
        """By name, those of its ToolNodes, and those that its other nodes' functions refer to."""
        found: dict[str, Any] = {}
        for runnable in map(self.runnable_at, self.owners):
            if is_tool_node(runnable):
                found |= runnable.tools_by_name
            elif function := getattr(runnable, "func", None) or getattr(runnable, "afunc", None):
                found |= tools_used_by(function)
        return found

    @property
    def edges(self) -> list[tuple[str, str, str]]:
        """Each a node, the way out and where it leads. An entrance is among them if it is a choice."""
        return list(_edges(self.graph, ""))

    @property
    def code(self) -> list[Any]:
        """For telling whether it has changed."""
        functions = [getattr(self.runnable_at(path), name, None) for path in self.owners for name in ("func", "afunc")]
        return [functions, self.edges, self.without, [[*at, probe.body, probe.arguments] for *at, probe in self.probes]]


def _owners(graph: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name in graph.builder.nodes:
        yield prefix + name, graph
        if is_langgraph(inner := graph.nodes[name].bound):
            yield from _owners(inner, f"{prefix}{name}/")


def _edges(graph: Any, prefix: str) -> Iterator[tuple[str, str, str]]:
    sketch = sketch_of_langgraph(graph)
    ways = {START: sketch.starts} if graph.builder.branches.get(START) else {}
    for name, its in (ways | {part.name: part.ways for part in sketch.parts}).items():
        yield from ((prefix + name, way.name, prefix + way.name) for way in its)
        if is_langgraph(inner := graph.nodes[name].bound):
            yield from _edges(inner, f"{prefix}{name}/")


def output_of(state: Mapping[str, Any]) -> Any:
    if key := next((key for key in _OUTPUTS if state.get(key) is not None), None):
        return to_json(state[key], str)
    return _last_text(state) if state.get("messages") else to_json(dict(state), str)


def _last_text(state: Mapping[str, Any]) -> str:
    last = state["messages"][-1]
    return str(last.text) if hasattr(last, "text") else text_of(last.get("content") if isinstance(last, dict) else last)


@dataclass(frozen=True)
class Exchange:
    """Keys of the same name are shared. A graph of `messages` gets the conversation, and its reply is the answer."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    keys: Mapping[str, Key]
    into: str | None  # If it is set, the output goes there, and is no answer.

    @property
    def read(self) -> list[str]:
        return [k for k in self.inputs if k in self.keys and (k not in BUILT_IN_KEYS or k in ("input", "messages"))]

    @property
    def shared(self) -> list[str]:
        own = [key for key in self.outputs if key in self.keys and key not in BUILT_IN_KEYS]
        return own + [key for key in _SHARED_BUILT_INS if key in self.outputs and not self.into]

    @property
    def reply(self) -> str | None:
        return self.into or ("answer" if "messages" in self.outputs else None)

    async def __call__(self, state: State, ctx: InnerContext, arguments: Mapping[str, Any]) -> Update:
        given = {key: state[key] for key in self.read if key in state} | fill(dict(arguments), state)
        if "input" in arguments and "input" not in self.inputs:
            given["messages"] = [{"role": "user", "content": given.pop("input")}]
        final = await ctx.provided("langgraph")(given)
        values = {key: to_json(final[key], str) for key in self.shared if final.get(key) is not None}
        changed = {key: value for key, value in values.items() if key not in given or value != given[key]}
        update = {key: _added(self.keys[key], given.get(key), value) for key, value in changed.items()}
        if self.into:
            return update | {self.into: output_of(final)}
        if self.reply and final.get("structured_response") is not None:
            return {"answer": as_text(output_of(final))} | update
        has_replied = self.reply and final.get("messages") and getattr(final["messages"][-1], "type", "") != "human"
        return ({"answer": _last_text(final)} if has_replied else {}) | update


def _added(key: Key, given: Any, now: Any) -> Any:
    """LangGraph returns a key's whole value, and a key that merges takes only what is new."""
    if key.merge == "append" and given and isinstance(now, list) and now[: len(given)] == given:
        return now[len(given) :]
    if key.merge == "update" and given and isinstance(now, dict):
        return {name: value for name, value in now.items() if name not in given or given[name] != value}
    return now - given if key.merge == "sum" and given else now
