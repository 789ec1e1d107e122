"""The Chat Completions API: its replies, whole or streamed, in the forms that real servers send."""

import json
import math
from dataclasses import dataclass
from typing import Any

from cogloom.core.messages import REASONING, Message, Reply, Tokens, ToolCall, text_of
from cogloom.models.base import Body
from cogloom.models.stop_reasons import Ending, classify_ending
from cogloom.util.values import as_text, to_json, well_formed

PATH = "chat/completions"
_THOUGHTS = ("reasoning_content", "reasoning")
_SIGNATURES = ("extra_content", "thought_signature", "provider_specific_fields")


def request_of(body: Body) -> Body:
    return body | {"messages": [_restore_reasoning(message) for message in body["messages"]]}


def _restore_reasoning(message: Message) -> Message:
    """Returns a message with its reasoning put back under the names that the server gave it."""
    if REASONING not in message:
        return message
    message = dict(message)
    reasoning = message.pop(REASONING)
    if calls := message.get("tool_calls"):
        signatures = dict(enumerate(reasoning.get("calls", ())))
        message["tool_calls"] = [call | signatures.get(index, {}) for index, call in enumerate(calls)]
    if reasoning.get("parts"):
        parts = list(reasoning["parts"])
        if message["content"]:
            parts.append({"type": "text", "text": message["content"]})
        message["content"] = parts
    return message | dict(reasoning.get("fields", {}))


def rejected_call(detail: Any) -> Reply | None:
    """Returns the tool call that an error quotes, as a reply, or None for any other error.

    Groq refuses a reply whose call does not fit its tool. As a reply, it lets the model be told what is wrong.
    """
    try:
        generated = json.loads(detail["error"]["failed_generation"])
        call = ToolCall(name=generated["name"], arguments=as_text(to_json(generated["arguments"])))
        if detail["error"]["code"] != "tool_use_failed":
            return None
        return Reply(tool_calls=[call])
    except (LookupError, TypeError, ValueError):
        return None


@dataclass
class _PartialCall:
    """A tool call whose arguments may still be arriving."""

    index: int | None
    id: str | None
    name: str | None
    arguments: str
    signatures: dict[str, Any]

    def to_tool_call(self) -> ToolCall:
        arguments = well_formed(self.arguments).strip() or "{}"
        return ToolCall(id=self.id or "", name=self.name or "", arguments=arguments)


