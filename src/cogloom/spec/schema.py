"""The keys of a graph file. `Graph(...)` takes the same ones."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator
from pydantic.json_schema import SkipJsonSchema

from cogloom.core.limits import Limits, Positive
from cogloom.models.spec import ModelSpec, RequestSettings
from cogloom.tools.spec import ToolSpec
from cogloom.util.frozen import Frozen, OneOrMore, Version, invalid

END = "end"
VERSION = 1


Names = Annotated[list[str], OneOrMore]


class _Section(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, value: Any) -> Any:
        """A key with nothing after it, such as one whose entries are commented out, is as good as absent."""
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


def _set_by_wrapping(value: Any) -> Any:
    if not isinstance(value, ProbeMarks):
        raise invalid("unknown-key", 'no key "probe" is known here. Probes are listed in a suite, under `probes`.')
    return value


class NodeSpec(_Section):
    use: Annotated[Any, WithJsonSchema({"type": "string"})] = Field(
        None, description="A built-in node, file.py:name, package.module:name, or another graph file."
    )
    settings: dict[str, Any] = Field({}, alias="with")
    next: str | None = Field(None, description="The node that follows, or end.")
    routes: dict[str, str] | None = Field(None, description="For each route, the node that follows.")
    on_error: str | None = Field(None, description="The node that follows if this one fails.")
    each: Each | None = None
    model: str | None = Field(None, description="A role from `models`, or a model's name.")
    request: RequestSettings | None = None
    tools: Names | None = Field(None, description="The only tools that this node may use.")
    description: str | None = None
    probe: SkipJsonSchema[Annotated[ProbeMarks | None, BeforeValidator(_set_by_wrapping)]] = None

    @property
    def edges(self) -> list[tuple[tuple[str, ...], str]]:
        """Each way out: the keys that declare it, and where it leads."""
        ways: list[tuple[tuple[str, ...], str | None]] = [(("next",), self.next)]
        ways += [(("routes", route), target) for route, target in (self.routes or {}).items()]
        return [(keys, target) for keys, target in [*ways, (("on_error",), self.on_error)] if target is not None]


class GraphSpec(_Section):
    version: Version = 1
    name: str | None = None
    description: str | None = None
    character: Annotated[Any, WithJsonSchema({"type": ["string", "object"]})] = Field(
        None, description="A character's file, or its keys."
    )
    plugins: Annotated[list[Any], OneOrMore] = []
    models: dict[str, ModelSpec] = Field({}, description="Role to model. A node without `model` uses `default`.")
    tools: dict[str, ToolSpec] = {}
    limits: Limits = Field(default_factory=Limits)
    state: dict[str, Any] = Field({}, description="Your own keys: a schema each, with `default` and `scope`.")
    inputs: Names = Field([], description="State keys that a run must be given.")
    output: str | None = Field(None, description="The state key that a run returns. By default, answer.")
    start: str | None = None
    nodes: dict[str, NodeSpec] = {}
