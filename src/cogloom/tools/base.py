"""What every kind of tool offers, and a call of one as hooks see it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from cogloom.core.calls import ToolOutcome
from cogloom.core.context import Context
from cogloom.core.messages import ToolInfo
from cogloom.tools.spec import ToolSpec
from cogloom.util.values import as_text, shorten


@dataclass(frozen=True)
class Bound:
    """A call that is ready to make."""

    arguments: dict[str, Any]  # As the tool will get them: converted, and with their defaults.
    act: Callable[[Context], Awaitable[Any]]


class Tool(ABC):
    info: ToolInfo
    parameter_names: list[str]  # Those that `with` may fix.
    own_name: str | None = None  # Its name on its MCP server.
    names_the_fixture = False  # Its own code does.
    graph: Any = None  # The Program that it runs as a part of the calling run, where each call passes the gate.
    only_steers = False  # It only runs a sub-agent, hands off, or updates the state of its LangGraph app.
    has_callbacks = False  # It tells LangChain's callbacks of its calls by itself.

    def __init__(self, spec: ToolSpec) -> None:
        self.spec = spec

    @property
    def always_runs(self) -> bool:
        """Whether it runs even in a replay or a try. It does nothing itself, and each call inside passes the gate."""
        return bool(self.graph) or self.only_steers

    @property
    def is_read_only(self) -> bool:
        """Whether it changes nothing, whatever its arguments."""
        return self._is_covered_by(self.spec.read_only)

    @property
    def is_idempotent(self) -> bool:
        return self.is_read_only or self._is_covered_by(self.spec.idempotent)

    @property
    def ends_turn(self) -> bool:
        return self._is_covered_by(self.spec.ends_turn)

    def _is_covered_by(self, setting: object) -> bool:
        return self.own_name in setting if isinstance(setting, list) else setting is True

    @abstractmethod
    def bind(self, arguments: dict[str, Any]) -> Bound:
        """Raises ValueError, without running anything, if the arguments are wrong."""

    def can_replay(self, outcome: ToolOutcome) -> bool:
        """Tells whether its caller can be given a stored outcome in place of a real one."""
        return True


@dataclass(frozen=True)
class ToolRequest:
    """A valid call that is about to be made."""

    id: str
    tool: Tool
    arguments: dict[str, Any]  # As they were written, with secrets masked.
    values: dict[str, Any]  # As the tool will get them.
    ctx: Context
    is_action: bool

    @property
    def name(self) -> str:
        return self.tool.info.name

    @property
    def is_idempotent(self) -> bool:
        return self.tool.is_idempotent or not self.is_action

    def is_same_as(self, tool: str | None, arguments: dict[str, Any] | None) -> bool:
        """Tells whether another call is this one, once types are converted and defaults are filled in."""
        if tool != self.name or arguments is None:
            return False
        try:
            return arguments == self.arguments or self.tool.bind(arguments).arguments == self.values
        except ValueError:
            return False

    def __str__(self) -> str:
        return describe_call(self.name, self.arguments)


def describe_call(tool: str, arguments: Any, length: int = 2000) -> str:
    return f"{tool}({shorten(as_text(arguments), length)})"
