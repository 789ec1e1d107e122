"""A graph with every name resolved: what is checked, bounded and run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cogloom.core.character import Character
from cogloom.core.errors import Problem
from cogloom.core.node import Node, Settings
from cogloom.core.origin import Origin
from cogloom.core.plugin import Plugin
from cogloom.core.sketch import Sketch
from cogloom.core.state import Key
from cogloom.core.values import digest
from cogloom.graphs.characters import Reading
from cogloom.graphs.sketching import sketch_of_program
from cogloom.graphs.source import At, Source
from cogloom.graphs.spec import GraphSpec, NodeSpec
from cogloom.models.spec import ModelSpec
from cogloom.tools.base import Tool

if TYPE_CHECKING:
    from cogloom.runtime.runtime import Runtime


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
    takes: int  # How many of `state` and `ctx` the function takes.
    reads: list[Read]
    writes: list[str]  # Under `each`, what it writes for one item.
    routes: dict[str, str]
    model_calls: int | None  # The most in one visit, or for one item. None if it is not known.

    @property
    def checks(self) -> int:
        return sum(each.checks for each in self.arguments.values() if isinstance(each, Settings))

    def most_calls(self, *, is_small: bool) -> int | None:
        return self.model_calls and self.model_calls + self.checks * is_small

    @property
    def state_writes(self) -> list[str]:
        return [self.spec.each.into] if self.spec.each else self.writes

    @property
    def assesses(self) -> bool:
        return isinstance(self.body, Node) and "assessments" in self.writes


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
    cache: dict[Any, Any] = field(default_factory=dict)  # Opened models, and the compiled graph.

    @property
    def start(self) -> str:
        return str(self.spec.start)

    @property
    def output(self) -> str:
        return self.spec.output or "answer"

    @cached_property
    def writes(self) -> set[str]:
        return {key for node in self.nodes.values() for key in node.state_writes}

    @property
    def character(self) -> Character | None:
        return self.reading.character if self.reading else None

    @property
    def is_agent(self) -> bool:
        return bool(self.reading or self.plugins)

    @property
    def latest(self) -> Program:
        """An Agent's graph is built again when the agent is updated."""
        return self if self.whole else getattr(self.runtime, "_program", self)

    @property
    def warnings(self) -> list[Problem]:
        below = [problem for child in self.subgraphs for problem in child.warnings]
        return list(dict.fromkeys([*(self.reading.warnings if self.reading else ()), *self.model_warnings, *below]))

    @property
    def remembers(self) -> bool:
        """Whether its own nodes recall, assess or compact, so that what is said in it is kept in memory."""
        return bool(self.writes & {"lessons", "assessments", "compacted"})

    def anywhere_writes(self, key: str) -> bool:
        return key in self.writes or any(child.anywhere_writes(key) for child in self.subgraphs)

    @property
    def subgraphs(self) -> list[Program]:
        return [node.body for node in self.nodes.values() if isinstance(node.body, Program)]

    @cached_property
    def shape(self) -> str:
        """The same for two graphs that have the same nodes and edges."""
        ways = {name: (node.spec.edges, getattr(node.body, "shape", None)) for name, node in self.nodes.items()}
        return digest(self.start, ways)

    @cached_property
    def sketch(self) -> Sketch:
        return sketch_of_program(self)

    @cached_property
    def sketch_text(self) -> str:
        """As one string, which the record stores once for all of the graph's runs."""
        return self.sketch.model_dump_json()

    def holding(self, path: str) -> Program:
        """The graph or subgraph that the node at a path such as "outer/inner" is in."""
        for name, node in self.nodes.items():
            if isinstance(node.body, Program) and path not in self.nodes and path.startswith(f"{name}/"):
                return node.body.holding(path.removeprefix(f"{name}/"))
        return self
