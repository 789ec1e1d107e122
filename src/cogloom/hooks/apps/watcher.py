"""Records the calls that LangChain's models report to their callbacks, and holds them to the limits."""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from cogloom.core.budget import Quote
from cogloom.core.events import EDITION, ModelCalled
from cogloom.engine.frame import Visit
from cogloom.models import token_counts
from cogloom.models.cost import Pricing
from cogloom.models.langchain_messages import from_langchain, reply_of
from cogloom.models.spec import ModelSpec
from cogloom.util.concurrency import running_loop
from cogloom.util.errors import LimitReached, describe
from cogloom.util.values import to_json

_LOCAL_PROVIDERS = ("ollama", "llamacpp", "huggingface")  # A hosted model of the same name says nothing of their cost.


class Watcher(BaseCallbackHandler):
    """A reached limit is no Exception, so LangChain lets it through, and the call is not made."""

    run_inline = ignore_chain = ignore_agent = True

    def __init__(self, visit: Visit) -> None:
        self._visit = visit
        self._loop = asyncio.get_running_loop()
        self._open: dict[UUID, tuple[str, dict[str, Any], float]] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **about: Any) -> None:
        metadata, settings = about.get("metadata") or {}, about.get("invocation_params") or {}
        name = ":".join(filter(None, [metadata.get("ls_provider"), metadata.get("ls_model_name")])) or "langchain"
        tools = {"tools": settings["tools"]} if settings.get("tools") else {}
        request = to_json({"messages": from_langchain(messages[0]), **tools}, str)
        for hook in self._visit.frame.session.options.hooks:
            self._on_loop(hook.before_sending)
        if self._visit.node.is_metered:
            self._count_call(name, token_counts.size_of(request))
        self._open[run_id] = name, request, time.monotonic()

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **about: Any) -> None:
        self.on_chat_model_start(serialized, [prompts], run_id=run_id, **about)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        name, request, _started = self._open[run_id]
        first = response.generations[0][0]
        reply = reply_of(getattr(first, "message", None) or AIMessage(first.text), is_typed=False)
        tokens = reply.tokens or token_counts.estimated_usage(request, reply, 2**62, 2**62)
        pricing = self._pricing_of(name)
        cost = pricing.cost_of(tokens)
        if self._visit.node.is_metered:
            self._visit.frame.budget.settle(None, tokens.input + tokens.output, cost)
        is_estimate = cost is not None and pricing.price is None
        self._called(run_id, reply=reply.model_copy(update={"tokens": tokens}), cost=cost, cost_estimated=is_estimate)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._called(run_id, reply=None, error=to_json(describe(error)))

    def _count_call(self, name: str, prompt_tokens: int) -> None:
        budget = self._visit.frame.budget
        quote = Quote(prompt_tokens)
        if budget.limits_cost:
            pricing = self._pricing_of(name)
            if not pricing.is_known:
                raise LimitReached(pricing.complaint)
            quote = pricing.quote(prompt_tokens)
        budget.count_call(quote)

    def _pricing_of(self, name: str) -> Pricing:
        """A model of the same name under the graph's `models` may state the price."""
        declared = [each for each in self._visit.frame.roles.models.values() if isinstance(each, ModelSpec)]
        price = next((each.price for each in declared if each.model == name and each.price), None)
        is_local = name.partition(":")[0] in _LOCAL_PROVIDERS or ":" not in name
        return Pricing(name, price, None if is_local else "")

    def _called(self, run_id: UUID, **outcome: Any) -> None:
        if opened := self._open.pop(run_id, None):
            known = {"model": opened[0], "request": opened[1], "seconds": round(time.monotonic() - opened[2], 3)}
            self._emit(ModelCalled(call=run_id.hex, profile="general", edition=EDITION, **known, **outcome))

    def _emit(self, event: Any) -> None:
        self._on_loop(lambda: self._visit.emit(event))

    def _on_loop(self, work: Callable[[], object]) -> None:
        async def there() -> None:
            work()

        if running_loop() is self._loop:
            work()
        elif not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(there(), self._loop).result()


# Whichever is set when LangChain begins a call is told of it. It is not handed down, so an inner one takes over.
watcher: ContextVar[BaseCallbackHandler | None] = ContextVar("watcher", default=None)
register_configure_hook(watcher, inheritable=False)
