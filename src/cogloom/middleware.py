"""`checked` compaction for a plain LangChain agent."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import convert_to_messages
from langchain_core.utils.function_calling import convert_to_openai_tool

from cogloom.compaction import checked
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import checked_messages
from cogloom.core.messages import Message
from cogloom.models.errors import is_overflow
from cogloom.models.langchain_messages import from_langchain
from cogloom.util.concurrency import invoke
from cogloom.util.errors import InputError

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest
except ImportError as error:
    raise ImportError('The middleware needs Cogloom\'s `langchain` extra: pip install ".[langchain]".') from error

_RETRIES, _SHRINK = 3, 0.6
_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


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
        if not isinstance(error, ContextOverflowError) and not is_overflow(str(error)):
            raise error
        return self._fitted(request, int(size * _SHRINK))

    def _fitted(self, request: ModelRequest[Any], budget: int) -> tuple[ModelRequest[Any], int]:
        tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools]
        fixed = [{"role": "system", "content": request.system_message.text}] if request.system_message else []
        fixed += [{"role": "system", "content": json.dumps(tools, default=str)}] if tools else []
        # One message with several results in it becomes several, so each is converted alone.
        pairs = [(each, old) for old in request.messages for each in from_langchain([old])]
        given = checked_messages([each for each, _ in pairs])
        if (size := total([*fixed, *given])) <= budget:
            return request, size
        new = checked.finish(checked.draft([*fixed, *given], budget, pinned=self._pinned))
        counts = Counter(id(old) for _, old in pairs)
        originals = [(each, old) for each, (_, old) in zip(given, pairs, strict=True) if counts[id(old)] == 1]
        messages = [_restored(each, originals) for each in reversed(new[len(fixed) :])]
        return request.override(messages=messages[::-1]), total(new)


def _restored(message: Message, originals: list[tuple[Message, Any]]) -> Any:
    """The object that it was, with its id and its reasoning, as far as it is unchanged. Later ones are used up."""
    calls = [call["id"] for call in message.get("tool_calls") or ()]
    for at in reversed(range(len(originals))):
        given, old = originals[at]
        if given == message or (calls and calls == [call["id"] for call in given.get("tool_calls") or ()]):
            del originals[at:]
            if all(given.get(key) == message.get(key) for key in ("content", "tool_calls")):
                return old
            cut: Any = convert_to_messages([message])[0]
            blocks = [each for each in old.content if isinstance(each, dict) and each.get("type") in _REASONING]
            text = [{"type": "text", "text": str(cut.text)}] if cut.text else []
            return old.model_copy(
                update={"content": [*blocks, *text] if blocks else cut.content, "tool_calls": cut.tool_calls}
            )
    return convert_to_messages([message])[0]
