"""A request's tokens without a tokenizer: the estimate, a figure that cannot be too low, and a sign of truncation."""

import base64
import json
import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile

from cogloom.compaction.sizes import size_of as size_of_message
from cogloom.compaction.sizes import tokens_in
from cogloom.core.attachments import Part, attachments_in, content_of
from cogloom.core.events import ModelCalled
from cogloom.core.message_memo import MessageMemo
from cogloom.core.messages import Message, Reply, Tokens, text_of
from cogloom.models.base import Body
from cogloom.util.values import as_text

# What a chat template may add: marks around each message, and a default system prompt.
_PER_MESSAGE = 8
_PER_REQUEST = 64
_MOST_PER_ATTACHMENT = 50_000  # Servers count tiles and pages, and not the bytes.
_TILE_SIDE = 512
_MOST_PER_TILE = 5700  # GPT-4o mini counts nearly so many, and other models far fewer.
_FEW = 256
_USUAL_WINDOWS = {2**power - less for power in range(11, 18) for less in (0, 1)}


def size_of(body: Body, memo: MessageMemo | None = None) -> int:
    """Estimates the tokens of a request's messages and tools."""
    size = _add_up(size_of_message, body["messages"], memo)
    if "tools" in body:
        size += tokens_in(as_text(body["tools"]))
    return size


def largest_prompt(body: Body, memo: MessageMemo | None = None) -> int:
    """Returns a number of tokens that a request's prompt cannot pass, since no token is shorter than a byte."""
    beside = as_text(body.get("response_format", ""))  # Some servers also show the model its schema.
    if "tools" in body:
        beside += json.dumps(body["tools"], ensure_ascii=False)
    return _add_up(_most_tokens_in, body["messages"], memo) + len(beside.encode()) + _PER_REQUEST


def _add_up(count: Callable[[Message], int], messages: list[Message], memo: MessageMemo | None) -> int:
    return sum(memo.map(count, messages) if memo else map(count, messages))


def _most_tokens_in(message: Message) -> int:
    attachments = attachments_in(message)
    if attachments:
        message = message | {"content": text_of(message["content"])}
    text = "".join(as_text(value) for value in message.values() if value)
    return len(text.encode()) + _PER_MESSAGE + sum(map(_most_tokens_for, attachments))


def _most_tokens_for(part: Part) -> int:
    """Returns the most that an attachment is counted as. For a PNG, that follows from the size in its header."""
    media_type, data = content_of(part)
    header = re.match(r"iVBORw0KGg[A-Za-z0-9+/]{22}", data)
    if media_type != "image/png" or not header:
        return _MOST_PER_ATTACHMENT
    width, height = struct.unpack(">II", base64.b64decode(header[0])[16:])
    tiles = math.ceil(width / _TILE_SIDE) * math.ceil(height / _TILE_SIDE)
    return min(_MOST_PER_TILE * tiles + _MOST_PER_TILE // 2, _MOST_PER_ATTACHMENT)


def bounds_from(earlier: Sequence[ModelCalled], body: Body) -> Iterator[int]:
    """Yields sizes that a prompt cannot pass: a server's count of an earlier one, and the bytes that this one adds."""
    for call in earlier:
        counted = call.tokens
        if not counted or was_truncated(call):
            continue
        pairs = zip(call.request["messages"], body["messages"], strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        added = {key: value for key, value in body.items() if value != call.request.get(key)}
        yield counted.input + largest_prompt(added | {"messages": body["messages"][shared:]})


def may_have_filled(window: int, call: ModelCalled) -> bool:
    cap = call.request.get("max_tokens") or call.request.get("max_completion_tokens") or 0
    return call.tokens is not None and call.tokens.input + cap >= window


def count_visible(reply: Reply) -> int:
    """Estimates the tokens of a reply's text and tool calls, which leaves out any hidden reasoning."""
    return tokens_in(reply.text + "".join(call.name + call.arguments for call in reply.tool_calls))


def estimated_usage(
    body: Body, reply: Reply, most_input: int, most_output: int, memo: MessageMemo | None = None
) -> Tokens:
    size = size_of(body, memo)
    return Tokens(input=min(size, most_input), output=min(count_visible(reply), most_output), estimated=True)


def was_truncated(call: ModelCalled) -> bool:
    """Tells whether a server seems to have cut a call's prompt.

    Some servers cut a long prompt and say nothing. Their count of its tokens gives them away.
    """
    counted = call.tokens
    if not counted or counted.estimated or counted.input < _FEW:
        return False
    texts = [text_of(message.get("content")) for message in call.request["messages"]]
    likely = sum(_likely_tokens_cached(text) if len(text) < 20_000 else _likely_tokens(text) for text in texts)
    least_share = 0.9 if counted.input in _USUAL_WINDOWS else 0.45
    return counted.input < likely * least_share


def _likely_tokens(prompt: str) -> int:
    text = " ".join(prompt.split())
    ascii_part = text.encode("ascii", "ignore").decode()
    # The estimate takes each other character for a token, and in some scripts a token has five.
    return tokens_in(" ".join(ascii_part.split())) + (len(text) - len(ascii_part)) // 5


_likely_tokens_cached = lru_cache(maxsize=4096)(_likely_tokens)  # Each request repeats most of the last.
