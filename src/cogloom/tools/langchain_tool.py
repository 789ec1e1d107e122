"""A LangChain tool as a tool."""

from typing import Any

from cogloom.core.context import Context
from cogloom.core.messages import ToolInfo
from cogloom.tools.base import Bound, Tool
from cogloom.tools.spec import ToolSpec
from cogloom.util.concurrency import invoke
from cogloom.util.schemas import Schema


class LangChainTool(Tool):
    has_callbacks = True

    def __init__(self, name: str, tool: Any, spec: ToolSpec) -> None:
        from langchain_core.utils.function_calling import convert_to_openai_function

        super().__init__(spec)
        self._tool = tool
        schema = convert_to_openai_function(tool)["parameters"]
        self.parameter_names = list(dict.fromkeys([*schema.get("properties", {}), *tool.args]))
        schema["properties"] = {k: v for k, v in schema.get("properties", {}).items() if k not in spec.settings}
        schema["required"] = [key for key in schema.get("required", []) if key not in spec.settings]
        self._schema = Schema(schema)
        self.info = ToolInfo(name, spec.description or tool.description, schema)

    def bind(self, arguments: dict[str, Any]) -> Bound:
        values = self._schema.parse(arguments) | self.spec.settings

        async def act(ctx: Context) -> Any:
            # LangChain would put a blocking tool in a small pool that the process must wait for at exit.
            is_blocking = getattr(self._tool, "coroutine", True) is None
            config = {"configurable": {"tool_context": ctx.tool_context, "idempotency_key": ctx.idempotency_key}}
            return await invoke(self._tool.invoke if is_blocking else self._tool.ainvoke, values, config)

        return Bound(values, act)
