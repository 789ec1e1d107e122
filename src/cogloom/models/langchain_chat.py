"""Any LangChain chat model."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from langchain_core.exceptions import ContextOverflowError, ModelRefusalError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from pydantic import SecretStr

from cogloom.core.messages import Reply
from cogloom.models import openai_chat
from cogloom.models.base import ROOM_TO_REASON, Body, Model, OnText, Overflow, Unsupported
from cogloom.models.errors import fault, is_overflow
from cogloom.models.langchain_messages import as_langchain, reply_of
from cogloom.models.retry import Transient, pace_of
from cogloom.models.spec import ModelSpec, RequestSettings
from cogloom.util.errors import ModelError, SetupError, describe
from cogloom.util.secrets import secrets_in

_OURS = ("messages", "tools", "tool_choice", "response_format", "stream", "stream_options", "max_tokens")
_STANDARD = (*RequestSettings.model_fields, "logprobs", "top_logprobs")
_CAPS = ("max_tokens", "max_output_tokens", "num_predict")
_LOST = re.compile(r"Connect|Timeout|RemoteProtocol|ReadError|Disconnect|IncompleteStream")
_NO_KEY = re.compile(r"resolve authentication|api.?key", re.I)


class LangChainModel(Model):
    def __init__(self, chat: Any, spec: ModelSpec) -> None:
        inner = _innermost(chat)
        name = getattr(inner, "model_name", None) or getattr(inner, "model", None) or type(inner).__name__
        super().__init__(spec.model or f"langchain:{name}")
        self._chat, self._timeout = chat, spec.timeout or 600
        own = (dict(inner) if isinstance(inner, BaseChatModel) else {}) | getattr(chat, "kwargs", {})
        if cap := next((own[key] for key in _CAPS if isinstance(own.get(key), int) and own[key] > 0), None):
            self.request["max_tokens"] = cap
        if own.get("reasoning_effort") or own.get("reasoning"):
            self.room = ROOM_TO_REASON
        self.provider = type(inner).__module__.partition(".")[0].removeprefix("langchain_")
        self.url = next((str(url) for key, url in own.items() if url and key.endswith(("_url", "_api_base"))), None)
        self.pace = pace_of(self.url or self.name)
        self.secrets = [value.get_secret_value() for value in own.values() if isinstance(value, SecretStr)]
        self.secrets += secrets_in(spec.headers)

    async def send(self, body: Body, on_text: OnText) -> Reply:
        try:
            async with asyncio.timeout(self._timeout):
                return reply_of(await self._ask(body, on_text), is_typed="response_format" in body)
        except ModelError:
            raise
        except TimeoutError:
            raise Transient(f"{self.name} did not answer in {self._timeout:g} s (its timeout).") from None
        except ModelRefusalError as error:
            said = reply_of(error.raw_message or AIMessage(str(error)), is_typed=True)
            return said.model_copy(update={"finish": "refusal"})
        except Exception as error:
            if completion := getattr(error, "completion", None):  # The openai SDK raises on cut-off typed output.
                reader = openai_chat.Reader()
                reader.add(completion.model_dump(warnings=False))
                return reader.reply()
            raise self._fault(error, body) from error

    async def _ask(self, body: Body, on_text: OnText) -> Any:
        messages = list(map(as_langchain, body["messages"]))
        chat = _changed(self._chat, lambda inner: _equipped(_configured(inner, body), body), body)
        if "response_format" in body:
            return (await chat.ainvoke(messages))["raw"]
        if not body.get("stream"):
            return await chat.ainvoke(messages)
        whole: Any = None
        async for chunk in chat.astream(messages):
            on_text(str(chunk.text))
            whole = chunk if whole is None else whole + chunk
        return whole or AIMessage("")

    def _fault(self, error: Exception, body: Body) -> ModelError:
        causes, said = [error, *filter(None, [error.__cause__])], f"{self.name} failed: {describe(error)}"
        for cause in causes:
            if isinstance(status := getattr(cause, "status_code", getattr(cause, "code", None)), int) and status > 200:
                headers = getattr(getattr(cause, "response", None), "headers", None) or {}
                found = fault(self.name, status, getattr(cause, "body", None) or str(cause), body, headers)
                is_missed = isinstance(error, ContextOverflowError) and type(found) is ModelError
                return Overflow(str(found), None) if is_missed else found
        if isinstance(error, ContextOverflowError) or is_overflow(said):
            return fault(self.name, 413, str(error), body, {})
        is_lost = any(_LOST.search(kind.__name__) for cause in causes for kind in type(cause).__mro__)
        if is_lost or getattr(error, "is_retryable", False) or "overloaded" in said.lower():
            return Transient(f"{said.rstrip('.')}.")
        if isinstance(error, TypeError | ValueError) and isinstance(
            found := fault("", 400, said, body, {}), Unsupported
        ):
            return Unsupported(said, found.feature)
        if _NO_KEY.search(said):
            return SetupError(f"{said} Set the provider's key, or the model's api_key.")
        return ModelError(said)


def _innermost(chat: Any) -> Any:
    if isinstance(chat, RunnableWithFallbacks):
        return _innermost(chat.runnable)
    return _innermost(chat.bound) if isinstance(chat, RunnableBindingBase) else chat


def _changed(chat: Any, change: Callable[[Any], Any], body: Body) -> Any:
    """Changes the model inside `with_retry`, `with_fallbacks`, `with_config` and `bind`, and keeps those."""
    if isinstance(chat, RunnableWithFallbacks):
        first, *rest = (_changed(each, change, body) for each in chat.runnables)
        return chat.model_copy(update={"runnable": first, "fallbacks": rest})
    if not isinstance(chat, RunnableBindingBase):
        return change(chat)
    bound = {key: value for key, value in chat.kwargs.items() if key not in body and key not in _CAPS}
    fields = {key: bound.pop(key) for key in list(bound) if key in _fields(_innermost(chat))}
    inner = _changed(chat.bound, lambda each: change(_with_fields(each, fields)), body)
    return chat.model_copy(update={"bound": inner, "kwargs": bound})


def _fields(chat: Any) -> dict[str, str]:
    """By name and by alias."""
    declared = type(chat).model_fields if isinstance(chat, BaseChatModel) else {}
    return {key: name for name, field in declared.items() for key in (name, field.alias) if key}


def _with_fields(chat: Any, values: Body) -> Any:
    fields = _fields(chat)
    known = {fields[key]: value for key, value in values.items() if key in fields}
    return chat.model_copy(update=known) if known else chat


def _configured(chat: Any, body: Body) -> Any:
    """A copy with the request's settings. One that it has no place for is refused, so that the run says so."""
    fields = _fields(chat)
    settings = {key: value for key, value in body.items() if key not in _OURS}
    if isinstance(settings.get("stop"), str):
        settings["stop"] = [settings["stop"]]
    place = next((key for key in ("extra_body", "model_kwargs") if key in fields), None)
    extra = {key: value for key, value in settings.items() if key not in fields}
    if lost := [key for key in extra if not place or key in _STANDARD]:
        raise Unsupported(f"It has no setting {lost[0]}.", lost[0])
    if extra and place:
        settings[place] = (getattr(chat, place) or {}) | extra
    return _with_fields(chat, settings | dict.fromkeys(_CAPS, body["max_tokens"]))


def _equipped(chat: Any, body: Body) -> Any:
    feature = next((key for key in ("response_format", "tool_choice", "tools") if key in body), None)
    try:
        if feature == "response_format":
            described = body["response_format"]["json_schema"]
            schema = {"description": "", **described["schema"], "title": described["name"]}
            return chat.with_structured_output(schema, include_raw=True)
        if feature == "tool_choice":
            # Anthropic's integration would take "none" for the name of a tool.
            none = {"type": "none"} if "anthropic" in chat._llm_type else "none"
            return chat.bind_tools(body["tools"], tool_choice="any" if body[feature] == "required" else none)
        return chat.bind_tools(body["tools"]) if feature else chat
    except (NotImplementedError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise Unsupported(describe(error), str(feature)) from error
