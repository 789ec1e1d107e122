"""Any LangChain chat model."""

import asyncio
from typing import Any

from langchain_core.exceptions import ModelRefusalError, OutputParserException
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import SecretStr

from cogloom.core.messages import Reply
from cogloom.models.base import ROOM_TO_ANSWER, ROOM_TO_REASON, Body, CacheMark, Model, OnText, PaidFailure, Unsupported
from cogloom.models.caching import choose_openai_mark, mark_prefixes, mark_whole_result
from cogloom.models.langchain_errors import classify_exception
from cogloom.models.langchain_messages import as_langchain, join_pieces, read_ending, reply_of
from cogloom.models.langchain_requests import (
    CAPS,
    list_chat_models,
    name_integration,
    prepare_chat,
    set_fields,
    takes_choice_none,
)
from cogloom.models.retry import Transient, pace_of
from cogloom.models.spec import ModelSpec
from cogloom.util.errors import ModelError
from cogloom.util.secrets import secrets_in

_MAX_PAUSES = 10
_SAMPLING = ("temperature", "top_p", "top_k")  # A model may carry these itself, and its server still refuse them.


class LangChainModel(Model):
    def __init__(self, chat: Any, spec: ModelSpec) -> None:
        models = list_chat_models(chat)
        main = models[0]
        super().__init__(spec.model or f"langchain:{_name_model(main)}")
        self._chat = chat
        self._timeout = spec.timeout or 600

        settings = dict(main) if isinstance(main, BaseChatModel) else {}
        settings |= getattr(chat, "kwargs", {})
        self._sampling = {key: settings[key] for key in _SAMPLING if settings.get(key) is not None}
        self._thinking_tokens = _find_thinking_budget(settings | spec.request.body())
        self._read_caps(settings, is_named=spec.model is not None)
        self.provider = _name_provider(main)
        self.url = _find_url(settings)
        self.pace = pace_of(self.url or self.name)
        self.secrets = [value.get_secret_value() for value in settings.values() if isinstance(value, SecretStr)]
        self.secrets += secrets_in(spec.headers)

        self.abilities.choice_none = all(map(takes_choice_none, models))
        thinking = settings.get("thinking")
        self.abilities.choice_required = not isinstance(thinking, dict) or thinking.get("type") == "disabled"
        self._may_change_api = name_integration(main) == "openai" and settings["use_responses_api"] is None
        marks = set(map(_choose_cache_mark, models))
        has_own_marks = "cache_control" in settings or "cache_control" in (settings.get("model_kwargs") or {})
        if len(marks) == 1 and not has_own_marks:  # Its fallbacks are sent the same messages.
            self.abilities.cache_mark = marks.pop()
        self._is_on_bedrock = all(name_integration(model) == "aws" for model in models)

    def _read_caps(self, settings: dict[str, Any], *, is_named: bool) -> None:
        """Takes the cap on a reply from the model's settings, if the user put it there.

        ChatAnthropic fills its own in with the most that the model can write. To reserve that much for each call
        would keep small calls from running side by side.
        """
        caps = [settings[key] for key in CAPS if isinstance(settings.get(key), int) and settings[key] > 0]
        most = (settings.get("profile") or {}).get("max_output_tokens")
        if caps and caps[0] == most:
            self.abilities.most_output = most
            self.room = ROOM_TO_REASON
        elif caps and not is_named:
            self.request["max_tokens"] = caps[0]

        if settings.get("reasoning_effort") or settings.get("reasoning"):
            self.room = ROOM_TO_REASON
        self.room = max(self.room, self._thinking_tokens + ROOM_TO_ANSWER)

    async def send(self, body: Body, on_text: OnText) -> Reply:
        marked = mark_prefixes(body, self.abilities.cache_mark)
        if self._is_on_bedrock:  # ChatAnthropic moves the mark by itself, and ChatBedrock does not.
            marked = list(map(mark_whole_result, marked))
        body = body | {"messages": marked}
        messages = list(map(as_langchain, body["messages"]))
        message = await self._ask(messages, body, on_text)
        for _ in range(_MAX_PAUSES):
            # Claude refuses a cap that is not above its budget for thinking.
            if read_ending(message) != "paused" or _count_room_left(message, body) <= self._thinking_tokens:
                break
            message = await self._continue_turn(messages, message, body, on_text)

        reply = reply_of(message, is_typed="response_format" in body)
        if read_ending(message) == "malformed":
            raise PaidFailure.of_malformed_reply(self.name, reply.tokens)
        return reply

    async def _continue_turn(self, messages: list[BaseMessage], paused: Any, body: Body, on_text: OnText) -> Any:
        """Returns more of a turn. Anthropic pauses a long use of its own tools, until it is sent the turn so far."""
        try:
            rest = await self._ask([*messages, paused], body | {"max_tokens": _count_room_left(paused, body)}, on_text)
        except ModelError as error:
            raise PaidFailure(error, reply_of(paused, is_typed=False).tokens) from error.__cause__
        return join_pieces(paused, rest)

    async def _ask(self, messages: list[BaseMessage], body: Body, on_text: OnText) -> Any:
        """Returns the message that one request gets, or raises a ModelError."""
        try:
            async with asyncio.timeout(self._timeout):
                return await self._invoke(messages, body, on_text)
        except ModelError:
            raise
        except TimeoutError:
            raise Transient(f"{self.name} did not answer in {self._timeout:g} s (its timeout).") from None
        except ModelRefusalError as error:
            refusal = error.raw_message or AIMessage(str(error))
            return refusal.model_copy(update={"response_metadata": {"stop_reason": "refusal"}})
        except Exception as error:
            if isinstance(error, OutputParserException) and "response_format" in body:
                # The model could not be made to call the tool that stands for the schema, and its text is lost.
                refused = Unsupported(f"{self.name} gave no typed reply.", "response_format")
                raise PaidFailure(refused, tokens=None) from error
            completion = getattr(error, "completion", None)  # The openai SDK raises on cut-off typed output.
            if completion:
                return _read_completion(completion)
            if self._may_change_api and self.abilities.chat:
                body = body | {"chat": True}  # So Chat Completions is itself a feature that an error may have us drop.
            raise classify_exception(self.name, error, self._sampling | body) from error

    async def _invoke(self, messages: list[BaseMessage], body: Body, on_text: OnText) -> Any:
        corrections: Body = dict.fromkeys(self.abilities.unsent & self._sampling.keys())
        if not self.abilities.chat:
            corrections["use_responses_api"] = True
        chat = prepare_chat(set_fields(self._chat, corrections), body)
        if "response_format" in body or not body.get("stream"):
            answer = await chat.ainvoke(messages)
            return answer["raw"] if isinstance(answer, dict) else answer
        whole: Any = None
        async for chunk in chat.astream(messages):
            on_text(str(chunk.text))
            whole = chunk if whole is None else whole + chunk
        return whole or AIMessage("")


