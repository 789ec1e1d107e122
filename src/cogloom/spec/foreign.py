"""A compiled LangGraph graph as a node: what it is given, and what it hands back. `hooks/apps` runs it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import text_of
from cogloom.core.node import Node
from cogloom.core.state import BUILT_IN_KEYS, Key, State, Update
from cogloom.spec import functional
from cogloom.spec.sketch import Sketch, sketch_of_langgraph
from cogloom.spec.wrapping import wrapping_of
from cogloom.tools.reachable import find_tools
from cogloom.util.templates import fill
from cogloom.util.values import as_text, to_json

START = "__start__"
_OUTPUTS = ("structured_response", "answer", "output", "result", "response")
_SHARED_BUILT_INS = ("answer", "result", "sources")


def last_name_in(path: str, names: Iterable[str]) -> str:
    """Returns the name that a path ends with. A name may itself hold a slash, so the longest one wins."""
    return max((name for name in names if f"/{path}".endswith(f"/{name}")), key=len)


def is_langgraph(graph: Any) -> bool:
    """Tells whether something is a compiled StateGraph."""
    return hasattr(graph, "astream") and hasattr(graph, "builder") and hasattr(graph, "get_graph")


def is_tool_node(runnable: Any) -> bool:
    return isinstance(getattr(runnable, "tools_by_name", None), dict)


@dataclass(frozen=True)
class InnerProbe:
    """A probe inside a LangGraph graph."""

    side: str  # "before" or "after".
    path: str
    node: Any  # Its BoundNode. `program.py` declares that type, and imports this file.


@dataclass(frozen=True)
class Foreign:
    """A compiled StateGraph or an entrypoint, with the changes that an eval makes to it."""

    graph: Any
    node: Node | None = None  # What runs it, if not the usual exchange of keys.
    probes: Sequence[InnerProbe] = ()
    without: tuple[str, str] | None = None  # The path of a node that is left out, and where to go from there.
    unsure: frozenset[str] = frozenset()  # Keys that it may only read, since LangGraph's nodes do not declare.
    stands_alone: bool = False  # It was named where a graph's file is expected, and is all that its graph does.
    file: Path | None = None  # Where it was named or wrapped, which counts towards its version.

    @property
    def is_function(self) -> bool:
        """Whether it is an entrypoint. Its parameters, and `output` for what it returns, then stand for a state."""
        return functional.is_entrypoint(self.graph)

    @cached_property
    def inputs(self) -> list[str]:
        if self.is_function:
            return functional.parameters_of(self.graph)
        return list(self.graph.builder.schemas[self.graph.builder.input_schema])

    @property
    def outputs(self) -> list[str]:
        if self.is_function:
            return ["output"]
        return list(self.graph.builder.schemas[self.graph.builder.output_schema])

    @property
    def answers_with_a_message(self) -> bool:
        """Whether its output is its last message. `create_agent` always declares `structured_response`."""
        others = set(self.outputs).intersection(_OUTPUTS) - {"structured_response"}
        return "messages" in self.outputs and not others

    def keys_at(self, path: str) -> list[str]:
        """Returns the state keys that a probe can read at a node."""
        if self.is_function:
            return [*self.inputs, *self.outputs]
        return list(self.owners.get(path, self.graph).builder.channels)

    @property
    def read_only(self) -> Sequence[str]:
        """The tools that `wrap` was told change nothing."""
        wrapping = wrapping_of(self.graph)
        return wrapping.read_only if wrapping else ()

    @cached_property
    def sketch(self) -> Sketch:
        return sketch_of_langgraph(self.graph)

    @cached_property
    def owners(self) -> dict[str, Any]:
        """For the path of each node, at any depth, the graph that it is in."""
        if self.is_function:
            return dict.fromkeys(self.graph.nodes, self.graph)
        return dict(_walk_owners(self.graph, ""))

    def runnable_at(self, path: str) -> Any:
        owner = self.owners[path]
        return owner.nodes[last_name_in(path, owner.nodes)].bound

    @cached_property
    def tools(self) -> dict[str, Any]:
        """By name, the LangChain tools that it can reach, with those of its workers and sub-agents."""
        return find_tools(self.graph)

    @property
    def edges(self) -> list[tuple[str, str, str]]:
        """Its edges, each as a node, the way out and where that leads. An entrance is among them if it is a choice."""
        if self.is_function:
            return []
        return list(_walk_edges(self.graph, ""))

    @property
    def code(self) -> list[Any]:
        """All that its behaviour depends on, for telling whether it has changed."""
        functions = [getattr(self.runnable_at(path), name, None) for path in self.owners for name in ("func", "afunc")]
        if self.is_function:
            functions = functional.code_of(self.graph)
        probes = [[probe.side, probe.path, probe.node.body, probe.node.arguments] for probe in self.probes]
        return [functions, self.edges, self.without, probes]


def _walk_owners(graph: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name in graph.builder.nodes:
        yield prefix + name, graph
        inner = graph.nodes[name].bound
        if is_langgraph(inner):
            yield from _walk_owners(inner, f"{prefix}{name}/")


def _walk_edges(graph: Any, prefix: str) -> Iterator[tuple[str, str, str]]:
    sketch = sketch_of_langgraph(graph)
    ways_by_node = {}
    if graph.builder.branches.get(START):
        ways_by_node[START] = sketch.starts
    ways_by_node |= {part.name: part.ways for part in sketch.parts}
    for name, ways in ways_by_node.items():
        for way in ways:
            yield prefix + name, way.name, prefix + way.name
        inner = graph.nodes[name].bound
        if is_langgraph(inner):
            yield from _walk_edges(inner, f"{prefix}{name}/")


def output_of(state: Mapping[str, Any]) -> Any:
    """Returns a LangGraph graph's output: a key with a usual name, or its last message, or else its whole state."""
    for key in _OUTPUTS:
        if state.get(key) is not None:
            return to_json(state[key], str)
    if isinstance(state, _Returned):
        return None
    if state.get("messages"):
        return _last_text(state)
    return to_json(dict(state), str)


