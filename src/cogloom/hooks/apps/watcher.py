"""Records the calls that LangChain's models report to their callbacks, and holds them to the limits."""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from cogloom.core.budget import Quote
from cogloom.core.events import EDITION, ModelCalled
from cogloom.engine.journal import VisitJournal
from cogloom.engine.session import Session
from cogloom.hooks.apps.model_calls import AppModelCall, name_model
from cogloom.hooks.apps.model_outcomes import describe_error, describe_generations
from cogloom.hooks.apps.places import journal_of_calling_node
from cogloom.hooks.apps.plain import PlainValues
from cogloom.models.cost import Pricing
from cogloom.models.langchain_messages import reply_of_app
from cogloom.models.spec import ModelSpec, Price
from cogloom.util.concurrency import running_loop
from cogloom.util.errors import LimitReached, describe
from cogloom.util.secrets import Secrets
from cogloom.util.values import to_json

_LOCAL_PROVIDERS = ("ollama", "llamacpp", "huggingface")  # A hosted model of the same name says nothing of their cost.


@dataclass(frozen=True)
class _OpenCall:
    model: str
    request: dict[str, Any]
    started: float
    journal: VisitJournal
    intercepted: AppModelCall | None  # Set if it was, so that a recording could answer it another time.


class Watcher(BaseCallbackHandler):
    """Counts and records the calls that LangChain's models make in one visit.

    A reached limit is no Exception, so LangChain lets it through, and the call is not made.
    """

    run_inline = True
    ignore_chain = True
    ignore_agent = True

    def __init__(self, journal: VisitJournal, plain: PlainValues | None = None) -> None:
        """The visits of an app share a `plain`, so that a message is converted once and not for each request."""
        self.journal = journal
        self.loop = journal.calls.loop
        self._visit = journal.visit
        self._open: dict[UUID, _OpenCall] = {}
        self._plain = plain or PlainValues(Secrets())  # The session masks secrets as it records.
        self.intercepts = intercepts_models(journal.visit.frame.session)

    def report_uninterceptable(self, name: str) -> None:
        for hook in self._visit.frame.session.hooks:
            hook.before_uninterceptable_model(journal_of_calling_node(self.journal).visit, name)

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **about: Any) -> None:
        name = name_model(about.get("metadata") or {})
        call = intercepted.get()
        if call is None:
            self.report_uninterceptable(name)
        settings = about.get("invocation_params") or {}
        request: dict[str, Any] = {"messages": self._plain.of_messages(messages[0])}
        if settings.get("tools"):
            request["tools"] = to_json(settings["tools"], str)
        for hook in self._visit.frame.session.options.hooks:
            self._on_loop(hook.before_sending)
        if self._visit.node.is_metered:
            self._count_call(name, self._plain.count_tokens(request))
        journal = journal_of_calling_node(self.journal)
        self._open[run_id] = _OpenCall(name, request, time.monotonic(), journal, call)

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **about: Any) -> None:
        self.on_chat_model_start(serialized, [[HumanMessage(prompt) for prompt in prompts]], run_id=run_id, **about)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        call = self._open[run_id]
        first = response.generations[0][0]
        reply = reply_of_app(getattr(first, "message", None) or AIMessage(first.text))
        tokens = reply.tokens or self._plain.estimate_tokens(call.request, reply)
        pricing = self._pricing_of(call.model)
        cost = pricing.cost_of(tokens)
        if self._visit.node.is_metered:
            self._visit.frame.budget.settle(None, tokens.input + tokens.output, cost)
        is_estimate = cost is not None and pricing.price is None
        reply = reply.model_copy(update={"tokens": tokens})
        native = describe_generations(response.generations[0])
        self._record_call(run_id, reply=reply, cost=cost, cost_estimated=is_estimate, native=native)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._record_call(run_id, reply=None, error=to_json(describe(error)), native=describe_error(error))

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
        return pricing_of(name, self._find_declared_price(name))

    def _find_declared_price(self, name: str) -> Price | None:
        """Returns the price that a model of the same name has under the graph's `models`."""
        for model in self._visit.frame.roles.models.values():
            if isinstance(model, ModelSpec) and model.model == name and model.price:
                return model.price
        return None

    def _record_call(self, run_id: UUID, **outcome: Any) -> None:
        call = self._open.pop(run_id, None)
        if call is None:
            return
        event = ModelCalled(
            call=call.intercepted.id if call.intercepted else run_id.hex,
            model=call.model,
            profile="general",
            edition=EDITION,
            request=call.request,
            seconds=round(time.monotonic() - call.started, 3),
            **outcome,
        )

        def record() -> None:
            call.journal.emit(event)
            if call.intercepted:
                call.journal.report_reply(call.intercepted.describe_question, event)

        self._on_loop(record)

    def _on_loop(self, work: Callable[[], object]) -> None:
        async def work_on_loop() -> None:
            work()

        if running_loop() is self.loop:
            work()
        elif not self.loop.is_closed():
            asyncio.run_coroutine_threadsafe(work_on_loop(), self.loop).result()


def intercepts_models(session: Session) -> bool:
    """Tells whether a run may record, answer or change a LangChain model's call on its way to the model."""
    return session.options.app_model is not None or any(hook.sees_app_models for hook in session.hooks)


def pricing_of(name: str, price: Price | None = None) -> Pricing:
    """Returns the pricing of a LangChain model: the price that is given, or else that of a published list."""
    is_local = name.partition(":")[0] in _LOCAL_PROVIDERS or ":" not in name
    return Pricing(name, price, None if is_local else "")


# Whichever is set when LangChain begins a call is told of it. It is not handed down, so an inner one takes over.
watcher: ContextVar[BaseCallbackHandler | None] = ContextVar("watcher", default=None)
register_configure_hook(watcher, inheritable=False)
# The call that `model_interception.py` has let through to the app's own model.
intercepted: ContextVar[AppModelCall | None] = ContextVar("intercepted", default=None)
