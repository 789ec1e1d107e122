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
    """Tells whether this API can express a request. It takes no audio, and lacks some settings."""
    has_audio = any("audio" in part["type"] for message in body["messages"] for part in attachments_in(message))
    return not has_audio and not body.keys() & _CHAT_ONLY


def request_of(body: Body) -> Body:
    """Translates a Chat Completions request for this API.

    Nothing is stored at the provider, so reasoning comes back encrypted, to be sent again.
    """
    settings = {key: value for key, value in body.items() if key not in ("stream_options", "logprobs", "top_logprobs")}
    messages = settings.pop("messages")
    request = {"input": [item for message in messages for item in _translate_message(message)], "store": False}

    cap = settings.pop("max_tokens", None) or settings.pop("max_completion_tokens", None)
    if cap:
        request["max_output_tokens"] = max(cap, MIN_OUTPUT_TOKENS)
    tools = settings.pop("tools", None)
    if tools:
        request["tools"] = [_translate_tool(tool) for tool in tools]

    response_format = settings.pop("response_format", None)
    if response_format:
        text_format = {"type": response_format["type"], **response_format.get("json_schema", {})}
        settings["text"] = {"format": text_format, **settings.get("text", {})}
    verbosity = settings.pop("verbosity", None)
    if verbosity:
        settings["text"] = {"verbosity": verbosity, **settings.get("text", {})}
    effort = settings.pop("reasoning_effort", None)
    if effort:
        settings["reasoning"] = {"effort": effort, **settings.get("reasoning", {})}
    return request | settings


def _translate_tool(tool: Body) -> Body:
    if "function" not in tool:
        return tool
    # Here a tool is strict unless it says otherwise, and optional arguments would then be made up.
    return {"type": "function", **tool["function"], "strict": False}


def _translate_message(message: Message) -> Iterator[Body]:
    """Yields the input items that stand for one message."""
    content = message.get("content")
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": text_of(content)}
        return

    tool_calls = message.get("tool_calls") or ()
    calls_left = [{"type": "function_call", "call_id": call["id"], **call["function"]} for call in tool_calls]
    kept_items = message.get(REASONING, {}).get("items")
    if kept_items:
        for item in kept_items:  # In their order, since each reasoning item must be followed by what it led to.
            if item["type"] != "function_call":
                yield item
            elif calls_left:
                yield item | calls_left.pop(0)
    elif isinstance(content, list) and message["role"] in ("system", "user"):
        yield {"role": message["role"], "content": [_translate_part(part) for part in content]}
    elif content or not tool_calls:
        yield {"role": message["role"], "content": text_of(content)}
    yield from calls_left


def _translate_part(part: Any) -> Any:
    match part:
        case {"type": "text", "text": text, "prompt_cache_breakpoint": mark}:
            return {"type": "input_text", "text": text, "prompt_cache_breakpoint": mark}
        case str(text) | {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url, **image}}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
        case {"type": "file", "file": file}:
            return {"type": "input_file", **file}
    return part


class Reader:
    """Gathers a reply. A stream's last event holds the whole response, so the pieces before it are only passed on."""

    def __init__(self) -> None:
        self.error: Any = None
        self._response: Body | None = None
        self._finished_items: list[Body] = []
        self._commentary: set[Any] = set()  # The indexes of the output items that are not the answer.

    @property
    def has_ended(self) -> bool:
        return self._response is not None

    @staticmethod
    def is_reply(data: Body) -> bool:
        return isinstance(data.get("output"), list)

    def add(self, piece: Body) -> str:
        """Reads one piece of the reply, and returns the text that it adds."""
        kind = piece.get("type")
        if "output" in piece or kind in _ENDS:
            self._keep_response(piece.get("response", piece))
        elif kind == "error" or piece.get("error"):
            self.error = piece.get("error") or piece
        elif kind == "response.output_item.added" and piece["item"].get("phase") == "commentary":
            self._commentary.add(piece.get("output_index"))
        elif kind == "response.output_item.done":
            self._finished_items.append(piece["item"])

        if kind == "response.output_text.delta" and piece.get("output_index") not in self._commentary:
            return well_formed(piece["delta"])
        return ""

    def _keep_response(self, response: Body) -> None:
        self._response = response
        self.error = response.get("error") or None
        if not self.error and response.get("status") in ("failed", "cancelled"):
            self.error = "it gave no details"

    def reply(self) -> Reply:
        response = self._response
        assert response is not None
        items = to_json(response.get("output") or self._finished_items)
        parts = _find_answer_parts(items)
        tokens = _read_usage(response.get("usage") or {})
        cut_by = (response.get("incomplete_details") or {}).get("reason")
        refusal = "".join(part.get("refusal") or "" for part in parts)
        if refusal or cut_by == "content_filter":
            return Reply(text=refusal or "a content filter stopped it", finish="refusal", tokens=tokens)
        return Reply(
            text=text_of(parts),
            tool_calls=[_read_call(item) for item in items if item["type"] == "function_call"],
            finish="length" if response.get("status") == "incomplete" else "stop",
            tokens=tokens,
            reasoning=_gather_reasoning(items),
        )


def _find_answer_parts(items: list[Body]) -> list[Body]:
    """Returns the content of the output's messages. Commentary counts only if there is nothing else."""
    messages = [item for item in items if item["type"] == "message"]
    answers = [message for message in messages if message.get("phase") != "commentary"]
    return [part for message in answers or messages for part in message["content"]]


def _read_call(item: Body) -> ToolCall:
    return ToolCall(id=item.get("call_id") or "", name=item["name"], arguments=as_text(item.get("arguments") or "{}"))


def _gather_reasoning(items: list[Body]) -> dict[str, Any] | None:
    """Returns the output items to send back with this reply, or None if its text and calls say everything."""
    for item in items:
        if item["type"] == "reasoning" and not (item.get("encrypted_content") or item.get("content")):
            return None  # It could only be looked up at the provider, where nothing is stored.
    if not any(item["type"] in _STATE or item.get("phase") for item in items):
        return None
    return {"items": [{key: value for key, value in item.items() if value is not None} for item in items]}


def _read_usage(usage: Body) -> Tokens | None:
    if not usage.get("input_tokens"):
        return None
    details = usage.get("input_tokens_details") or {}
    return Tokens(
        input=usage["input_tokens"],
        output=usage.get("output_tokens") or 0,
        cached=details.get("cached_tokens"),
        cache_written=details.get("cache_write_tokens"),
    )
