"""Decides which model a node gets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from cogloom.core.errors import Problem
from cogloom.graphs.program import BoundNode, Program
from cogloom.models.opening import embedder_spec
from cogloom.models.spec import EMBEDDED, ModelSpec

EMBEDDING_ROLE = "embedding"


@cache
def embedded() -> ModelSpec:
    return ModelSpec.model_validate(EMBEDDED)


@dataclass(frozen=True)
class Roles:
    override: ModelSpec | None
    models: Mapping[str, ModelSpec | Problem] = field(default_factory=dict)

    def within(self, program: Program, node: BoundNode | None = None) -> Roles:
        """A subgraph has its own roles over its parent's. `model` on its node sets its default."""
        chosen = {"default": self.of(node)} if node and node.spec.model else {}
        return Roles(self.override or program.override, {**self.models, **program.models, **chosen})

    def of(self, node: BoundNode) -> ModelSpec | Problem:
        override = None if node.spec.probe and node.spec.model else self.override
        return override or self.models.get(node.spec.model or "default") or embedded()

    @property
    def embedder(self) -> ModelSpec | Problem:
        """No override reaches it: a chat model cannot embed."""
        return self.models.get(EMBEDDING_ROLE) or embedder_spec()

    def walk(self, program: Program) -> Iterator[tuple[Program, Roles]]:
        """The graph and each subgraph, with its roles."""
        yield program, self
        for node in program.nodes.values():
            if isinstance(node.body, Program):
                yield from self.within(node.body, node).walk(node.body)

    def callers(self, program: Program) -> Iterator[tuple[BoundNode, ModelSpec | Problem]]:
        """The nodes, at any depth, that may call a model, each with that model."""
        for each, roles in self.walk(program):
            for node in each.nodes.values():
                if node.model_calls != 0 and not isinstance(node.body, Program):
                    yield node, roles.of(node)

    def in_use(self, program: Program) -> list[ModelSpec | Problem]:
        """The models of the nodes that are known to call one, and any that another node might and could not."""
        return [model for node, model in self.callers(program) if node.model_calls or isinstance(model, Problem)]
