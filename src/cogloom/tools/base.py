"""What every kind of tool offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

from cogloom.core.chat import ToolInfo
from cogloom.core.context import Context
from cogloom.tools.spec import ToolSpec

Action = Callable[[Context], Awaitable[Any]]


class Tool(ABC):
    info: ToolInfo
    parameter_names: list[str]  # Those that `with` may fix.

    def __init__(self, spec: ToolSpec) -> None:
        self.spec = spec

    @abstractmethod
    def bind(self, arguments: dict[str, Any]) -> Action:
        """The call, ready to make. Raises ValueError, without running anything, if the arguments are wrong."""
