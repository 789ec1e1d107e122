"""The context that nodes and tools are given during a run."""

from __future__ import annotations

import asyncio
import copy
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cogloom.core.chat import Message, Reply, ToolInfo
from cogloom.core.concurrency import running_loop
from cogloom.core.context import Context
from cogloom.core.errors import NodeError, ToolError, suggest
from cogloom.core.events import Event, Noted
from cogloom.core.schemas import Schema
from cogloom.core.values import digest, well_formed
from cogloom.models import asking
from cogloom.models.base import Model
from cogloom.models.dialect import Request
from cogloom.tools.calling import call_tool

if TYPE_CHECKING:
    from cogloom.graphs.frame import Frame


@dataclass
class _Allowance:
    """Shared by the branches of one visit, or of one item."""

    model_calls: int | None
    is_over: bool = False


class RunContext(Context):
    def __init__(self, frame: Frame, name: str, scope: str, *, streams: bool) -> None:
        session, node = frame.session, frame.program.nodes[name]
        self.run_id, self.user, self.thread = session.start.run_id, session.start.user, session.start.thread
        self.node = frame.prefix + name
        self.tool_context = session.tool_context
        self.limits = frame.program.spec.limits
        self.routes = list(node.routes)
        allowed = node.spec.tools
        self._tools = {key: tool for key, tool in frame.program.tools.items() if allowed is None or key in allowed}
        self.tools = [tool.info for tool in self._tools.values()]
        self.scope, self.budget, self.secrets = scope, frame.budget, session.secrets
        self._frame, self._node, self._streams = frame, node, streams
        self._loop = asyncio.get_running_loop()
        self._allowance = _Allowance(node.model_calls)
        self._named: Counter[str] = Counter()
        self._is_tool = False

    def close(self) -> None:
        self._allowance.is_over = True

    def branch(self, name: str) -> RunContext:
        branch = copy.copy(self)
        branch.scope, branch._named, branch._streams = f"{self.scope}/{name}", Counter(), False
        return branch

    def emit(self, event: Event) -> None:
        if running_loop() is self._loop:
            self._frame.session.emit(event, self.node, self.scope)
        elif not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.emit, event)

    def note(self, text: str) -> None:
        self.emit(Noted(text=well_formed(str(text))))

    def name_call(self, *content: Any) -> str:
        name = digest(self.scope, content)
        self._named[name] += 1
        return digest(self.run_id, name, self._named[name])

    def count_call(self) -> None:
        if self._allowance.model_calls == 0:
            raise NodeError(
                f"It made more model calls than it declares. Raise @node(model_calls={self._node.model_calls})."
            )
        if self._allowance.model_calls is not None:
            self._allowance.model_calls -= 1

    async def typed(self, messages: list[Message], schema: Schema, check: Callable[[Any], Any] | None = None) -> Any:
        model = self._model()
        return await asking.typed(model, Request(messages, self._settings(model)), schema, self, check)

    async def converse(
        self,
        messages: list[Message],
        *,
        tools: Sequence[ToolInfo] = (),
        choice: str = "auto",
        stream: bool = False,
    ) -> Reply:
        model = self._model()
        request = Request(list(messages), self._settings(model), None, tools, choice, stream and self._streams)
        return await asking.converse(model, request, self)

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        self._require_node()
        if tool not in self._tools:
            raise ToolError(f'There is no tool "{tool}" here. {suggest(tool, self._tools)}')
        return await call_tool(self._tools[tool], arguments, self, self._for_tool)

    def _for_tool(self, call: str) -> RunContext:
        context = copy.copy(self)
        context._is_tool = True
        return context

    def _model(self) -> Model:
        self._require_node()
        return self._frame.session.model(self._frame.roles.of(self._node))

    def _settings(self, model: Model) -> dict[str, Any]:
        return {**model.request, **(self._node.spec.request.body() if self._node.spec.request else {})}

    def _require_node(self) -> None:
        if self._is_tool:
            raise NodeError("A tool cannot call models or other tools through its context. Do that in a node.")
        if self._allowance.is_over:
            raise NodeError("The visit that this context belongs to is over.")
