"""A graph as a tool. `hooks/sub_agents.py` runs it."""

from functools import cached_property
from typing import Any, cast

from cogloom.core.context import Context
from cogloom.core.inner_context import InnerContext
from cogloom.core.messages import ToolInfo
from cogloom.core.state import UNSET
from cogloom.spec.actions import actions_of
from cogloom.spec.program import Program
from cogloom.tools.base import Bound, Tool
from cogloom.tools.spec import ToolSpec

_TASK = {"type": "string", "description": "The whole task. It sees nothing else of this conversation."}


class GraphTool(Tool):
    """Its parameters are the graph's `inputs`. The key `input` is called `task`."""

    graph: Program

    def __init__(self, name: str, graph: Program, spec: ToolSpec) -> None:
        super().__init__(spec)
        self.graph = graph
        self.parameter_names = list(graph.keys)
        asked = [key for key in graph.spec.inputs or ["input"] if key not in spec.settings]
        if graph.reads_its_input and "input" not in (*asked, *spec.settings):
            asked.insert(0, "input")
        self._keys = {"task" if key == "input" and "task" not in asked else key: key for key in asked}
        self._required = [
            name for name, key in self._keys.items() if key == "input" or graph.keys[key].default is UNSET
        ]
        description = spec.description or graph.spec.description or f"Hands a task to the agent {graph.name}."
        self.info = ToolInfo(name, description, self._parameters())

    @cached_property
    def is_read_only(self) -> bool:
        """If the graph can act, handing it a task is judged as an action is."""
        return self.spec.read_only is True or not actions_of(self.graph)

    @property
    def is_idempotent(self) -> bool:
        """A call that was cut off goes on from where it stopped."""
        return True

    def bind(self, arguments: dict[str, Any]) -> Bound:
        if unknown := [name for name in arguments if name not in self._keys]:
            raise ValueError(f'it takes no "{unknown[0]}", only {", ".join(self._keys) or "nothing"}')
        if missing := [name for name in self._required if name not in arguments]:
            raise ValueError(f'"{missing[0]}" is missing')
        values = dict(self.spec.settings)
        for name, value in arguments.items():
            key = self._keys[name]
            try:
                values[key] = self.graph.keys[key].accept(value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None

        async def act(ctx: Context) -> Any:
            assert ctx.action is not None
            return await cast(InnerContext, ctx).provided("sub_agent")(self, ctx.action.id, values)

        return Bound(arguments, act)

    def _parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = {"type": "object", "properties": {}, "required": self._required}
        for name, key in self._keys.items():
            schema = dict(_TASK if key == "input" else self.graph.keys[key].schema.json)
            if "$defs" in schema:  # A $ref names them from the root.
                parameters["$defs"] = parameters.get("$defs", {}) | schema.pop("$defs")
            parameters["properties"][name] = schema
        return parameters
