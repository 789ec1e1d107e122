"""The Chat Completions API: its replies, whole or streamed, in the forms that real servers send."""

import json
import math
from typing import Any

from cogloom.core.messages import REASONING, Message, Reply, Tokens, ToolCall, text_of
from cogloom.models.base import Body
from cogloom.util.values import as_text, to_json, well_formed

PATH = "chat/completions"
_THOUGHTS = ("reasoning_content", "reasoning")
_SIGNATURES = ("extra_content", "thought_signature", "provider_specific_fields")


def request_of(body: Body) -> Body:
    return body | {"messages": list(map(_with_reasoning, body["messages"]))}


def _with_reasoning(message: Message) -> Message:
    """It goes back under the names that it came by."""
    if REASONING not in message:
        return message
    message = dict(message)
    state = message.pop(REASONING)
    if calls := message.get("tool_calls"):
        signatures = dict(enumerate(state.get("calls", ())))
        message["tool_calls"] = [call | signatures.get(at, {}) for at, call in enumerate(calls)]
    if thinking := state.get("parts"):
        message["content"] = [
            *thinking,
            *([{"type": "text", "text": message["content"]}] if message["content"] else []),
        ]
    return message | dict(state.get("fields", {}))


def rejected_call(detail: Any) -> Reply | None:
    """Groq refuses a reply whose call does not fit its tool. As a reply, it lets the model be told what is wrong."""
    try:
        call = json.loads(detail["error"]["failed_generation"])
        made = ToolCall(name=call["name"], arguments=as_text(to_json(call["arguments"])))
        return Reply(tool_calls=[made]) if detail["error"]["code"] == "tool_use_failed" else None
    except (LookupError, TypeError, ValueError):
        return None


class Reader:
    """Gathers a reply. A whole one is read as a stream of one piece."""

    def __init__(self) -> None:
        self._reason: str | None = None
        self.error: Any = None
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[dict[str, Any]] = []
        self._tokens: Tokens | None = None
        self._odds: dict[str, float] | None = None
        self._thoughts: dict[str, list[str]] = {}
        self._details: list[dict[str, Any]] = []
        self._thinking_parts: list[Any] = []
        self._signatures: dict[str, Any] = {}

    @property
    def has_ended(self) -> bool:
        return self._reason is not None

    @staticmethod
    def is_reply(data: Body) -> bool:
        return bool(data.get("choices"))

    def add(self, piece: dict[str, Any]) -> str:
        """Returns the text that this piece added."""
        self._tokens = _tokens(piece.get("usage")) or self._tokens
        self.error = piece.get("error") or self.error
        if not piece.get("choices"):
            return ""
        choice = piece["choices"][0]
        self._reason = choice.get("finish_reason") or self._reason
        self.error = choice.get("error") or self.error or ("it gave no details" if self._reason == "error" else None)
        self._odds = self._odds or odds_in(choice.get("logprobs"))
        message = choice.get("delta") or choice.get("message") or {}
        for call in message.get("tool_calls") or ():
            self._add_call(call, is_part="delta" in choice)
        self._add_reasoning(message, is_part="delta" in choice)
        self._refusal.append(message.get("refusal") or "")
        self._text.append(text_of(message.get("content")))
        return well_formed(self._text[-1])

    def _add_reasoning(self, message: Message, is_part: bool) -> None:
        for key in _THOUGHTS:
            if isinstance(message.get(key), str):
                self._thoughts.setdefault(key, []).append(message[key])
        for detail in message.get("reasoning_details") or ():
            last = self._details[-1] if self._details else {}
            key = "text" if "text" in last else "summary"
            if is_part and key in last and all(last.get(same) == detail.get(same) for same in ("type", "index")):
                given = {name: value for name, value in detail.items() if value}
                last |= given | {key: (last[key] or "") + (detail.get(key) or "")}
            else:
                self._details.append(dict(detail))
        if isinstance(parts := message.get("content"), list):
            self._thinking_parts += [
                part for part in parts if isinstance(part, dict) and part.get("type") == "thinking"
            ]
        self._signatures |= _signatures(message)

    def _reasoning(self) -> dict[str, Any] | None:
        thoughts = {key: "".join(pieces) for key, pieces in self._thoughts.items()}
        if self._details or not thoughts.get("reasoning"):
            thoughts.pop("reasoning", None)
        fields = thoughts | self._signatures | ({"reasoning_details": self._details} if self._details else {})
        calls = [call["own"] for call in self._calls]
        state = {"fields": fields, "calls": calls if any(calls) else None, "parts": self._thinking_parts}
        return dict(to_json({key: value for key, value in state.items() if value})) or None

    def _add_call(self, call: dict[str, Any], is_part: bool) -> None:
        function = call.get("function") or {}
        arguments = as_text(function.get("arguments") or "")
        begun = [each for each in self._calls if is_part and each["index"] == call.get("index")]
        if begun and (not function.get("name") or (call.get("id") and call["id"] == begun[-1]["id"])):
            begun[-1]["arguments"] += arguments
            begun[-1]["own"] |= _signatures(call)
        else:
            identity = {"index": call.get("index"), "id": call.get("id"), "name": function.get("name")}
            self._calls.append({**identity, "arguments": arguments, "own": _signatures(call)})

    def reply(self) -> Reply:
        refusal = "".join(self._refusal)
        if refusal or self._reason == "content_filter":
            return Reply(
                text=well_formed(refusal) or "a content filter stopped it", finish="refusal", tokens=self._tokens
            )
        calls = [
            ToolCall(
                id=call["id"] or "", name=call["name"] or "", arguments=well_formed(call["arguments"]).strip() or "{}"
            )
            for call in self._calls
        ]
        return Reply(
            text=well_formed("".join(self._text)),
            tool_calls=calls,
            finish="length" if self._reason in ("length", "max_tokens", "model_length") else "stop",
            tokens=self._tokens,
            odds=self._odds,
            reasoning=self._reasoning(),
        )


def _signatures(holder: dict[str, Any]) -> dict[str, Any]:
    return {key: holder[key] for key in _SIGNATURES if "signature" in f"{key}{holder.get(key)}" and holder.get(key)}


def odds_in(logprobs: Any) -> dict[str, float] | None:
    first = ((logprobs or {}).get("content") or [{}])[0]
    likely = [each for each in first.get("top_logprobs") or () if each.get("logprob") is not None]
    return {well_formed(each["token"]): round(math.exp(min(each["logprob"], 0)), 8) for each in likely} or None


def _tokens(usage: Any) -> Tokens | None:
    if not isinstance(usage, dict):
        return None
    read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    # No prompt is empty, so a zero means that the server did not count.
    if not (isinstance(read, int) and isinstance(written, int) and read > 0 and written >= 0):
        return None
    if isinstance(usage.get("total_tokens"), int):  # Gemini and xAI count reasoning there alone.
        written = max(written, usage["total_tokens"] - read)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens", usage.get("num_cached_tokens"))
    return Tokens(input=read, output=written, cached=cached if isinstance(cached, int) else None)
