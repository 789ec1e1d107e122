"""Reads Chat Completions replies, whole or streamed, in the forms that real servers send."""

from __future__ import annotations

import math
from typing import Any

from cogloom.core.chat import Reply, Tokens, ToolCall, text_of
from cogloom.core.values import as_text, well_formed


class Completion:
    """Gathers a reply. A whole one is read as a stream of one piece."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.error: Any = None
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._calls: list[dict[str, Any]] = []
        self._tokens: Tokens | None = None
        self._odds: dict[str, float] | None = None

    def add(self, piece: dict[str, Any]) -> str:
        """Returns the text that this piece added."""
        self._tokens = _tokens(piece.get("usage")) or self._tokens
        self.error = piece.get("error") or self.error
        if not piece.get("choices"):
            return ""
        choice = piece["choices"][0]
        self.reason = choice.get("finish_reason") or self.reason
        self.error = choice.get("error") or self.error or ("it gave no details" if self.reason == "error" else None)
        self._odds = self._odds or _odds(choice.get("logprobs"))
        message = choice.get("delta") or choice.get("message") or {}
        for call in message.get("tool_calls") or ():
            self._add_call(call, is_part="delta" in choice)
        self._refusal.append(message.get("refusal") or "")
        self._text.append(text_of(message.get("content")))
        return well_formed(self._text[-1])

    def _add_call(self, call: dict[str, Any], is_part: bool) -> None:
        function = call.get("function") or {}
        arguments = as_text(function.get("arguments") or "")
        begun = [each for each in self._calls if is_part and each["index"] == call.get("index")]
        if begun and (not function.get("name") or (call.get("id") and call["id"] == begun[-1]["id"])):
            begun[-1]["arguments"] += arguments
        else:
            identity = {"index": call.get("index"), "id": call.get("id"), "name": function.get("name")}
            self._calls.append({**identity, "arguments": arguments})

    def reply(self) -> Reply:
        refusal = "".join(self._refusal)
        if refusal or self.reason == "content_filter":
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
            finish="length" if self.reason in ("length", "max_tokens", "model_length") else "stop",
            tokens=self._tokens,
            odds=self._odds,
        )


def _odds(logprobs: Any) -> dict[str, float] | None:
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
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return Tokens(input=read, output=written, cached=cached if isinstance(cached, int) else None)
