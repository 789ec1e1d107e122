"""Any LangChain chat model."""

from __future__ import annotations

import asyncio
import json
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from cogloom.core.chat import Reply, Tokens, ToolCall
from cogloom.core.errors import ModelError, describe
from cogloom.models.base import Body, Model, OnText, Transient, Unsupported
from cogloom.models.faults import fault, is_overflow

_OURS = ("messages", "tools", "tool_choice", "response_format", "stream", "stream_options", "max_tokens")


class LangChainModel(Model):
    def __init__(self, chat: Any, timeout: float | None) -> None:
        name = getattr(chat, "model_name", None) or getattr(chat, "model", None) or type(chat).__name__
        super().__init__(f"langchain:{name}")
        self._chat, self._timeout = chat, timeout or 600
        self.abilities.tool_choice = False  # Providers spell it differently.

    async def send(self, body: Body, on_text: OnText) -> Reply:
        try:
            async with asyncio.timeout(self._timeout):
                message = await self._ask(body, on_text)
        except ModelError:
            raise
        except TimeoutError:
            raise Transient(f"{self.name} did not answer in {self._timeout:g} s (its timeout).") from None
        except Exception as error:
            if isinstance(status := getattr(error, "status_code", None), int):
                headers = getattr(getattr(error, "response", None), "headers", {})
                raise fault(self.name, status, str(error), body, headers) from error
            if is_overflow(describe(error)):
                raise fault(self.name, 400, str(error), body, {}) from error
            raise ModelError(f"{self.name} failed: {describe(error)}") from error
        return _reply(message, is_typed="response_format" in body)

    async def _ask(self, body: Body, on_text: OnText) -> BaseMessage:
        messages = convert_to_messages(body["messages"])
        chat = self._configured(body)
        if "response_format" in body:
            try:
                described = body["response_format"]["json_schema"]
                schema = {"description": "", **described["schema"], "title": described["name"]}
                structured = chat.with_structured_output(schema, include_raw=True)
            except (NotImplementedError, AttributeError, KeyError, ValueError) as error:
                raise Unsupported(describe(error), "response_format") from error
            raw: BaseMessage = (await structured.ainvoke(messages))["raw"]
            return raw
        if "tools" in body:
            try:
                chat = chat.bind_tools(body["tools"])
            except (NotImplementedError, AttributeError) as error:
                raise Unsupported(describe(error), "tools") from error
        if not body.get("stream"):
            return await chat.ainvoke(messages)  # type: ignore[no-any-return]
        whole: Any = None
        async for chunk in chat.astream(messages):
            on_text(str(chunk.text))
            whole = chunk if whole is None else whole + chunk
        return whole or AIMessage("")

    def _configured(self, body: Body) -> Any:
        """A copy with those request settings that the model has a field for."""
        if not isinstance(self._chat, BaseChatModel):
            return self._chat
        fields = type(self._chat).model_fields
        changed = {key: value for key, value in body.items() if key not in _OURS and key in fields}
        for name in fields.keys() & {"max_tokens", "max_output_tokens", "num_predict"}:
            own = getattr(self._chat, name)
            changed[name] = min(own, body["max_tokens"]) if own and own > 0 else body["max_tokens"]
        return self._chat.model_copy(update=changed) if changed else self._chat


def _reply(message: Any, is_typed: bool) -> Reply:
    calls = [
        ToolCall(id=call.get("id") or "", name=call.get("name") or "", arguments=arguments)
        for call, arguments in (
            *((call, json.dumps(call["args"])) for call in getattr(message, "tool_calls", ())),
            *((call, call.get("args") or "{}") for call in getattr(message, "invalid_tool_calls", ())),
        )
    ]
    text = str(message.text)
    if is_typed and calls:  # Many providers give typed output as a forced tool call.
        text, calls = calls[-1].arguments, []
    tokens = None
    if (usage := getattr(message, "usage_metadata", None)) and usage["input_tokens"]:
        cached = usage.get("input_token_details", {}).get("cache_read")
        tokens = Tokens(input=usage["input_tokens"], output=usage["output_tokens"], cached=cached)
    reasons = {
        str(message.response_metadata.get(key)).lower() for key in ("finish_reason", "stop_reason", "done_reason")
    }
    if (refusal := message.additional_kwargs.get("refusal")) or reasons & {"refusal", "content_filter", "safety"}:
        return Reply(text=refusal or text, finish="refusal", tokens=tokens)
    is_cut = bool(reasons & {"length", "max_tokens"})
    return Reply(text=text, tool_calls=calls, finish="length" if is_cut else "stop", tokens=tokens)
