"""The keys of a graph file. `Graph(...)` takes the same ones."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator
from pydantic.json_schema import SkipJsonSchema

from cogloom.core.limits import Count, Limits, Positive, Seconds
from cogloom.models.spec import ModelSpec, RequestSettings
from cogloom.spec.source import Source
from cogloom.tools.spec import ToolSpec
from cogloom.util.frozen import Frozen, OneOrMore, Version, value_error
from cogloom.util.templates import Text

END = "end"
VERSION = 1


def _parse_target(value: Any) -> str | list[str]:
    given = list(value) if isinstance(value, list | tuple) else [value]
    if not given or any(isinstance(name, bool) or not isinstance(name, str | int | float) for name in given):
        raise value_error(
            "bad-value", "expected the name of a node, or a list of names to start branches, as in [a, b]."
        )
    names = [str(name) for name in given]
    for name, count in Counter(names).items():
        if count > 1:
            raise value_error("bad-value", f'"{name}" is listed twice. To run a node on many items, use `each`.')
    if END in names and len(names) > 1:
        raise value_error("bad-value", "a branch that begins at the end does nothing. Take end out of the list.")
    return names if len(names) > 1 else names[0]


_NAME = {"type": "string"}
Names = Annotated[list[str], OneOrMore]
Target = Annotated[  # Where an edge leads. A list starts branches.
    str | list[str],
    PlainValidator(_parse_target),
    WithJsonSchema({"anyOf": [_NAME, {"type": "array", "items": _NAME}]}),
]


def targets_of(target: Target) -> tuple[str, ...]:
    return tuple(target) if isinstance(target, list) else (target,)


class _Section(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, value: Any) -> Any:
        """Drops each known key that has nothing after it, such as one whose entries are commented out."""
        if not isinstance(value, dict):
            return value
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: item for key, item in value.items() if item is not None or key not in known}


class Each(_Section):
    source: str = Field(alias="in", description="The state key that holds the list.")
    name: str = Field("item", alias="as", description="The key under which the node sees one item.")
    into: str = Field(description="The state key that gets the results, in order.")
    parallel: Positive = 4
    max: Positive = Field(100, description="A longer list is an error.")


@dataclass(frozen=True)
class ProbeMarks:
    name: str
    node: str | None = None
    visit: int | None = None
    turn: int | None = None
    is_after: bool = False


@dataclass(frozen=True)
class Changed:
    """A node's `use`, for a subgraph that gets probes or loses a node."""

    use: Any
    change: Callable[[Source], Source]
    # The same for a LangGraph graph, which has no source.
    probes: Sequence[Any] = ()
    suite: Source | None = None
    without: str = ""


def _set_by_wrapping(value: Any) -> Any:
    if not isinstance(value, ProbeMarks):
        raise value_error("unknown-key", 'no key "probe" is known here. Probes are listed in a suite, under `probes`.')
    return value


class NodeSpec(_Section):
    use: Annotated[Any, WithJsonSchema({"type": "string"})] = Field(
        None, description="A built-in node, another graph file, or file.py:name for a function or a LangGraph graph."
    )
    settings: dict[str, Any] = Field({}, alias="with")
    next: Target | None = Field(None, description="The node that follows, or end. A list starts branches.")
    routes: dict[str, Target] | None = Field(None, description="For each route, the node or branches that follow.")
    on_error: Target | None = Field(None, description="The node that follows if this one fails.")
    retry: Count = Field(0, le=100, description="How many more times it is tried if it fails.")
    timeout: Seconds | None = Field(None, description="The seconds after which one try fails.")
    on_limit: Literal["stop", "fail"] = Field("stop", description="Whether a subgraph's own limit stops the whole run.")
    into: str | None = Field(None, description="The state key that gets a subgraph's output.")
    each: Each | None = None
    model: str | None = Field(None, description="A role from `models`, or a model's name.")
    request: RequestSettings | None = None
    tools: Names | None = Field(None, description="The only tools that this node may use.")
    read_only: Names = Field([], description="The LangChain tools that it calls itself, and that change nothing.")
    description: str | None = None
    probe: SkipJsonSchema[Annotated[ProbeMarks | None, BeforeValidator(_set_by_wrapping)]] = None

    @property
    def edges(self) -> list[tuple[tuple[str, ...], str]]:
        """The ways out, once for each node that they lead to."""
        return [(keys, name) for keys, target in self.ways for name in targets_of(target)]

    @property
    def ways(self) -> list[tuple[tuple[str, ...], Target]]:
        """Each way out: the keys that declare it, and where it leads."""
        ways: list[tuple[tuple[str, ...], Target | None]] = [(("next",), self.next)]
        ways += [(("routes", route), target) for route, target in (self.routes or {}).items()]
        ways.append((("on_error",), self.on_error))
        return [(keys, target) for keys, target in ways if target is not None]


class GraphSpec(_Section):
    version: Version = 1
    name: str | None = None
    description: str | None = None
    instructions: Text | None = Field(None, description="For every built-in node that asks a model, ahead of its own.")
    character: Annotated[Any, WithJsonSchema({"type": ["string", "object"]})] = Field(
        None, description="A character's file, or its keys."
    )
    plugins: Annotated[list[Any], OneOrMore] = []
    models: dict[str, ModelSpec] = Field({}, description="Role to model. A node without `model` uses `default`.")
    tools: dict[str, ToolSpec] = {}
    limits: Limits = Field(default_factory=Limits)
    state: dict[str, Any] = Field({}, description="Your own keys: a schema each, with `default`, `scope`, `merge`.")
    inputs: Names = Field([], description="State keys that a run must be given.")
    output: str | None = Field(None, description="The state key that a run returns. By default, answer.")
    start: Target | None = None
    nodes: dict[str, NodeSpec] = {}
