"""Token counts without a tokenizer: a likely figure, and one that cannot be too low."""

from __future__ import annotations

import json

from cogloom.core.attachments import attachments_in
from cogloom.core.chat import Reply, Tokens, text_of
from cogloom.core.values import as_text
from cogloom.models.base import Body

# What a chat template may add: marks around each message, and a default system prompt.
_PER_MESSAGE, _PER_REQUEST = 8, 64
_PER_ATTACHMENT, _MOST_PER_ATTACHMENT = 800, 50_000  # Servers count tiles and pages, and not the bytes.


def _prompt_text(body: Body) -> str:
    messages = [m | {"content": text_of(m["content"])} if attachments_in(m) else m for m in body["messages"]]
    parts = [as_text(value) for message in messages for value in message.values() if value]
    return "".join(parts) + (json.dumps(body["tools"], ensure_ascii=False) if "tools" in body else "")


def _attachments(body: Body) -> int:
    return sum(len(attachments_in(message)) for message in body["messages"])


def estimate(text: str) -> int:
    """Four ASCII characters to a token, and about one token for each other character."""
    plain = len(text.encode("ascii", "ignore"))
    return -(-plain // 4) + len(text) - plain


def likely_prompt(body: Body) -> int:
    return estimate(_prompt_text(body)) + 4 * len(body["messages"]) + _PER_ATTACHMENT * _attachments(body)


def largest_prompt(body: Body) -> int:
    """No token is shorter than a byte. Some servers also show the model its schema."""
    text = _prompt_text(body) + as_text(body.get("response_format", ""))
    around = _PER_MESSAGE * len(body["messages"]) + _PER_REQUEST + _MOST_PER_ATTACHMENT * _attachments(body)
    return len(text.encode()) + around


def estimated_usage(body: Body, reply: Reply, most_input: int, most_output: int) -> Tokens:
    written = estimate(reply.text + "".join(call.name + call.arguments for call in reply.tool_calls))
    return Tokens(input=min(likely_prompt(body), most_input), output=min(written, most_output), estimated=True)