def _find_thinking_budget(settings: dict[str, Any]) -> int:
    """Returns the tokens that Claude may think for, from wherever its integration keeps them, or else 0."""
    for place in (settings, settings.get("model_kwargs"), settings.get("additional_model_request_fields")):
        match place:
            case {"thinking": {"budget_tokens": int(budget)}}:
                return budget
    return 0


def _count_room_left(paused: Any, body: Body) -> int:
    return int(body["max_tokens"] - (paused.usage_metadata or {}).get("output_tokens", 0))


def _read_completion(completion: Any) -> AIMessage:
    choice = completion.choices[0]
    message = AIMessage(choice.message.content or "", response_metadata={"finish_reason": choice.finish_reason})
    if completion.usage:
        message.usage_metadata = {
            "input_tokens": completion.usage.prompt_tokens,
            "output_tokens": completion.usage.completion_tokens,
            "total_tokens": completion.usage.total_tokens,
        }
    return message


def _name_model(chat: Any) -> str:
    for key in ("model_name", "model", "model_id", "deployment_name"):
        name = getattr(chat, key, None)
        if name:
            return str(name)
    return type(chat).__name__


def _name_provider(chat: Any) -> str:
    if hasattr(chat, "azure_endpoint"):
        return "azure_openai"
    return type(chat).__module__.partition(".")[0].removeprefix("langchain_")


def _choose_cache_mark(chat: Any) -> CacheMark | None:
    """Returns the mark by which a model is asked to cache a prefix. Gemini and Ollama cache without being asked."""
    integration = name_integration(chat)
    name = getattr(chat, "base_model_id", None) or _name_model(chat)
    if integration in ("openai", "openrouter"):
        return choose_openai_mark(name)
    if integration == "aws" and "anthropic" in name:
        uses_converse = "converse" in getattr(chat, "_llm_type", "") or getattr(chat, "beta_use_converse_api", False)
        return "cachePoint" if uses_converse else "cache_control"
    if integration == "anthropic" or "anthropic" in getattr(chat, "_llm_type", ""):
        return "cache_control"
    return None


def _find_url(settings: dict[str, Any]) -> str | None:
    for key, url in settings.items():
        if url and key.endswith(("_url", "_api_base")):
            return str(url)
    return None
