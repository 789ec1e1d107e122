"""Reads the exceptions of LangChain's integrations, and of the SDKs under them, as a server's errors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.exceptions import ContextOverflowError

from cogloom.models.base import Body, Overflow, Unsupported
from cogloom.models.errors import classify_error, infer_status, is_overflow
from cogloom.models.retry import Transient
from cogloom.util.errors import ModelError, SetupError, describe

_LOST = re.compile(r"Connect|Timeout|RemoteProtocol|ProtocolError|ReadError|Disconnect|IncompleteStream")
_NO_KEY = re.compile(r"resolve authentication|api.?key|locate credentials", re.I)
_CODE_IN_WORDS = re.compile(r"\b[a-z]+(?:_[a-z0-9]+)+\b")


@dataclass(frozen=True)
class _ServerError:
    status: int
    detail: Any
    headers: Mapping[str, str]


def classify_exception(name: str, error: Exception, sent: Body) -> ModelError:
    """Returns our exception for one of an integration's, by the server's status or code, or else by its type."""
    causes: list[BaseException] = [error]
    if error.__cause__:
        causes.append(error.__cause__)
    message = f"{name} failed: {describe(error)}"

    for cause in causes:
        served = _read_server_error(cause)
        if served is None:
            continue
        classified = classify_error(name, served.status, served.detail, sent, served.headers)
        if isinstance(error, ContextOverflowError) and type(classified) is ModelError:  # Its words were not known.
            return Overflow(str(classified), None)
        return classified

    if isinstance(error, ContextOverflowError) or is_overflow(message):
        return classify_error(name, 413, str(error), sent, {})
    is_lost = any(_LOST.search(kind.__name__) for cause in causes for kind in type(cause).__mro__)
    is_passing = getattr(error, "is_retryable", False) or "overloaded" in message.lower()
    if is_lost or is_passing or any(map(_came_in_stream, causes)):
        return Transient(f"{message.rstrip('.')}.")
    if isinstance(error, TypeError | ValueError):
        as_refusal = classify_error("", 400, message, sent, {})
        if isinstance(as_refusal, Unsupported):
            return Unsupported(message, as_refusal.feature)
    if _NO_KEY.search(message):
        return SetupError(f"{message} Set the provider's key, or the model's api_key.")
    return ModelError(message)


def _read_server_error(error: BaseException) -> _ServerError | None:
    """Returns what a server said in an SDK's exception, or None if the exception is not a server's answer."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return _read_boto_error(response)

    detail = getattr(error, "body", None) or getattr(error, "details", None) or str(error)
    status = getattr(error, "status_code", getattr(error, "code", None))
    if not isinstance(status, int) or status <= 200:  # It came inside a stream.
        status = _infer_status_in_stream(detail)
    if status is None:
        return None
    return _ServerError(status, detail, getattr(response, "headers", None) or {})


def _came_in_stream(error: BaseException) -> bool:
    """Tells whether an exception is a server's error that came after it had accepted the request."""
    status = getattr(error, "status_code", None)
    if isinstance(status, int):
        return status <= 200  # Ollama's is -1.
    return isinstance(getattr(error, "body", None), dict)


def _infer_status_in_stream(detail: Any) -> int | None:
    if not isinstance(detail, str):
        return infer_status(detail)
    for word in _CODE_IN_WORDS.findall(detail[:2000]):  # Of a failed response, ChatOpenAI keeps only the words.
        status = infer_status({"code": word})
        if status:
            return status
    return None


def _read_boto_error(response: dict[str, Any]) -> _ServerError | None:
    error = response.get("Error", {})
    metadata = response.get("ResponseMetadata", {})
    status = infer_status({"code": error.get("Code")}) or metadata.get("HTTPStatusCode")
    if not status:
        return None
    detail = {"message": error.get("Message") or error.get("Code")}
    return _ServerError(status, detail, metadata.get("HTTPHeaders", {}))
