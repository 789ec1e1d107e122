"""`checked` compaction for a plain LangChain agent."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import convert_to_messages
from langchain_core.utils.function_calling import convert_to_openai_tool

from cogloom.compaction.fit import fit
from cogloom.compaction.sizes import total
from cogloom.compaction.transcripts import check_messages
from cogloom.core.messages import Message
from cogloom.models.errors import is_overflow
from cogloom.models.langchain_messages import from_langchain
from cogloom.util.concurrency import invoke
from cogloom.util.errors import InputError

try:
    from langchain.agents.middleware import AgentMiddleware, ModelRequest
except ImportError as error:
    raise ImportError('The middleware needs Cogloom\'s `langchain` extra: pip install ".[langchain]".') from error

_RETRIES = 3
_SHRINK = 0.6
_REASONING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


@dataclass(frozen=True)
class _SizedRequest:
    request: ModelRequest[Any]
    tokens: int


class CompactionMiddleware(AgentMiddleware[Any, Any]):
    """Fits each request to `budget` tokens, system prompt and tools included. The agent's own state stays whole."""

    def __init__(self, budget: int = 4000, *, pin: str | Sequence[str] = ()) -> None:
        super().__init__()
        if not isinstance(budget, int) or budget < 1:
            raise InputError(f"The budget is a number of tokens, not {budget!r}.")
        self._budget = budget
        self._pinned = [pin] if isinstance(pin, str) else list(pin)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Any]) -> Any:
        attempt = self._fit_request(request, self._budget)
        for _ in range(_RETRIES):
            try:
                return handler(attempt.request)
            except Exception as error:
                attempt = self._shrink_after_overflow(request, attempt.tokens, error)
        return handler(attempt.request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]
    ) -> Any:
        attempt = await invoke(self._fit_request, request, self._budget)
        for _ in range(_RETRIES):
            try:
                return await handler(attempt.request)
            except Exception as error:
                attempt = self._shrink_after_overflow(request, attempt.tokens, error)
        return await handler(attempt.request)

    def _shrink_after_overflow(self, request: ModelRequest[Any], tokens: int, error: Exception) -> _SizedRequest:
        """Fits the request to less than the `tokens` that the model refused. Any other error is raised again."""
        if not isinstance(error, ContextOverflowError) and not is_overflow(str(error)):
            raise error
        return self._fit_request(request, int(tokens * _SHRINK))

    def _fit_request(self, request: ModelRequest[Any], budget: int) -> _SizedRequest:
        fixed = _system_prompt_and_tools(request)
        converted = []
        sources = []
        for source in request.messages:
            # One message with several results in it becomes several, so each is converted alone.
            for message in from_langchain([source]):
                converted.append(message)
                sources.append(source)
        messages = check_messages(converted)
        size = total([*fixed, *messages])
        if size <= budget:
            return _SizedRequest(request, size)
        fitted = fit([*fixed, *messages], budget, pinned=self._pinned)
        restored = _restore_messages(fitted.messages[len(fixed) :], messages, sources)
        return _SizedRequest(request.override(messages=restored), total(fitted.messages))


def _system_prompt_and_tools(request: ModelRequest[Any]) -> list[Message]:
    """Returns the system prompt and the tools as system messages, which count towards the budget and never change."""
    tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools]
    fixed: list[Message] = []
    if request.system_message:
        fixed.append({"role": "system", "content": request.system_message.text})
    if tools:
        fixed.append({"role": "system", "content": json.dumps(tools, default=str)})
    return fixed


def _restore_messages(fitted: list[Message], originals: list[Message], sources: list[Any]) -> list[Any]:
    """Turns fitted messages back into LangChain's. `sources` has the object that each of `originals` came from."""
    counts = Counter(id(source) for source in sources)
    pairs = zip(originals, sources, strict=True)
    unused = [(original, source) for original, source in pairs if counts[id(source)] == 1]
    last_first = [_restore_message(message, unused) for message in reversed(fitted)]
    return last_first[::-1]


def _restore_message(message: Message, unused: list[tuple[Message, Any]]) -> Any:
    """Returns the object that a message came from, with its id and its reasoning, as far as it is unchanged.

    That object and all later ones are removed from `unused`.
    """
    call_ids = _call_ids(message)
    for at in reversed(range(len(unused))):
        original, source = unused[at]
        if original == message or (call_ids and call_ids == _call_ids(original)):
            del unused[at:]
            if all(original.get(key) == message.get(key) for key in ("content", "tool_calls")):
                return source
            return _copy_with_cuts(source, message)
    return convert_to_messages([message])[0]


def _call_ids(message: Message) -> list[Any]:
    return [call["id"] for call in message.get("tool_calls") or ()]


def _copy_with_cuts(source: Any, message: Message) -> Any:
    """Returns a copy of a LangChain message that keeps its reasoning, and has the text and calls of `message`."""
    cut: Any = convert_to_messages([message])[0]
    reasoning = [block for block in source.content if isinstance(block, dict) and block.get("type") in _REASONING]
    if not reasoning:
        content = cut.content
    elif cut.text:
        content = [*reasoning, {"type": "text", "text": str(cut.text)}]
    else:
        content = reasoning
    return source.model_copy(update={"content": content, "tool_calls": cut.tool_calls})