class _Returned(dict[str, Any]):
    """A function's arguments and its `output`, which is its output even if that is None."""


def state_of_function(arguments: Mapping[str, Any], returned: Any) -> Mapping[str, Any]:
    """Returns what stands for the final state of a function. If it takes `messages`, its reply is added to them."""
    output = _read_reply(returned)
    state = _Returned({key: value for key, value in arguments.items() if key not in _OUTPUTS}, output=output)
    if isinstance(arguments.get("messages"), list):
        reply = {"role": "assistant", "content": as_text(to_json(output, str))}
        state["messages"] = [*arguments["messages"], reply]
    return state


def _read_reply(returned: Any) -> Any:
    """Returns the text of a message, or of the last in a conversation or a state. Anything else is kept as it is."""
    if isinstance(returned, Mapping) and isinstance(returned.get("messages"), list):
        return output_of(returned)
    last = returned[-1] if isinstance(returned, list) and returned else returned
    is_a_reply = getattr(last, "type", None) == "ai" or (isinstance(last, dict) and last.get("role") == "assistant")
    return _last_text({"messages": [last]}) if is_a_reply else returned


def _last_text(state: Mapping[str, Any]) -> str:
    last = state["messages"][-1]
    if hasattr(last, "text"):
        return str(last.text)
    if isinstance(last, dict):
        return text_of(last.get("content"))
    return text_of(last)


@dataclass(frozen=True)
class Exchange:
    """Passes the state to a LangGraph graph, and turns the graph's final state into an update.

    Keys of the same name are shared. A graph of `messages` gets the conversation, and its reply is the answer.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    keys: Mapping[str, Key]
    into: str | None  # If it is set, the output goes there, and is no answer.
    is_function: bool = False

    @property
    def read(self) -> list[str]:
        """The keys that the graph is given."""
        in_both = [key for key in self.inputs if key in self.keys]
        return [key for key in in_both if key not in BUILT_IN_KEYS or key in ("input", "messages")]

    @property
    def shared(self) -> list[str]:
        """The keys that the graph hands back under their own names."""
        shared = [key for key in self.outputs if key in self.keys and key not in BUILT_IN_KEYS]
        if not self.into:
            shared += [key for key in _SHARED_BUILT_INS if key in self.outputs]
        return shared

    @property
    def reply(self) -> str | None:
        """The key that gets the graph's output or its last message."""
        if self.into:
            return self.into
        return "answer" if self.is_function or "messages" in self.outputs else None

    @property
    def written(self) -> list[str]:
        written = self.shared
        if self.reply:
            written.append(self.reply)
        return list(dict.fromkeys(written))

    async def __call__(self, state: State, ctx: InnerContext, arguments: Mapping[str, Any]) -> Update:
        given = {key: state[key] for key in self.read if key in state} | fill(dict(arguments), state)
        if "input" in arguments and "input" not in self.inputs:
            given["messages"] = [{"role": "user", "content": given.pop("input")}]
        final = await ctx.provided("langgraph")(given)

        values = {key: to_json(final[key], str) for key in self.shared if final.get(key) is not None}
        changed = {key: value for key, value in values.items() if key not in given or value != given[key]}
        update = {key: _new_part(self.keys[key], given.get(key), value) for key, value in changed.items()}
        if self.into:
            return update | {self.into: output_of(final)}
        answer = _find_answer(final) if self.reply else None
        if answer is None:
            return update
        return {"answer": answer} | update


def _find_answer(final: Mapping[str, Any]) -> str | None:
    if isinstance(final, _Returned):
        return None if final["output"] is None else as_text(output_of(final))
    if final.get("structured_response") is not None:
        return as_text(output_of(final))
    if final.get("messages") and getattr(final["messages"][-1], "type", "") != "human":
        return _last_text(final)
    return None


def _new_part(key: Key, given: Any, returned: Any) -> Any:
    """Returns what to write to a key. LangGraph returns its whole value, and one that merges takes only what is new."""
    if not key.merge or not given:
        return returned
    if key.merge == "append" and isinstance(returned, list) and returned[: len(given)] == given:
        return returned[len(given) :]
    if key.merge == "update" and isinstance(returned, dict):
        return {name: value for name, value in returned.items() if name not in given or given[name] != value}
    if key.merge == "sum":
        return returned - given
    return returned
