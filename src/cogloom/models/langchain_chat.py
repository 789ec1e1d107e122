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
from cogloom.models.errors import classify_error, is_overflow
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
        inner = _unwrap(chat)
        name = getattr(inner, "model_name", None) or getattr(inner, "model", None) or type(inner).__name__
        super().__init__(spec.model or f"langchain:{name}")
        self._chat = chat
        self._timeout = spec.timeout or 600

        settings = dict(inner) if isinstance(inner, BaseChatModel) else {}
        settings |= getattr(chat, "kwargs", {})
        caps = [settings[key] for key in _CAPS if isinstance(settings.get(key), int) and settings[key] > 0]
        if caps:
            self.request["max_tokens"] = caps[0]
        if settings.get("reasoning_effort") or settings.get("reasoning"):
            self.room = ROOM_TO_REASON
        self.provider = type(inner).__module__.partition(".")[0].removeprefix("langchain_")
        self.url = _find_url(settings)
        self.pace = pace_of(self.url or self.name)
        self.secrets = [value.get_secret_value() for value in settings.values() if isinstance(value, SecretStr)]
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
            reply = reply_of(error.raw_message or AIMessage(str(error)), is_typed=True)
            return reply.model_copy(update={"finish": "refusal"})
        except Exception as error:
            if completion := getattr(error, "completion", None):  # The openai SDK raises on cut-off typed output.
                reader = openai_chat.Reader()
                reader.add(completion.model_dump(warnings=False))
                return reader.reply()
            raise self._classify_error(error, body) from error

    async def _ask(self, body: Body, on_text: OnText) -> Any:
        messages = list(map(as_langchain, body["messages"]))
        chat = _change_inside(self._chat, lambda inner: _bind_tools_or_schema(_apply_settings(inner, body), body), body)
        if "response_format" in body:
            return (await chat.ainvoke(messages))["raw"]
        if not body.get("stream"):
            return await chat.ainvoke(messages)
        whole: Any = None
        async for chunk in chat.astream(messages):
            on_text(str(chunk.text))
            whole = chunk if whole is None else whole + chunk
        return whole or AIMessage("")

    def _classify_error(self, error: Exception, body: Body) -> ModelError:
        """Returns our exception for one of an integration's, by its HTTP status or else by its type and words."""
        causes: list[BaseException] = [error]
        if error.__cause__:
            causes.append(error.__cause__)
        message = f"{self.name} failed: {describe(error)}"

        for cause in causes:
            classified = self._classify_by_status(cause, body)
            if classified is None:
                continue
            if isinstance(error, ContextOverflowError) and type(classified) is ModelError:  # Its words were not known.
                return Overflow(str(classified), None)
            return classified

        if isinstance(error, ContextOverflowError) or is_overflow(message):
            return classify_error(self.name, 413, str(error), body, {})
        is_lost = any(_LOST.search(kind.__name__) for cause in causes for kind in type(cause).__mro__)
        if is_lost or getattr(error, "is_retryable", False) or "overloaded" in message.lower():
            return Transient(f"{message.rstrip('.')}.")
        if isinstance(error, TypeError | ValueError):
            as_refusal = classify_error("", 400, message, body, {})
            if isinstance(as_refusal, Unsupported):
                return Unsupported(message, as_refusal.feature)
        if _NO_KEY.search(message):
            return SetupError(f"{message} Set the provider's key, or the model's api_key.")
        return ModelError(message)

    def _classify_by_status(self, error: BaseException, body: Body) -> ModelError | None:
        status = getattr(error, "status_code", getattr(error, "code", None))
        if not isinstance(status, int) or status <= 200:
            return None
        response = getattr(error, "response", None)
        headers = getattr(response, "headers", None) or {}
        detail = getattr(error, "body", None) or str(error)
        return classify_error(self.name, status, detail, body, headers)


def _find_url(settings: dict[str, Any]) -> str | None:
    for key, url in settings.items():
        if url and key.endswith(("_url", "_api_base")):
            return str(url)
    return None


def _unwrap(chat: Any) -> Any:
    """Returns the chat model inside any bindings and fallbacks."""
    if isinstance(chat, RunnableWithFallbacks):
        return _unwrap(chat.runnable)
    if isinstance(chat, RunnableBindingBase):
        return _unwrap(chat.bound)
    return chat


def _change_inside(chat: Any, change: Callable[[Any], Any], body: Body) -> Any:
    """Changes the model inside `with_retry`, `with_fallbacks`, `with_config` and `bind`, and keeps those."""
    if isinstance(chat, RunnableWithFallbacks):
        first, *fallbacks = (_change_inside(runnable, change, body) for runnable in chat.runnables)
        return chat.model_copy(update={"runnable": first, "fallbacks": fallbacks})
    if not isinstance(chat, RunnableBindingBase):
        return change(chat)
    bound = {key: value for key, value in chat.kwargs.items() if key not in body and key not in _CAPS}
    fields = {key: bound.pop(key) for key in list(bound) if key in _field_names(_unwrap(chat))}
    inner = _change_inside(chat.bound, lambda model: change(_with_fields(model, fields)), body)
    return chat.model_copy(update={"bound": inner, "kwargs": bound})


def _field_names(chat: Any) -> dict[str, str]:
    """Returns the name of each of a chat model's fields, by that name and by its alias."""
    declared = type(chat).model_fields if isinstance(chat, BaseChatModel) else {}
    return {key: name for name, field in declared.items() for key in (name, field.alias) if key}


def _with_fields(chat: Any, values: Body) -> Any:
    fields = _field_names(chat)
    known = {fields[key]: value for key, value in values.items() if key in fields}
    return chat.model_copy(update=known) if known else chat


def _apply_settings(chat: Any, body: Body) -> Any:
    """Returns a copy of a chat model with a request's settings.

    A setting that the model has no place for raises Unsupported, so that the run says so.
    """
    fields = _field_names(chat)
    settings = {key: value for key, value in body.items() if key not in _OURS}
    if isinstance(settings.get("stop"), str):
        settings["stop"] = [settings["stop"]]
    catch_all = next((key for key in ("extra_body", "model_kwargs") if key in fields), None)
    extra = {key: value for key, value in settings.items() if key not in fields}
    for key in extra:
        if not catch_all or key in _STANDARD:
            raise Unsupported(f"It has no setting {key}.", key)
    if extra and catch_all:
        settings[catch_all] = (getattr(chat, catch_all) or {}) | extra
    return _with_fields(chat, settings | dict.fromkeys(_CAPS, body["max_tokens"]))


def _bind_tools_or_schema(chat: Any, body: Body) -> Any:
    feature = next((key for key in ("response_format", "tool_choice", "tools") if key in body), None)
    try:
        if feature == "response_format":
            described = body["response_format"]["json_schema"]
            schema = {"description": "", **described["schema"], "title": described["name"]}
            return chat.with_structured_output(schema, include_raw=True)
        if feature == "tool_choice":
            # Anthropic's integration would take "none" for the name of a tool.
            none = {"type": "none"} if "anthropic" in chat._llm_type else "none"
            choice = "any" if body["tool_choice"] == "required" else none
            return chat.bind_tools(body["tools"], tool_choice=choice)
        if feature == "tools":
            return chat.bind_tools(body["tools"])
        return chat
    except (NotImplementedError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise Unsupported(describe(error), str(feature)) from error
