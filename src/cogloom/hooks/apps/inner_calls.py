"""Follows the LangChain tools that one of a graph's own tools invokes. They are part of that one call."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import ToolException

from cogloom.spec.program import Program
from cogloom.tools.base import Tool
from cogloom.util.concurrency import set_during
from cogloom.util.errors import OutcomeUnknown, describe


@dataclass(frozen=True)
class _OwnCall:
    program: Program
    tool: Tool
    acted: list[str] = field(default_factory=list)


_own_call: ContextVar[_OwnCall | None] = ContextVar("own_call", default=None)


@contextmanager
def calling_own_tool(program: Program, tool: Tool) -> Iterator[None]:
    """Surrounds a call of one of the graph's tools. If it fails after an action inside it, its outcome is unknown."""
    call = _OwnCall(program, tool)
    try:
        with set_during(_own_call, call):
            yield
    except Exception as error:
        if call.acted:
            raise OutcomeUnknown(f"{describe(error).rstrip('.')} (after it had called {call.acted[0]})") from error
        raise


@contextmanager
def calling_inner_tool(langchain_tool: Any) -> Iterator[None]:
    """Surrounds a LangChain tool's call, and notes it as an action of any graph's tool that makes it.

    Raises ToolException for a tool that needs approval, since the call around it cannot wait.
    """
    call = _own_call.get()
    if call is None or getattr(call.tool, "invoked", None) is langchain_tool:
        yield
        return
    declared = _find_declaration(langchain_tool, call.program)
    if declared and declared.spec.approval:
        raise ToolException(
            f'"{declared.info.name}" needs approval, so another tool cannot call it. Call it from a node.'
        )
    yield
    if not (declared and declared.is_read_only):
        call.acted.append(langchain_tool.name)


def _find_declaration(langchain_tool: Any, program: Program) -> Tool | None:
    for graph in program.walk():
        declared = graph.declaration_of(langchain_tool)
        if declared:
            return declared
    return None