class Reader:
    """Gathers a reply. A whole one is read as a stream of one piece."""

    def __init__(self) -> None:
        self._finish_reason: str | None = None
        self.error: Any = None
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[_PartialCall] = []
        self._tokens: Tokens | None = None
        self._odds: dict[str, float] | None = None
        self._thoughts: dict[str, list[str]] = {}
        self._details: list[dict[str, Any]] = []
        self._thinking_parts: list[Any] = []
        self._signatures: dict[str, Any] = {}

    @property
    def has_ended(self) -> bool:
        return self._finish_reason is not None

    @staticmethod
    def is_reply(data: Body) -> bool:
        return bool(data.get("choices"))

    def add(self, piece: dict[str, Any]) -> str:
        """Reads one piece of the reply, and returns the text that it adds."""
        self._tokens = _read_usage(piece.get("usage")) or self._tokens
        self.error = piece.get("error") or self.error
        if not piece.get("choices"):
            return ""

        choice = piece["choices"][0]
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        self.error = choice.get("error") or self.error
        if not self.error and self._finish_reason == "error":
            self.error = "it gave no details"
        self._odds = self._odds or odds_in(choice.get("logprobs"))

        message = choice.get("delta") or choice.get("message") or {}
        is_delta = "delta" in choice
        for call in message.get("tool_calls") or ():
            self._add_call(call, is_delta)
        self._add_reasoning(message, is_delta)
        self._refusal.append(message.get("refusal") or "")
        text = text_of(message.get("content"))
        self._text.append(text)
        return well_formed(text)

    def _add_reasoning(self, message: Message, is_delta: bool) -> None:
        for key in _THOUGHTS:
            if isinstance(message.get(key), str):
                self._thoughts.setdefault(key, []).append(message[key])
        for detail in message.get("reasoning_details") or ():
            self._add_detail(detail, is_delta)
        content = message.get("content")
        if isinstance(content, list):
            for part in content:
                if isinstance(part, dict) and part.get("type") == "thinking":
                    self._thinking_parts.append(part)
        self._signatures |= _find_signatures(message)

    def _add_detail(self, detail: dict[str, Any], is_delta: bool) -> None:
        """Adds an entry of `reasoning_details`. In a stream, it may continue the entry before it."""
        last = self._details[-1] if self._details else {}
        text_key = "text" if "text" in last else "summary"
        may_continue = is_delta and text_key in last
        if may_continue and last.get("type") == detail.get("type") and last.get("index") == detail.get("index"):
            text = (last[text_key] or "") + (detail.get(text_key) or "")
            last.update({name: value for name, value in detail.items() if value})
            last[text_key] = text
        else:
            self._details.append(dict(detail))

    def _gather_reasoning(self) -> dict[str, Any] | None:
        """Returns what the server will want back with this reply, as `_restore_reasoning` reads it."""
        fields: dict[str, Any] = {key: "".join(pieces) for key, pieces in self._thoughts.items()}
        if self._details or not fields.get("reasoning"):
            fields.pop("reasoning", None)
        fields |= self._signatures
        if self._details:
            fields["reasoning_details"] = self._details

        reasoning: dict[str, Any] = {}
        if fields:
            reasoning["fields"] = fields
        call_signatures = [call.signatures for call in self._calls]
        if any(call_signatures):
            reasoning["calls"] = call_signatures
        if self._thinking_parts:
            reasoning["parts"] = self._thinking_parts
        return dict(to_json(reasoning)) or None

    def _add_call(self, call: dict[str, Any], is_delta: bool) -> None:
        function = call.get("function") or {}
        arguments = as_text(function.get("arguments") or "")
        name = function.get("name")
        begun = self._find_continued_call(call, name) if is_delta else None
        if begun:
            begun.arguments += arguments
            begun.signatures |= _find_signatures(call)
        else:
            self._calls.append(_PartialCall(call.get("index"), call.get("id"), name, arguments, _find_signatures(call)))

    def _find_continued_call(self, delta: dict[str, Any], name: str | None) -> _PartialCall | None:
        """Returns the call that a delta adds to. One that names a tool begins a new call, unless it repeats the id."""
        for call in reversed(self._calls):
            if call.index == delta.get("index"):
                repeats_id = bool(call.id) and delta.get("id") == call.id
                return call if repeats_id or not name else None
        return None

    @property
    def ending(self) -> Ending:
        return classify_ending([self._finish_reason])

    def reply(self) -> Reply:
        refusal = "".join(self._refusal)
        if refusal or self.ending == "refusal":
            text = well_formed(refusal) or "a content filter stopped it"
            return Reply(text=text, finish="refusal", tokens=self._tokens)
        is_cut_off = self.ending in ("length", "paused")
        return Reply(
            text=well_formed("".join(self._text)),
            tool_calls=[call.to_tool_call() for call in self._calls],
            finish="length" if is_cut_off else "stop",
            tokens=self._tokens,
            odds=self._odds,
            reasoning=self._gather_reasoning(),
        )


def _find_signatures(holder: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a message or a tool call that hold a signature, by their name or their content."""
    signatures = {}
    for key in _SIGNATURES:
        value = holder.get(key)
        if value and ("signature" in key or "signature" in str(value)):
            signatures[key] = value
    return signatures


def odds_in(logprobs: Any) -> dict[str, float] | None:
    """Returns the probability of each likely first token, or None if the server gave none."""
    if not logprobs or not logprobs.get("content"):
        return None
    first_token = logprobs["content"][0]
    odds = {}
    for candidate in first_token.get("top_logprobs") or ():
        if candidate.get("logprob") is not None:
            token = well_formed(candidate["token"])
            odds[token] = round(math.exp(min(candidate["logprob"], 0)), 8)
    return odds or None


def _read_usage(usage: Any) -> Tokens | None:
    if not isinstance(usage, dict):
        return None
    input_tokens = usage.get("prompt_tokens")
    output_tokens = usage.get("completion_tokens")
    if not isinstance(input_tokens, int) or not isinstance(output_tokens, int):
        return None
    if input_tokens <= 0 or output_tokens < 0:  # No prompt is empty, so a zero means that the server did not count.
        return None
    if isinstance(usage.get("total_tokens"), int):  # Gemini and xAI count reasoning there alone.
        output_tokens = max(output_tokens, usage["total_tokens"] - input_tokens)
    details = usage.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens", usage.get("num_cached_tokens"))
    if not isinstance(cached, int):
        cached = None
    written = details.get("cache_write_tokens")
    if not isinstance(written, int):
        written = None
    return Tokens(input=input_tokens, output=output_tokens, cached=cached, cache_written=written)
