"""A graph with every name resolved: what is checked, bounded and run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cogloom.agents.character import Character
from cogloom.core.node import Node, Settings, Trait
from cogloom.core.plugin import Plugin
from cogloom.core.state import BUILT_IN_KEYS, LAST_WINS, PASSED_TO_SUBGRAPHS, PASSED_WITHIN_AN_AGENT, UNITED, Key
from cogloom.models.spec import ModelSpec
from cogloom.spec.character_file import Reading
from cogloom.spec.foreign import Foreign, last_name_in
from cogloom.spec.joins import Joins
from cogloom.spec.node_signature import NodeSignature
from cogloom.spec.schema import GraphSpec, NodeSpec, Target, targets_of
from cogloom.spec.sketch import Sketch, sketch_of_nodes
from cogloom.spec.source import At, Source
from cogloom.tools.base import Tool
from cogloom.tools.reachable import find_tools
from cogloom.util.errors import Problem
from cogloom.util.origin import Origin
from cogloom.util.values import digest

if TYPE_CHECKING:
    from cogloom.agents.runtime import Runtime


@dataclass(frozen=True)
class Read:
    key: str
    at: At
    is_required: bool = True
    is_in_template: bool = False


@dataclass(frozen=True)
class BoundNode:
    spec: NodeSpec
    body: Node | Program
    arguments: dict[str, Any]  # A function's keyword arguments, or a subgraph's inputs.
    signature: NodeSignature | None  # None for a subgraph.
    reads: list[Read]
    writes: list[str]  # Under `each`, what it writes for one item.
    routes: dict[str, Target]
    model_calls: int | None  # The most in one visit, or for one item. None if it is not known.
    foreign: Foreign | None = None
    traits: Sequence[Trait] = ()

    @property
    def takes_context(self) -> bool:
        return self.signature is not None and self.signature.context_name is not None

    @property
    def checks(self) -> int:
        return sum(value.checks for value in self.arguments.values() if isinstance(value, Settings))

    def most_calls(self, *, is_small: bool) -> int | None:
        """Returns the most model calls in one visit, with a small model's checks. None if it is not known."""
        if self.model_calls and is_small:
            return self.model_calls + self.checks
        return self.model_calls

    @property
    def state_writes(self) -> list[str]:
        return [self.spec.each.into] if self.spec.each else self.writes

    @property
    def is_user_code(self) -> bool:
        """Whether it is a function that is not one of ours."""
        body = self.body
        return isinstance(body, Node) and not str(getattr(body.function, "__module__", "")).startswith("cogloom.")

    @property
    def read_only(self) -> list[str]:
        """The LangChain tools that it calls and that are said to change nothing, by itself or by a wrapped app."""
        return [*self.spec.read_only, *(self.foreign.read_only if self.foreign else ())]

    @cached_property
    def langchain_tools(self) -> dict[str, Any]:
        """By name, the LangChain tools in its LangGraph graph, or those that its function refers to."""
        if self.foreign:
            return self.foreign.tools
        if isinstance(self.body, Node) and self.is_user_code:
            return find_tools(self.body.function)
        return {}

    @property
    def is_metered(self) -> bool:
        """Whether its visits, calls and time count against the run's limits."""
        return self.spec.probe is None


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    spec: GraphSpec
    keys: dict[str, Key]
    nodes: dict[str, BoundNode]
    tools: dict[str, Tool]
    models: Mapping[str, ModelSpec | Problem]  # By role, and by name where a node names one directly.
    secrets: list[str]
    folder: Path
    source: Source  # As it was declared, for building it again around another character.
    reading: Reading | None = None
    plugins: Sequence[Plugin] = ()
    model_warnings: Sequence[Problem] = ()
    runtime: Runtime | None = None  # The Agent that it belongs to.
    override: ModelSpec | None = None  # That Agent's model.
    whole: Program | None = None  # The graph that this is a part of, and whose agent it shares.
    origin: Origin | None = None
    version: str = ""  # A digest of its files, as they were when it was loaded.
    cache: dict[Any, Any] = field(default_factory=dict)  # Opened models, and the compiled graph.

    @property
    def start(self) -> Target:
        return self.spec.start or ""

    @property
    def starts(self) -> tuple[str, ...]:
        return targets_of(self.start)

    @cached_property
    def joins(self) -> Joins:
        return Joins(self.start, {name: node.spec for name, node in self.nodes.items()})

    @property
    def output(self) -> str:
        return self.spec.output or "answer"

    @cached_property
    def writes(self) -> set[str]:
        return {key for node in self.nodes.values() for key in node.state_writes}

    @cached_property
    def exclusive_keys(self) -> set[str]:
        """The keys that only one of several branches may write."""
        return {name for name, key in self.keys.items() if not key.merge} - UNITED - LAST_WINS

    @cached_property
    def probes(self) -> list[BoundNode]:
        """Its probes, at any depth."""
        nodes = list(self._walk_nodes())
        inside = [probe.node for node in nodes if node.foreign for probe in node.foreign.probes]
        return [node for node in nodes + inside if node.spec.probe]

    @property
    def character(self) -> Character | None:
        return self.reading.character if self.reading else None

    @property
    def is_agent(self) -> bool:
        return bool(self.reading or self.plugins)

    @property
    def is_app(self) -> bool:
        """Whether it stands for a LangGraph app that was named as file.py:name."""
        return any(node.foreign and node.foreign.stands_alone for node in self.nodes.values())

    @property
    def latest(self) -> Program:
        """The newest version of this graph. An Agent's graph is built again when the agent is updated."""
        return self if self.whole else getattr(self.runtime, "_program", self)

    @property
    def warnings(self) -> list[Problem]:
        warnings: list[Problem] = []
        if self.reading:
            warnings += self.reading.warnings
        warnings += self.model_warnings
        for child in self.subgraphs:
            warnings += child.warnings
        return list(dict.fromkeys(warnings))

    def walk(self) -> Iterator[Program]:
        """Yields this graph and its subgraphs, at any depth."""
        yield self
        for child in self.subgraphs:
            yield from child.walk()

    def _walk_nodes(self) -> Iterator[BoundNode]:
        for graph in self.walk():
            yield from graph.nodes.values()

    @cached_property
    def traits(self) -> set[Trait]:
        """The traits of its nodes, at any depth."""
        return {trait for node in self._walk_nodes() for trait in node.traits}

    @cached_property
    def reviews_its_answer(self) -> bool:
        """Whether an operator reviews its answer, which nobody else may see before that."""
        reviews = (node.arguments["settings"] for node in self._walk_nodes() if node.spec.use == "review")
        return any(review.by == "operator" and review.key in ("answer", self.output) for review in reviews)

    @cached_property
    def inherited_keys(self) -> set[str]:
        """The keys that it takes from a parent graph."""
        built_in = PASSED_TO_SUBGRAPHS if self.character else PASSED_TO_SUBGRAPHS | PASSED_WITHIN_AN_AGENT
        return {*built_in, *self.spec.inputs, *(self.keys.keys() - BUILT_IN_KEYS.keys())}

    @property
    def subgraphs(self) -> list[Program]:
        """The graphs that are its nodes or its tools."""
        in_nodes = [node.body for node in self.nodes.values() if isinstance(node.body, Program)]
        return [*in_nodes, *self.called_graphs.values()]

    @property
    def called_graphs(self) -> dict[str, Program]:
        """The graphs that are its tools, by name."""
        return {name: tool.graph for name, tool in self.tools.items() if tool.graph}

    @property
    def reads_its_input(self) -> bool:
        return any(read.key == "input" for node in self.nodes.values() for read in node.reads)

    @cached_property
    def shape(self) -> str:
        """A digest that is the same for two graphs that have the same nodes and edges."""
        ways = {name: (node.spec.edges, getattr(node.body, "shape", None)) for name, node in self.nodes.items()}
        return digest(self.start, ways)

    @cached_property
    def sketch(self) -> Sketch:
        inner = {name: node.body.sketch for name, node in self.nodes.items() if isinstance(node.body, Program)}
        inner |= {name: node.foreign.sketch for name, node in self.nodes.items() if node.foreign}
        sketch = sketch_of_nodes(self.name, self.start, {name: node.spec for name, node in self.nodes.items()}, inner)
        merges = {name: self.keys[name].merge for name in self.spec.state if self.keys[name].merge}
        return sketch.model_copy(update={"merges": merges})

    @cached_property
    def sketch_text(self) -> str:
        """The sketch as one string, which the record stores once for all of the graph's runs."""
        return self.sketch.model_dump_json()

    def declaration_of(self, langchain_tool: Any) -> Tool | None:
        """Returns the graph's own tool that is this LangChain tool, if it has one."""
        return next((tool for tool in self.tools.values() if getattr(tool, "runnable", None) is langchain_tool), None)

    def is_foreign(self, path: str) -> bool:
        """Tells whether the node at a path is a LangGraph graph, or in one."""
        below = self._step_into(path)
        if below:
            child, inner_path = below
            return child.is_foreign(inner_path)
        if path in self.nodes:
            return bool(self.nodes[path].foreign)
        return any(node.foreign and path.startswith(f"{name}/") for name, node in self.nodes.items())

    def node_at(self, path: str) -> BoundNode:
        nodes = self.graph_containing(path).nodes
        return nodes[last_name_in(path, nodes)]

    def graph_containing(self, path: str) -> Program:
        """Returns the graph or subgraph that the node at a path such as "outer/inner" is in."""
        below = self._step_into(path)
        if below is None:
            return self
        child, inner_path = below
        return child.graph_containing(inner_path)

    def _step_into(self, path: str) -> tuple[Program, str] | None:
        """Returns the subgraph or called graph that a path leads into, and the rest of the path."""
        if path in self.nodes:
            return None
        for name, node in self.nodes.items():
            if node.foreign or not path.startswith(f"{name}/"):
                continue
            rest = path.removeprefix(f"{name}/")
            if isinstance(node.body, Program):
                return node.body, rest
            tool, _, inside = rest.partition("/")
            if inside and tool in self.called_graphs:
                return self.called_graphs[tool], inside
        return None
