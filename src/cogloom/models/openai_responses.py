"""OpenAI's Responses API: a Chat Completions request put in its terms, and its replies, whole or streamed."""

from collections.abc import Iterator
from typing import Any

from cogloom.core.attachments import attachments_in
from cogloom.core.budget import MIN_OUTPUT_TOKENS
from cogloom.core.messages import REASONING, Message, Reply, Tokens, ToolCall, text_of
from cogloom.models.base import Body
from cogloom.util.values import as_text, to_json, well_formed

PATH = "responses"
_CHAT_ONLY = {
    *("stop", "seed", "n", "logprobs", "logit_bias", "frequency_penalty", "presence_penalty"),
    *("audio", "modalities", "prediction", "web_search_options", "functions", "function_call"),
}
_STATE = ("reasoning", "compaction")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


def can_carry(body: Body) -> bool:
    has_audio = any("audio" in part["type"] for message in body["messages"] for part in attachments_in(message))
    return not has_audio and not body.keys() & _CHAT_ONLY


def request_of(body: Body) -> Body:
    """Nothing is stored at the provider, so reasoning comes back encrypted, to be sent again."""
    rest = {key: value for key, value in body.items() if key not in ("stream_options", "logprobs", "top_logprobs")}
    sent = {"input": [item for message in rest.pop("messages") for item in _items(message)], "store": False}
    if cap := rest.pop("max_tokens", None) or rest.pop("max_completion_tokens", None):
        sent["max_output_tokens"] = max(cap, MIN_OUTPUT_TOKENS)
    if tools := rest.pop("tools", None):
        # Here a tool is strict unless it says otherwise, and optional arguments would then be made up.
        sent["tools"] = [
            {"type": "function", **t["function"], "strict": False} if "function" in t else t for t in tools
        ]
    if form := rest.pop("response_format", None):
        rest["text"] = {"format": {"type": form["type"], **form.get("json_schema", {})}, **rest.get("text", {})}
    if verbosity := rest.pop("verbosity", None):
        rest["text"] = {"verbosity": verbosity, **rest.get("text", {})}
    if effort := rest.pop("reasoning_effort", None):
        rest["reasoning"] = {"effort": effort, **rest.get("reasoning", {})}
    return sent | rest


def _items(message: Message) -> Iterator[Body]:
    content = message.get("content")
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text_of(content)}
        return
    calls = ({"type": "function_call", "call_id": c["id"], **c["function"]} for c in message.get("tool_calls") or ())
    if items := message.get(REASONING, {}).get("items"):
        for item in items:  # In their order, since each reasoning item must be followed by what it led to.
            if item["type"] != "function_call":
                yield item
            elif call := next(calls, None):
                yield item | call
    elif isinstance(content, list) and message["role"] == "user":
        yield {"role": "user", "content": list(map(_part, content))}
    elif content or not message.get("tool_calls"):
        yield {"role": message["role"], "content": text_of(content)}
    yield from calls


def _part(part: Any) -> Any:
    match part:
        case str(text) | {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url, **image}}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": file}:
            return {"type": "input_file", **file}
    return part


class Reader:
    """A stream's last event holds the whole response, so the pieces before it are only passed on."""

    def __init__(self) -> None:
        self.error: Any = None
        self._response: Body | None = None
        self._finished_items: list[Body] = []
        self._remarks: set[Any] = set()

    @property
    def has_ended(self) -> bool:
        return self._response is not None

    @staticmethod
    def is_reply(data: Body) -> bool:
        return isinstance(data.get("output"), list)

    def add(self, piece: Body) -> str:
        """Returns the text that this piece added."""
        kind = piece.get("type")
        if "output" in piece or kind in _ENDS:
            self._response = response = piece.get("response", piece)
            has_failed = response.get("status") in ("failed", "cancelled")
            self.error = response.get("error") or ("it gave no details" if has_failed else None)
        elif kind == "error" or piece.get("error"):
            self.error = piece.get("error") or piece
        elif kind == "response.output_item.added" and piece["item"].get("phase") == "commentary":
            self._remarks.add(piece.get("output_index"))
        elif kind == "response.output_item.done":
            self._finished_items.append(piece["item"])
        is_text = kind == "response.output_text.delta" and piece.get("output_index") not in self._remarks
        return well_formed(piece["delta"]) if is_text else ""

    def reply(self) -> Reply:
        assert self._response is not None
        items = to_json(self._response.get("output") or self._finished_items)
        messages = [item for item in items if item["type"] == "message"]
        messages = [each for each in messages if each.get("phase") != "commentary"] or messages
        parts = [part for message in messages for part in message["content"]]
        tokens = _tokens(self._response.get("usage") or {})
        cut_by = (self._response.get("incomplete_details") or {}).get("reason")
        if (refusal := "".join(part.get("refusal") or "" for part in parts)) or cut_by == "content_filter":
            return Reply(text=refusal or "a content filter stopped it", finish="refusal", tokens=tokens)
        calls = [
            ToolCall(id=item.get("call_id") or "", name=item["name"], arguments=as_text(item.get("arguments") or "{}"))
            for item in items
            if item["type"] == "function_call"
        ]
        # A reasoning item with no content could only be looked up at the provider, where nothing is stored.
        thoughts = [
            item.get("encrypted_content") or item.get("content") for item in items if item["type"] == "reasoning"
        ]
        has_state = all(thoughts) and any(item["type"] in _STATE or item.get("phase") for item in items)
        kept = [{key: value for key, value in item.items() if value is not None} for item in items]
        return Reply(
            text=text_of(parts),
            tool_calls=calls,
            finish="length" if self._response.get("status") == "incomplete" else "stop",
            tokens=tokens,
            reasoning={"items": kept} if has_state else None,
        )


def _tokens(usage: Body) -> Tokens | None:
    if not usage.get("input_tokens"):
        return None
    cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
    return Tokens(input=usage["input_tokens"], output=usage.get("output_tokens") or 0, cached=cached)
