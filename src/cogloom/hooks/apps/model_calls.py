"""One call of a LangChain chat model, which the record or another model may answer in that model's place."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage

from cogloom.core.messages import Reply
from cogloom.engine.journal import VisitJournal
from cogloom.hooks.apps.model_requests import change_instructions, read_request, write_message
from cogloom.hooks.apps.places import journal_of_calling_node
from cogloom.models.base import Body, Model, OnText
from cogloom.models.call import chat, find_substitute
from cogloom.models.factory import override
from cogloom.models.spec import RESAMPLING_TEMPERATURE
from cogloom.spec.model_roles import Roles
from cogloom.util.concurrency import loop_is_held


class AppModelCall:
    """Begin with `find_answer`. If that gives none, `model` is to be asked with `messages`."""

    def __init__(
        self, journal: VisitJournal, model: BaseChatModel, messages: Sequence[BaseMessage], settings: Mapping[str, Any]
    ) -> None:
        self.journal = journal_of_calling_node(journal)
        self._session = journal.visit.frame.session
        self.messages = change_instructions(messages, self._adapt_instructions)
        self.request = read_request(self.messages, settings)
        self.model = model
        if any(hook.resamples for hook in self._session.hooks):
            self.model = _free_to_differ(model)

    async def find_answer(self) -> AIMessage | None:
        """Returns the message of a hook or of the run's `app_model`, or None if the app's own model is to be asked."""
        models = self._models_in_its_place()
        if models:
            reply: Reply | None = await self._ask(models)
        else:
            reply = await find_substitute(self.request, self.journal)
        return None if reply is None else write_message(reply, self.request)

    async def _ask(self, models: list[Model]) -> Reply:
        if loop_is_held.get():  # An async node has made a blocking call.
            models = list(map(_sending_from_a_thread, models))
        return await chat(models, self.request, self.journal)

    def _models_in_its_place(self) -> list[Model]:
        """Returns the run's `app_model` and its fallbacks, if this is an app's call."""
        node = self.journal.visit.node
        app_model = self._session.options.app_model
        if app_model is None or node.foreign is None:
            return []
        return [self._session.model(spec) for spec in Roles(override(app_model)).in_turn(node)]

    def _adapt_instructions(self, text: str) -> str:
        for hook in self._session.hooks:
            text = hook.adapt_instructions(self.journal.visit, text)
        return text


def _free_to_differ(model: BaseChatModel) -> BaseChatModel:
    """Returns a model that need not say the same again: one with no cache, and a temperature above 0."""
    changes: dict[str, Any] = {}
    if model.cache or (model.cache is None and get_llm_cache()):
        changes["cache"] = False
    if getattr(model, "temperature", None) == 0:
        changes["temperature"] = RESAMPLING_TEMPERATURE
    return model.model_copy(update=changes) if changes else model


def _sending_from_a_thread(model: Model) -> Model:
    """Returns a model whose `send` blocks, and does not wait on the event loop that its caller is holding."""

    async def send(body: Body, on_text: OnText) -> Reply:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, model.send(body, on_text)).result()

    twin = copy(model)
    vars(twin)["send"] = send
    return twin
