"""What an invocation begins with: its user, thread, input, context and state."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langchain_core.messages import convert_to_messages
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_RESUMING, CONFIG_KEY_RUNTIME, PREVIOUS
from langgraph.types import Command, StateSnapshot
from pydantic import BaseModel, SecretStr

from cogloom.core.items import DEFAULT_USER
from cogloom.core.messages import Message, text_of
from cogloom.core.tags import check_tags
from cogloom.hooks.apps.plain import PlainValues
from cogloom.hooks.apps.storing import stored_form
from cogloom.util.errors import InputError
from cogloom.util.secrets import providers_keys, secrets_in
from cogloom.util.values import as_text

_USER_KEYS = ("user", "user_id", "langgraph_auth_user_id")
_LANGGRAPHS_OWN = ("__", "checkpoint_", "thread_id")  # How its keys in `configurable` begin.
_TAGS_KEY = "cogloom_tags"


class Opening:
    def __init__(self, app: Any, given: Any, config: Any, context: Any) -> None:
        self.given = given
        self.snapshot: StateSnapshot | None = None
        self.state_error: Exception | None = None
        self._app = app
        self._config = ensure_config(app.config, config)
        self._configurable = self._config["configurable"]
        self._context = context

    @property
    def user(self) -> str:
        named = (self._configurable.get(key) for key in _USER_KEYS)
        return next((str(user) for user in named if _is_a_name(user)), DEFAULT_USER)

    @property
    def thread(self) -> str | None:
        thread = self._configurable.get("thread_id")
        return None if thread is None else str(thread)

    @property
    def run_id(self) -> str | None:
        """The id that the caller gave the invocation, which LangChain takes as a UUID."""
        given = self._config.get("run_id")
        return str(given) if isinstance(given, UUID) else None

    def choose_tags(self, of_app: dict[str, str]) -> dict[str, str]:
        """Returns the app's tags with the caller's. Wrong ones are only warned of, since the app must still answer."""
        given = self._configurable.get(_TAGS_KEY)
        if given is None:
            return of_app
        try:
            check_tags(given)
            check_tags({**of_app, **given})
        except InputError as error:
            logging.getLogger("cogloom").warning("A run is recorded without its %s. %s", _TAGS_KEY, error)
            return of_app
        return {**of_app, **given}

    @property
    def namespace(self) -> str:
        """That of the task which it is a subgraph in. It is empty for a root."""
        return str(self._configurable.get("checkpoint_ns") or "")

    @property
    def is_resume(self) -> bool:
        """Whether it goes on from a checkpoint, in place of beginning with an input."""
        has_no_input = self.given is None or isinstance(self.given, Command)
        return self.thread is not None and bool(self._configurable.get(CONFIG_KEY_RESUMING, has_no_input))

    def read_state(self) -> None:
        """Reads the thread's state from the app's checkpointer. If that fails, the app is left to meet the error."""
        try:
            if self._keeps_state():
                self.snapshot = self._state_reader().get_state(self._config)
        except Exception as error:
            self.state_error = error

    async def aread_state(self) -> None:
        """Does what `read_state` does, for an async invocation."""
        try:
            if self._keeps_state():
                self.snapshot = await self._state_reader().aget_state(self._config)
        except Exception as error:
            self.state_error = error

    def _keeps_state(self) -> bool:
        if CONFIG_KEY_CHECKPOINTER in self._configurable:  # A subgraph begins afresh, unless it asks not to.
            return self._app.checkpointer is True and bool(self._configurable[CONFIG_KEY_CHECKPOINTER])
        return bool(self._app.checkpointer) and self.thread is not None

    def _state_reader(self) -> Any:
        if PREVIOUS in self._app.channels:  # An entrypoint's state is what it saved, and not what it returned.
            return self._app.copy({"stream_channels": [PREVIOUS]})
        return self._app

    def describe_state(self, stand_ins: Mapping[str, str]) -> dict[str, Any]:
        """Returns the record's entry for the state that was read. Its `state` is None if that cannot be stored."""
        assert self.snapshot
        return {
            "state": stored_form([self.snapshot.values], stand_ins),
            "due": list(self.snapshot.next),
            "checkpoint_id": self.snapshot.config["configurable"].get("checkpoint_id"),
        }

    def gather_tool_context(self) -> dict[str, Any]:
        """Returns the caller's own keys of `configurable`, and the fields of the runtime context."""
        keys = {key: value for key, value in self._configurable.items() if not str(key).startswith(_LANGGRAPHS_OWN)}
        context = self._context
        if context is None:  # A subgraph has its parent's.
            context = getattr(self._configurable.get(CONFIG_KEY_RUNTIME), "context", None)
        return {str(key): value for key, value in (keys | _fields_of(context)).items()}

    def read_conversation(self, plain: PlainValues) -> tuple[str, list[Message]]:
        """Returns what the app was asked, as text, and the messages that came before it."""
        given = self.given
        earlier = plain.of_messages(_messages_in(self.snapshot.values)) if self.snapshot else []
        if isinstance(given, Command):
            return as_text(plain.of(given.update if given.resume is None else given.resume)), earlier
        messages = plain.of_messages(_messages_in(given))
        if messages and messages[-1]["role"] == "user":
            return text_of(messages[-1]["content"]), earlier + messages[:-1]
        asked = plain.of(given)
        if isinstance(asked, dict) and len(asked) == 1:
            (only,) = asked.values()
            if isinstance(only, str):
                return only, earlier
        return "" if asked is None else as_text(asked), earlier


def list_secrets(tool_context: Mapping[str, Any]) -> list[str]:
    """Returns the secrets in a tool context, at any depth, and the providers' keys in the environment."""
    found = [*providers_keys(), *secrets_in(tool_context)]
    for value in tool_context.values():
        if isinstance(value, SecretStr):
            found.append(value.get_secret_value())
        elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            fields = _fields_of(value)
            found += secrets_in(fields)
            found += [field.get_secret_value() for field in fields.values() if isinstance(field, SecretStr)]
    return found


def _is_a_name(value: Any) -> bool:
    """Tells whether a value is text, a number or a UUID. Another object's text may differ each time."""
    return value != "" and (isinstance(value, str | int) or hasattr(value, "urn"))


def _fields_of(context: Any) -> dict[Any, Any]:
    if isinstance(context, Mapping | BaseModel):
        return dict(context)
    if dataclasses.is_dataclass(context):
        return {field.name: getattr(context, field.name, None) for field in dataclasses.fields(context)}
    return dict(getattr(context, "__dict__", {}))


def _messages_in(state: Any) -> list[Any]:
    """Returns the messages of an input or a state, in any of the forms that LangGraph takes."""
    messages: Any = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", None)
    try:
        converted = convert_to_messages(messages if isinstance(messages, list) else [messages])
    except (ValueError, NotImplementedError, TypeError, KeyError):
        return []
    return [message for message in converted if message.type != "remove"]
