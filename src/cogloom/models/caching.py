"""Marks the prefixes of a prompt that a provider should cache. Each provider has a mark of its own.

The marks are added as a request is sent, so the record holds the messages without them.
"""

import re
from collections.abc import Iterator
from typing import Any

from cogloom.core.messages import Message
from cogloom.models.base import Body, CacheMark

_GPT_VERSION = re.compile(r"\bgpt-(\d)(?:\.(\d+))?(?!\d)")
_FIRST_GPT_WITH_MARKS = (5, 6)


def choose_openai_mark(name: str) -> CacheMark | None:
    """Returns the mark that a model takes through an API of OpenAI's form. Most cache unasked, and take none."""
    if name.startswith("anthropic/"):  # As OpenRouter and LiteLLM name Claude.
        return "cache_control"
    version = _GPT_VERSION.search(name)
    if version and (int(version[1]), int(version[2] or 0)) >= _FIRST_GPT_WITH_MARKS:
        return "prompt_cache_breakpoint"
    return None


def mark_prefixes(body: Body, mark: CacheMark | None) -> list[Message]:
    """Returns a request's messages with cache marks. A request that has the user's own marks gets no more."""
    messages: list[Message] = body["messages"]
    if mark is None or _has_own_marks(body, mark):
        return messages
    if mark == "prompt_cache_breakpoint":
        places = list(_find_all_inputs(messages))
    else:
        places = list(_find_reusable_prefixes(body))

    marked = list(messages)
    for index, part in sorted(places, reverse=True):  # From the end, since a mark may be a part of its own.
        parts = _as_parts(marked[index])
        if parts and str(parts[part].get("text", "")).strip():  # Providers refuse a mark on empty text and some files.
            marked[index] = marked[index] | {"content": _mark_part(parts, part, mark)}
    return marked


def mark_whole_result(message: Message) -> Message:
    """Moves a tool message's `cache_control` from its text to a `tool_result` around it, where Claude takes it."""
    parts = _as_parts(message)
    if message["role"] != "tool" or len(parts) != 1 or "cache_control" not in parts[0]:
        return message
    (part,) = parts
    result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": part["text"]}
    return message | {"content": [result | {"cache_control": part["cache_control"]}]}


def _find_all_inputs(messages: list[Message]) -> Iterator[tuple[int, int]]:
    """Yields the message and part of each instruction and user's text.

    OpenAI looks for a cached prefix only at a mark, so the marks of earlier requests have to stay.
    """
    for index, message in enumerate(messages):
        if message["role"] in ("system", "user"):
            for part in range(len(_as_parts(message))):
                yield index, part


def _find_reusable_prefixes(body: Body) -> Iterator[tuple[int, int]]:
    """Yields the message and part at which each prefix ends that a later request is likely to begin with.

    Anthropic takes four marks at most. Writing to its cache costs extra, so a lone question is not marked.
    """
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    if roles[0] == "system":
        yield 0, 0

    # The previous request ended before the last reply. That holds even if what follows it changes with each turn.
    replies = [index for index, role in enumerate(roles) if role == "assistant"]
    if replies:
        previous_end = replies[-1] - 1
        yield previous_end, len(_as_parts(messages[previous_end])) - 1

    last = len(messages) - 1
    last_part = len(_as_parts(messages[last])) - 1
    if "response_format" in body:
        # The last part is this node's question, and the one before it may be a call that has no result yet.
        for part in range(max(last_part - 2, 0), last_part):
            yield last, part
    elif roles[last] != "assistant" and (replies or "tools" in body):
        yield last, last_part


def _has_own_marks(body: Body, mark: CacheMark) -> bool:
    if mark in body:
        return True
    return any(mark in part for message in body["messages"] for part in _as_parts(message))


def _as_parts(message: Message) -> list[Any]:
    content = message.get("content")
    if not isinstance(content, list):
        content = [content or ""]
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]


def _mark_part(parts: list[Any], index: int, mark: CacheMark) -> list[Any]:
    """Returns the parts with a mark at the end of one."""
    part = parts[index]
    if mark == "cachePoint":
        marked = [part, {mark: {"type": "default"}}]
    elif mark == "cache_control":
        marked = [part | {mark: {"type": "ephemeral"}}]
    else:
        marked = [part | {mark: {"mode": "explicit"}}]
    return [*parts[:index], *marked, *parts[index + 1 :]]
