"""A request's tokens without a tokenizer: the estimate, a figure that cannot be too low, and a sign of truncation."""

import base64
import json
import math
import re
import struct
from collections.abc import Iterator, Sequence
from itertools import takewhile

from cogloom.compaction.sizes import tokens_in, total
from cogloom.core.attachments import Part, attachments_in, content_of
from cogloom.core.events import ModelCalled
from cogloom.core.messages import Reply, Tokens, text_of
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


def size_of(body: Body) -> int:
    """Estimates the tokens of a request's messages and tools."""
    size = total(body["messages"])
    if "tools" in body:
        size += tokens_in(as_text(body["tools"]))
    return size


def largest_prompt(body: Body) -> int:
    """Returns a number of tokens that a request's prompt cannot pass, since no token is shorter than a byte."""
    texts = []
    attachment_tokens = 0
    for message in body["messages"]:
        attachments = attachments_in(message)
        if attachments:
            attachment_tokens += sum(map(_most_tokens_for, attachments))
            message = message | {"content": text_of(message["content"])}
        texts += [as_text(value) for value in message.values() if value]
    texts.append(as_text(body.get("response_format", "")))  # Some servers also show the model its schema.
    if "tools" in body:
        texts.append(json.dumps(body["tools"], ensure_ascii=False))
    template_tokens = _PER_MESSAGE * len(body["messages"]) + _PER_REQUEST
    return len("".join(texts).encode()) + template_tokens + attachment_tokens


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


def estimated_usage(body: Body, reply: Reply, most_input: int, most_output: int) -> Tokens:
    return Tokens(input=min(size_of(body), most_input), output=min(count_visible(reply), most_output), estimated=True)


def was_truncated(call: ModelCalled) -> bool:
    """Tells whether a server seems to have cut a call's prompt.

    Some servers cut a long prompt and say nothing. Their count of its tokens gives them away.
    """
    counted = call.tokens
    if not counted or counted.estimated or counted.input < _FEW:
        return False
    prompt = " ".join(text_of(message.get("content")) for message in call.request["messages"])
    text = " ".join(prompt.split())
    ascii_part = text.encode("ascii", "ignore").decode()
    # The estimate takes each other character for a token, and in some scripts a token has five.
    likely = tokens_in(" ".join(ascii_part.split())) + (len(text) - len(ascii_part)) // 5
    least_share = 0.9 if counted.input in _USUAL_WINDOWS else 0.45
    return counted.input < likely * least_share
