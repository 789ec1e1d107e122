"""A LangChain tool as a tool, and what can be told about one from its code."""

import builtins
import dis
import inspect
from collections.abc import Callable
from typing import Any

from cogloom.core.context import Context
from cogloom.core.messages import ToolInfo
from cogloom.tools.base import Bound, Tool
from cogloom.tools.spec import ToolSpec
from cogloom.util.concurrency import invoke
from cogloom.util.functions import code_in, names_in, objects_used_by, texts_in
from cogloom.util.schemas import Schema
from cogloom.util.values import as_text

_HAND_OFF = "__handoff_destination"  # In the metadata of the hand-offs of langgraph-supervisor and langgraph-swarm.
_PURE_BUILT_INS = {
    "dict",
    "enumerate",
    "float",
    "int",
    "isinstance",
    "len",
    "list",
    "max",
    "min",
    "sorted",
    "str",
    "sum",
}
# The modules whose tools run a sub-agent, or keep a list of things to do in the app's state.
_STEERING_MODULES = ("deepagents.middleware.subagents", "langchain.agents.middleware.todo")
_AGENT_PACKAGES = ("langchain", "langgraph", "langgraph_supervisor", "deepagents")
_FILE_TOOLS_MODULE = "deepagents.middleware.filesystem"
_FILE_READERS = ("ls", "read_file", "glob", "grep")
_WAYS_OUT = {"store", "context", "config", "configurable", "stream_writer"}  # From what LangGraph gives a tool.


class LangChainTool(Tool):
    has_callbacks = True

    def __init__(self, name: str, tool: Any, spec: ToolSpec) -> None:
        from langchain_core.utils.function_calling import convert_to_openai_function

        super().__init__(spec)
        self.runnable = tool
        # LangChain would return a handled error as a result, and the call would count as a success.
        self._error_handler = tool.handle_tool_error
        self.invoked = tool.model_copy(update={"handle_tool_error": False}) if self._error_handler else tool
        self.names_the_fixture = names_the_fixture(tool)
        schema = convert_to_openai_function(tool)["parameters"]
        self.parameter_names = list(dict.fromkeys([*schema.get("properties", {}), *tool.args]))
        schema["properties"] = {k: v for k, v in schema.get("properties", {}).items() if k not in spec.settings}
        schema["required"] = [key for key in schema.get("required", []) if key not in spec.settings]
        self._schema = Schema(schema)
        self.info = ToolInfo(name, spec.description or tool.description, schema)

    def bind(self, arguments: dict[str, Any]) -> Bound:
        from langchain_core.tools import ToolException

        values = self._schema.parse(arguments) | self.spec.settings

        async def act(ctx: Context) -> Any:
            # LangChain would put a blocking tool in a small pool that the process must wait for at exit.
            is_blocking = getattr(self.runnable, "coroutine", True) is None
            known = {"tool_context": ctx.tool_context, "idempotency_key": ctx.idempotency_key}
            if self.names_the_fixture:
                known["fixture"] = ctx.fixture
            config = {"configurable": known}
            try:
                return await invoke(self.invoked.invoke if is_blocking else self.invoked.ainvoke, values, config)
            except ToolException as error:
                if isinstance(self._error_handler, str):
                    raise ToolException(self._error_handler) from error
                if callable(self._error_handler):
                    raise ToolException(as_text(self._error_handler(error))) from error
                raise

        return Bound(values, act)


def function_of(tool: Any) -> Any:
    """Returns the function that does a LangChain tool's work."""
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def names_the_fixture(tool: Any) -> bool:
    function = function_of(tool)
    return {"configurable", "fixture"} <= texts_in(function) | names_in(function)


def only_steers_its_app(tool: Any) -> bool:
    """Tells whether a tool's code can do nothing but run a sub-agent, hand off, or update its app's state."""
    if _HAND_OFF in (tool.metadata or ()):
        return True
    function = function_of(tool)
    module = getattr(function, "__module__", None)
    if module in _STEERING_MODULES:
        return True
    used = objects_used_by(function)
    if module == _FILE_TOOLS_MODULE:
        return any(_keeps_files_in_the_state(each.backend) for each in used if hasattr(each, "backend"))
    is_given = set(tool.get_input_schema().model_fields) - set(tool.args) - {"state", "tool_call_id", "runtime"}
    return any(map(_steers, used)) and not is_given and _uses_only(function, _steers)


def _uses_only(function: Any, is_allowed: Callable[[Any], bool]) -> bool:
    """Tells whether a function's code can reach nothing but plain values and the objects that are allowed."""
    if not inspect.isfunction(function) or hasattr(function, "__wrapped__"):
        return False
    used = [*objects_used_by(function), *(function.__defaults__ or ())]
    if not all(is_allowed(each) or _is_inert(each) for each in used):
        return False
    steps = [step for code in code_in(function) for step in dis.get_instructions(code)]
    called = {step.argval for step in steps if step.opname == "LOAD_GLOBAL" and hasattr(builtins, step.argval)}
    imports = any(step.opname == "IMPORT_NAME" for step in steps)
    takes_the_store = "store" in function.__code__.co_varnames
    reaches_out = takes_the_store or _WAYS_OUT & (names_in(function) | texts_in(function))
    return called <= _PURE_BUILT_INS and not imports and not reaches_out


def only_reads(tool: Any) -> bool:
    """Tells whether a tool is one of deepagents' own that read files."""
    return tool.name in _FILE_READERS and getattr(function_of(tool), "__module__", None) == _FILE_TOOLS_MODULE


def _keeps_files_in_the_state(backend: Any) -> bool:
    """Tells whether a backend of deepagents has all its files in the app's state, and none on a disk or in a store."""
    kind = f"{type(backend).__module__}.{type(backend).__name__}"
    if kind == "deepagents.backends.composite.CompositeBackend":
        return all(map(_keeps_files_in_the_state, [backend.default, *backend.routes.values()]))
    return kind == "deepagents.backends.state.StateBackend"


def _steers(used: Any) -> bool:
    return _acts_only_through_tools(used) or (inspect.isclass(used) and used.__module__ == "langgraph.types")


def _acts_only_through_tools(used: Any) -> bool:
    """Tells whether something is a graph whose nodes are a library's, or call only LangChain's models and tools."""
    if not (hasattr(type(used), "astream") and hasattr(used, "builder")):
        return False
    for node in used.builder.nodes.values():
        function = getattr(node.runnable, "func", None) or getattr(node.runnable, "afunc", None)
        is_a_librarys = str(getattr(function, "__module__", "")).partition(".")[0] in _AGENT_PACKAGES
        if not (is_a_librarys or _acts_only_through_tools(node.runnable) or _uses_only(function, _is_intercepted)):
            return False
    return True


def _is_intercepted(used: Any) -> bool:
    """Tells whether something is a LangChain chat model or tool, each of whose calls a run sees."""
    from langchain_core.language_models import BaseChatModel
    from langchain_core.runnables.base import RunnableBindingBase
    from langchain_core.tools import BaseTool

    if isinstance(used, RunnableBindingBase):
        return _is_intercepted(used.bound)
    return isinstance(used, BaseChatModel | BaseTool)


def _is_inert(used: Any) -> bool:
    is_a_message = inspect.isclass(used) and used.__module__.startswith("langchain_core.messages")
    return is_a_message or isinstance(used, str | int | float | None)
