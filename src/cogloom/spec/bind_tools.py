"""Turns the `tools` section into tools."""

import re
from collections.abc import Collection, Iterator

from pydantic import BaseModel, ValidationError

from cogloom.spec.schema import GraphSpec
from cogloom.spec.source import At, Source
from cogloom.spec.validation import explain
from cogloom.tools.base import Tool
from cogloom.tools.function import FunctionTool
from cogloom.tools.langchain_tool import LangChainTool
from cogloom.tools.spec import BUILT_IN, ToolSpec
from cogloom.util.errors import InputError, suggest
from cogloom.util.imports import load_object


def bind_tool(name: str, spec: ToolSpec, source: Source, from_environment: Collection[At]) -> Tool | None:
    at = ("tools", name)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        source.report(at, "bad-name", f'model servers refuse the tool name "{name}". Use A-Z, a-z, 0-9, _ and -.')
    if spec.mcp:
        return None  # Its tools are known only once a run has connected to it.
    try:
        tool = _tool(name, spec, source)
    except InputError as error:
        source.report((*at, "use"), error.code, str(error))
        return None
    for key in spec.settings:
        if key not in tool.parameter_names:
            source.report(
                (*at, "with", key), "unknown-key", f'the tool takes no "{key}". {suggest(key, tool.parameter_names)}'
            )
    if isinstance(tool, FunctionTool) and not source.is_faulty(*at, "with"):
        try:
            tool.configure(source.folder, [key for key in spec.settings if (*at, "with", key) in from_environment])
        except ValidationError as error:
            for detail in error.errors():
                explain(BaseModel, detail, (*at, "with"), detail["loc"][:1], source)
    return tool


def server_tools_named(spec: GraphSpec) -> Iterator[str]:
    """The names such as `files__read` in nodes' settings that could be tools of the graph's MCP servers."""
    for node in spec.nodes.values():
        for value in (node.tools, *node.settings.values()):
            for name in value if isinstance(value, list) else [value]:
                key, _, own_name = str(name).partition("__")
                server = spec.tools.get(key)
                if own_name and server and server.mcp and (server.allow is None or own_name in server.allow):
                    yield str(name)


def _tool(name: str, spec: ToolSpec, source: Source) -> Tool:
    found = spec.use
    if isinstance(found, str):
        if ":" not in found and found not in BUILT_IN:
            fix = suggest(found, BUILT_IN, "Write search_documents, or file.py:name for your own.")
            raise InputError(f'no built-in tool "{found}". {fix}', "unknown-tool")
        found = load_object(BUILT_IN.get(found, found), source.folder)
    if hasattr(found, "tool_call_schema"):
        return LangChainTool(name, found, spec)
    if not callable(found):
        raise InputError(f"{spec.use} is neither a function nor a LangChain tool. Name one that is.", "bad-tool")
    return FunctionTool(name, found, spec)
