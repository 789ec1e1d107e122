"""Decides which model a node gets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from cogloom.models.factory import embedder_spec
from cogloom.models.spec import EMBEDDED, ModelSpec
from cogloom.spec.program import BoundNode, Program
from cogloom.util.errors import InputError, Problem, suggest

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

    def in_turn(self, node: BoundNode) -> list[ModelSpec | Problem]:
        """The node's model, and then its fallbacks and theirs, each once."""
        return self.with_fallbacks(self.of(node))

    def with_fallbacks(self, first: ModelSpec | Problem) -> list[ModelSpec | Problem]:
        """A model, and then its fallbacks and theirs, each once."""
        found = [first]
        for model in found:
            for named in model.fallback if isinstance(model, ModelSpec) else ():
                spare = self._named(named) if isinstance(named, str) else named
                found += [] if any(spare is each for each in found) else [spare]
        return found

    def _named(self, role: str) -> ModelSpec | Problem:
        if role not in self.models and role != "default":
            raise InputError(
                f'The fallback "{role}" is no role of the graph. {suggest(role, self.models)}', "unknown-model"
            )
        return self.models.get(role) or embedded()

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
        for graph in program.called_graphs.values():
            yield from self.within(graph).walk(graph)

    def callers(self, program: Program) -> Iterator[tuple[BoundNode, ModelSpec | Problem]]:
        """The nodes, at any depth, that may call a model, once with each model that they may call."""
        for each, roles in self.walk(program):
            for node in each.nodes.values():
                if node.model_calls != 0 and not isinstance(node.body, Program) and not node.foreign:
                    yield from ((node, model) for model in roles.in_turn(node))

    def in_use(self, program: Program) -> list[ModelSpec | Problem]:
        """The models of the nodes that are known to call one, and any that another node might and could not."""
        return [model for node, model in self.callers(program) if node.model_calls or isinstance(model, Problem)]

    def needing_prices(self, program: Program, is_limited: bool = False) -> Iterator[ModelSpec | Problem]:
        """Yields the models that are known to be called under a limit on cost. A probe's calls are not limited."""
        for graph, roles in self.walk(program):
            if graph.spec.limits.cost is not None or (is_limited and graph is program):
                yield from (model for node, model in roles.callers(graph) if node.model_calls and node.is_metered)
