"""Turns the `tools` section into tools."""

import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from cogloom.spec.bind_nodes import GRAPH_SUFFIXES
from cogloom.spec.graph_tool import GraphTool
from cogloom.spec.program import Program
from cogloom.spec.schema import GraphSpec
from cogloom.spec.source import At, Source
from cogloom.spec.validation import explain
from cogloom.tools.base import Tool
from cogloom.tools.function import FunctionTool
from cogloom.tools.langchain_tool import LangChainTool
from cogloom.tools.spec import BUILT_IN, ToolSpec
from cogloom.util.errors import InputError, suggest
from cogloom.util.imports import load_object

LoadGraph = Callable[[Any], Program | None]


def bind_tool(
    name: str, spec: ToolSpec, source: Source, from_environment: Collection[At], load_graph: LoadGraph
) -> Tool | None:
    at = ("tools", name)
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        source.report(at, "bad-name", f'model servers refuse the tool name "{name}". Use A-Z, a-z, 0-9, _ and -.')
    if spec.mcp:
        _check_mcp_package((*at, "mcp"), source)
        if spec.mcp.cwd and not (source.folder / Path(spec.mcp.cwd).expanduser()).is_dir():
            message = f"there is no folder {spec.mcp.cwd}. Name one, whole or from the graph file's folder."
            source.report((*at, "mcp", "cwd"), "no-file", message)
        return None  # Its tools are known only once a run has connected to it.
    try:
        tool = _tool(name, spec, source, load_graph)
    except InputError as error:
        source.report((*at, "use"), error.code, str(error))
        return None
    if tool is None:  # Its graph has problems, which are reported.
        return None
    for key in spec.settings:
        if key not in tool.parameter_names:
            source.report(
                (*at, "with", key), "unknown-key", f'the tool takes no "{key}". {suggest(key, tool.parameter_names)}'
            )
        elif isinstance(tool, GraphTool):
            try:
                tool.graph.keys[key].accept(spec.settings[key])
            except ValueError as error:
                source.report((*at, "with", key), "bad-value", f"the value does not fit the graph's key: {error}.")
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


def _check_mcp_package(at: At, source: Source) -> None:
    """Reports a missing or unfit `mcp` package, without the second that importing it takes."""
    from importlib import metadata

    needs = "an MCP server needs Cogloom's `mcp` extra"
    fix = 'Install it, as in pip install ".[mcp]" in the clone.'
    try:
        version = metadata.version("mcp")
    except metadata.PackageNotFoundError:
        source.report(at, "missing-extra", f"{needs}. {fix}")
        return
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    if not (2, 4) <= release < (3, 0):
        other_way = "If langchain-mcp-adapters holds mcp back, name its tools with `use` instead."
        source.report(at, "missing-extra", f"{needs}, with mcp 2.4 or a later 2.x, not {version}. {fix} {other_way}")


def _tool(name: str, spec: ToolSpec, source: Source, load_graph: LoadGraph) -> Tool | None:
    found = spec.use
    if isinstance(found, str) and not found.lower().endswith(GRAPH_SUFFIXES):
        if ":" not in found and found not in BUILT_IN:
            fix = suggest(found, BUILT_IN, "Write search_documents, file.py:name for your own, or a graph's file.")
            raise InputError(f'no built-in tool "{found}". {fix}', "unknown-tool")
        found = load_object(BUILT_IN.get(found, found), source.folder)
        if isinstance(found, str):
            raise InputError(f"{spec.use} is neither a function nor a LangChain tool. Name one that is.", "bad-tool")
    is_graph = isinstance(found, str | Path) or hasattr(found, "_program")
    is_langchain_tool = hasattr(found, "tool_call_schema")
    if spec.parameters and (is_graph or is_langchain_tool):
        raise InputError("a graph or a LangChain tool has its own parameters. Remove `parameters`.", "bad-tool")
    if is_graph:
        graph = load_graph(found)
        return GraphTool(name, graph, spec) if graph else None
    if is_langchain_tool:
        return LangChainTool(name, found, spec)
    if not callable(found):
        raise InputError(f"{spec.use} is neither a function nor a LangChain tool. Name one that is.", "bad-tool")
    return FunctionTool(name, found, spec)
