"""Leads the calls of LangChain's chat models to `model_calls.py`, in a run that records, replays or changes them.

LangChain's public cache can answer a call, but a model can opt out of it, and `stream` never asks it. So `install`
wraps the methods that ask a model. In any other run the wrappers only pass the call on.
"""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cache, wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, LLMResult

from cogloom.hooks.apps.model_calls import AppModelCall
from cogloom.hooks.apps.watcher import Watcher, intercepted, watcher
from cogloom.util.concurrency import set_during, wait_on_loop, work_on_loop

Method = Callable[..., Any]
_MODEL_PATHS = ("/completions", "/responses", "/v1/messages", "/api/chat", "/api/generate", "enerateContent")


@cache
def install() -> None:
    BaseChatModel.generate = _wrap_generate(BaseChatModel.generate)  # type: ignore[method-assign]
    BaseChatModel.agenerate = _wrap_agenerate(BaseChatModel.agenerate)  # type: ignore[method-assign]
    BaseChatModel.stream = _wrap_stream(BaseChatModel.stream)  # type: ignore[method-assign]
    BaseChatModel.astream = _wrap_astream(BaseChatModel.astream)  # type: ignore[method-assign]


def _intercepting_watcher() -> Watcher | None:
    current = watcher.get()
    return current if isinstance(current, Watcher) and current.intercepts else None


def _wrap_generate(generate: Method) -> Method:
    @wraps(generate)
    def wrapper(model: BaseChatModel, messages: Any, *others: Any, **settings: Any) -> Any:
        by = _intercepting_watcher()
        if by is None:
            return generate(model, messages, *others, **settings)
        results = []
        for conversation in messages:
            call = AppModelCall(by.journal, model, conversation, settings)
            answer = wait_on_loop(by.loop, call.find_answer())
            if answer:
                results.append(_result_of(answer))
                continue
            with set_during(intercepted, call):
                results.append(generate(call.model, [call.messages], *others, **call.settings))
        return _join_results(results)

    return wrapper


def _wrap_agenerate(agenerate: Method) -> Method:
    @wraps(agenerate)
    async def wrapper(model: BaseChatModel, messages: Any, *others: Any, **settings: Any) -> Any:
        by = _intercepting_watcher()
        if by is None:
            return await agenerate(model, messages, *others, **settings)
        results = []
        for conversation in messages:
            call = AppModelCall(by.journal, model, conversation, settings)
            answer = await work_on_loop(by.loop, call.find_answer())
            if answer:
                results.append(_result_of(answer))
                continue
            with set_during(intercepted, call):
                results.append(await agenerate(call.model, [call.messages], *others, **call.settings))
        return _join_results(results)

    return wrapper


def _wrap_stream(stream: Method) -> Method:
    """Makes a stream that is intercepted one call, whose whole reply is its only piece."""

    @wraps(stream)
    def wrapper(model: BaseChatModel, *arguments: Any, **settings: Any) -> Iterator[Any]:
        if _intercepting_watcher() is None:
            yield from stream(model, *arguments, **settings)
        else:
            yield _as_chunk(model.invoke(*arguments, **settings))

    return wrapper


def _wrap_astream(astream: Method) -> Method:
    @wraps(astream)
    def wrapper(model: BaseChatModel, *arguments: Any, **settings: Any) -> Any:
        async def whole_reply() -> AsyncIterator[AIMessageChunk]:
            yield _as_chunk(await model.ainvoke(*arguments, **settings))

        if _intercepting_watcher() is None:
            return astream(model, *arguments, **settings)
        return whole_reply()

    return wrapper


def _as_chunk(message: AIMessage) -> AIMessageChunk:
    return AIMessageChunk(**message.model_dump(exclude={"type"}), chunk_position="last")


def _result_of(messages: list[AIMessage]) -> LLMResult:
    return LLMResult(generations=[[ChatGeneration(message=message) for message in messages]])


def _join_results(results: list[LLMResult]) -> LLMResult:
    if len(results) == 1:
        return results[0]
    return LLMResult(generations=[result.generations[0] for result in results])


def guard_http_clients() -> None:
    """Makes a request that a provider's SDK sends by itself a call that was not intercepted, which a replay refuses."""
    for name in ("httpx", "httpx2"):
        if name in sys.modules:
            _guard_clients_of(name)


@cache
def _guard_clients_of(package: str) -> None:
    for client in (sys.modules[package].Client, sys.modules[package].AsyncClient):
        client.send = _wrap_send(client.send)


def _wrap_send(send: Method) -> Method:
    @wraps(send)
    def wrapper(client: Any, request: Any, **options: Any) -> Any:
        by = _intercepting_watcher()
        if by and intercepted.get() is None and request.method == "POST" and request.url.path.endswith(_MODEL_PATHS):
            by.report_uninterceptable(f"{request.url.host}{request.url.path}")
        return send(client, request, **options)

    return wrapper
