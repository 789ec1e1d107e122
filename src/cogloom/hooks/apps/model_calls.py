"""One call of a LangChain chat model, which the record or another model may answer in that model's place."""

import asyncio
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from typing import Any
from uuid import uuid4

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import SecretStr

from cogloom.core.events import ModelCalled
from cogloom.core.messages import Reply
from cogloom.engine.journal import VisitJournal
from cogloom.hooks.apps.model_outcomes import error_in, restore_messages
from cogloom.hooks.apps.model_requests import change_instructions, read_request, write_message
from cogloom.hooks.apps.places import journal_of_calling_node
from cogloom.models.base import Body, Model, OnText
from cogloom.models.call import chat_anew, describe_question, read_as_chat, record_substitute
from cogloom.models.factory import override
from cogloom.models.spec import RESAMPLING_TEMPERATURE
from cogloom.spec.model_roles import Roles
from cogloom.util.concurrency import loop_is_held
from cogloom.util.secrets import secrets_in


class AppModelCall:
    """Begin with `find_answer`. If that gives none, `model` is to be asked with `messages` and `settings`."""

    def __init__(
        self, journal: VisitJournal, model: BaseChatModel, messages: Sequence[BaseMessage], settings: Mapping[str, Any]
    ) -> None:
        self.journal = journal_of_calling_node(journal)
        self._session = journal.visit.frame.session
        self.id = uuid4().hex
        self.messages = change_instructions(messages, self._adapt_instructions)
        self.request = replace(read_request(self.messages, settings), meant_for=name_model(model._get_ls_params()))
        self.model = model
        self.settings = dict(settings)
        if any(hook.resamples for hook in self._session.hooks):
            self.model = _free_to_differ(model)
            if settings.get("temperature") == 0:
                self.settings["temperature"] = RESAMPLING_TEMPERATURE

    async def find_answer(self) -> list[AIMessage]:
        """Returns the messages of a hook or of the run's `app_model`, or none if the app's own model is to be asked.

        Raises what the app's own model did, if a hook gives a call that failed.
        """
        self._session.secrets.add(_list_keys(self.model))  # A server's error may quote one.
        models = self._models_in_its_place()
        if models:  # Their reply is kept for a resume, under an id that is the same then.
            self.id = self.journal.name_call(self.request.messages)
            earlier = self.journal.earlier_reply(self.id)
            if earlier and earlier.reply:
                return self._read_messages(earlier)
        called = self.journal.substitute_reply(self.id, self.describe_question)
        if called:
            await record_substitute(called, self.journal)
            return self._read_messages(called)
        if models:
            return [self._write_in_its_place(await self._ask(models))]
        return []

    def describe_question(self) -> dict[str, Any]:
        return describe_question(self.request, self.journal)

    def _read_messages(self, called: ModelCalled) -> list[AIMessage]:
        if called.reply is None or called.error:
            raise error_in(called)
        if called.native:
            return restore_messages(write_message(called.reply, self.request), called.native)
        return [self._write_in_its_place(read_as_chat(called, self.request, self.journal))]

    def _write_in_its_place(self, reply: Reply) -> AIMessage:
        """Returns another model's reply as a message, cut at the call's stop words, which not every model takes."""
        text = reply.text
        stops = self.settings.get("stop") or getattr(self.model, "stop", None) or ()
        for stop in [stops] if isinstance(stops, str) else stops:
            text = text.partition(stop)[0]
        return write_message(reply.model_copy(update={"text": text}), self.request)

    async def _ask(self, models: list[Model]) -> Reply:
        if loop_is_held.get():  # An async node has made a blocking call.
            models = list(map(_sending_from_a_thread, models))
        return await chat_anew(self.id, models, self.request, self.journal)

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


def name_model(metadata: Mapping[str, Any]) -> str:
    """Returns a model's name as provider:NAME, or as much of that as LangChain knows."""
    parts = [metadata[key] for key in ("ls_provider", "ls_model_name") if metadata.get(key)]
    return ":".join(parts) or "langchain"


def _list_keys(model: BaseChatModel) -> list[str]:
    keys = [value.get_secret_value() for value in vars(model).values() if isinstance(value, SecretStr)]
    return list(secrets_in(keys, "api_key"))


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
