"""Token counts without a tokenizer: a likely figure, and one that cannot be too low."""

from __future__ import annotations

import json

from cogloom.core.chat import Reply, Tokens
from cogloom.core.values import as_text
from cogloom.models.base import Body

# What a chat template may add: marks around each message, and a default system prompt.
_PER_MESSAGE, _PER_REQUEST = 8, 64


def _prompt_text(body: Body) -> str:
    parts = [as_text(value) for message in body["messages"] for value in message.values() if value]
    return "".join(parts) + (json.dumps(body["tools"], ensure_ascii=False) if "tools" in body else "")


def estimate(text: str) -> int:
    """Four ASCII characters to a token, and about one token for each other character."""
    plain = len(text.encode("ascii", "ignore"))
    return -(-plain // 4) + len(text) - plain


def likely_prompt(body: Body) -> int:
    return estimate(_prompt_text(body)) + 4 * len(body["messages"])


def largest_prompt(body: Body) -> int:
    """No token is shorter than a byte. Some servers also show the model its schema."""
    text = _prompt_text(body) + as_text(body.get("response_format", ""))
    return len(text.encode()) + _PER_MESSAGE * len(body["messages"]) + _PER_REQUEST


def estimated_usage(body: Body, reply: Reply, most_input: int, most_output: int) -> Tokens:
    written = estimate(reply.text + "".join(call.name + call.arguments for call in reply.tool_calls))
    return Tokens(input=min(likely_prompt(body), most_input), output=min(written, most_output), estimated=True)
