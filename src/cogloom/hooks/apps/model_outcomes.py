"""Keeps what an app's own model returned or raised beyond a Reply, so that a replay gives the app the same again.

Apps act on these. Middleware retries by an error's class, and summarises by the tokens that a message reports.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation

from cogloom.core.events import ModelCalled
from cogloom.hooks.apps.outcomes import rebuild_exception
from cogloom.util.errors import ModelError
from cogloom.util.values import to_json

_WITH_HEADERS = ("headers", "ResponseMetadata")


def describe_generations(generations: Sequence[Generation]) -> dict[str, Any] | None:
    """Returns the `native` of a call that a chat model answered. A Reply has the first message's content."""
    messages = [generation.message for generation in generations if isinstance(generation, ChatGeneration)]
    if not messages:
        return None
    first, *others = messages
    native = {"response_metadata": _without_headers(first), "usage_metadata": getattr(first, "usage_metadata", None)}
    if others:
        native["others"] = [
            other.model_dump(exclude={"id", "type"}) | {"response_metadata": _without_headers(other)}
            for other in others
        ]
    return dict(to_json(native, str))


def _without_headers(message: Any) -> dict[str, Any]:
    """Returns a message's metadata without the response's HTTP headers, which may hold a cookie."""
    return {key: value for key, value in message.response_metadata.items() if key not in _WITH_HEADERS}


def describe_error(error: BaseException) -> dict[str, Any]:
    """Returns the `native` of a call that raised, with the error's plain attributes, such as its status code."""
    kind = type(error)
    attributes = {name: value for name, value in vars(error).items() if isinstance(value, str | int | dict | None)}
    return dict(to_json({"raised": [kind.__module__, kind.__qualname__, str(error)], "attributes": attributes}, str))


def error_in(called: ModelCalled) -> Exception:
    """Returns an exception of the kind that a failed call raised."""
    error = None
    if called.native:
        error = rebuild_exception(called.native["raised"], called.native["attributes"])
    return error or ModelError(called.error)


def restore_messages(first: AIMessage, native: dict[str, Any]) -> list[AIMessage]:
    """Returns the messages that a call gave, of which `first` was made from its Reply."""
    native = to_json(native)  # A copy, since the app may change its messages.
    first.response_metadata = native["response_metadata"]
    first.usage_metadata = native["usage_metadata"]
    return [first, *(AIMessage(**other) for other in native.get("others", ()))]
