"""`checked` compaction for a plain LangChain agent."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.messages import convert_to_messages, convert_to_openai_messages
from langchain_core.utils.function_calling import convert_to_openai_tool

from cogloom.compaction import checked
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import checked_messages
from cogloom.core.concurrency import invoke
from cogloom.core.errors import InputError
from cogloom.models.faults import is_overflow

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest
except ImportError as error:
    raise ImportError('The middleware needs Cogloom\'s `langchain` extra: pip install ".[langchain]".') from error

_RETRIES, _SHRINK = 3, 0.6


class CompactionMiddleware(AgentMiddleware[Any, Any]):
    """Fits each request to `budget` tokens, system prompt and tools included. The agent's own state stays whole."""

    def __init__(self, budget: int = 4000, *, pin: str | Sequence[str] = ()) -> None:
        super().__init__()
        if not isinstance(budget, int) or budget < 1:
            raise InputError(f"The budget is a number of tokens, not {budget!r}.")
        self._budget, self._pinned = budget, [pin] if isinstance(pin, str) else list(pin)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        fitted, size = self._fitted(request, self._budget)
        for _ in range(_RETRIES):
            try:
                return handler(fitted)
            except Exception as error:
                fitted, size = self._smaller(request, size, error)
        return handler(fitted)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        fitted, size = await invoke(self._fitted, request, self._budget)
        for _ in range(_RETRIES):
            try:
                return await handler(fitted)
            except Exception as error:
                fitted, size = self._smaller(request, size, error)
        return await handler(fitted)

    def _smaller(self, request: ModelRequest[Any], size: int, error: Exception) -> tuple[ModelRequest[Any], int]:
        if not is_overflow(str(error)):
            raise error
        return self._fitted(request, int(size * _SHRINK))

    def _fitted(self, request: ModelRequest[Any], budget: int) -> tuple[ModelRequest[Any], int]:
        tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools]
        fixed = [{"role": "system", "content": request.system_message.text}] if request.system_message else []
        fixed += [{"role": "system", "content": json.dumps(tools, default=str)}] if tools else []
        # One message with several results in it becomes several, so each is converted alone.
        pairs = [(each, old) for old in request.messages for each in _converted(old)]
        given = checked_messages([each for each, _ in pairs])
        if (size := total([*fixed, *given])) <= budget:
            return request, size
        new = checked.finish(checked.draft([*fixed, *given], budget, pinned=self._pinned))
        # What is unchanged stays the object that it was, with its id and its provider's own fields.
        is_one_to_one = len(pairs) == len(request.messages)
        originals = {id(each): old for each, (_, old) in zip(given, pairs, strict=True) if is_one_to_one}
        messages: list[Any] = [originals.get(id(each)) or convert_to_messages([each])[0] for each in new[len(fixed) :]]
        return request.override(messages=messages), total(new)


def _converted(message: Any) -> Any:
    try:
        return convert_to_openai_messages([message])
    except ValueError:  # It has a block that OpenAI's format cannot carry, and only its size matters here.
        (plain,) = convert_to_openai_messages([message.model_copy(update={"content": ""})])
        return [plain | {"content": message.content}]
