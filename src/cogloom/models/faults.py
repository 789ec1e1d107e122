"""Decides what a server's error means: try again, ask another way, or tell the user."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from cogloom.core.attachments import attachments_in, kind_of
from cogloom.core.errors import ModelError, SetupError
from cogloom.core.values import as_text, shorten
from cogloom.models.base import Body, Feature, Overflow, Transient, Unsupported

_OVERFLOW = re.compile(r"context[ _](length|size|window)|too many tokens|prompt is too long", re.I)
_WINDOW = re.compile(r"context (?:length|size|window)(?: is| of)?(?: only)? \(?(\d{3,8})|> (\d{3,8}) maximum", re.I)
# The first that the error names, and that the request used, is the one to do without.
_FEATURES: list[tuple[Feature, str]] = [
    ("stream_options", r"stream_options|include_usage"),
    ("logprobs", r"log.?prob"),
    ("images", r"image|vision|multi.?modal|content must be a string"),
    ("files", r"\bfile|\bpdf|document|multi.?modal|content must be a string"),
    ("reasoning_effort", r"(?=.*(reasoning|thinking))(?=.*(not support|unknown|unrecogni|unsupported param|extra))"),
    ("response_format", r"response.format|json.schema|json.object|json mode|structured output|grammar|schema"),
    ("max_tokens", r"(?=.*max_(completion_)?tokens)(?=.*(unsupported|not supported|unknown|unrecogni|extra|instead))"),
    ("tool_choice", r"tool_choice"),
    ("tools", r"\btools\b|tool.(call|use|choice)|function.call"),
    ("system", r"system (role|message|prompt|instruction)s? (is |are )?not|not support.{0,20}system"),
    ("stream", r"\bstream"),
]


def is_overflow(words: str) -> bool:
    return _OVERFLOW.search(words) is not None


def fault(name: str, status: int, detail: Any, sent: Body, headers: Mapping[str, str]) -> ModelError:
    """`name` says which model at which address; `detail` is the error's body."""
    words = _words(detail)
    said = f"{name} answered {status}: {shorten(words, 300).rstrip('.') or 'no details'}."
    if status in (401, 403):
        return SetupError(f"{said} Check OPENAI_API_KEY, or the model's api_key.")
    if (is_overflow(as_text(detail)) or status == 413) and status != 429:
        window = _WINDOW.search(words.replace(",", ""))
        fix = "Shorten the prompt, add a `compact` node, or set the model's context_window and request.max_tokens."
        return Overflow(f"{said} {fix}", int(window[1] or window[2]) if window else None)
    if status in (400, 404, 422, 501) or (status == 500 and re.search("support|requires", words)):
        for feature, pattern in _FEATURES:
            if _uses(sent, feature) and re.search(pattern, as_text(detail), re.I | re.S):
                return Unsupported(said, feature)
    if status in (404, 405) or 300 <= status < 400:
        return SetupError(f"{said} Check the model's name, and the base URL, which usually ends in /v1.")
    if status in (408, 409, 429) or status >= 500:
        is_spent = "insufficient_quota" in as_text(detail)
        return ModelError(said) if is_spent else Transient(said, _retry_after(headers))
    return ModelError(said)


def fault_in_reply(name: str, detail: Any, sent: Body) -> ModelError:
    """For an error that came inside a 200. It is taken for a passing one unless it says otherwise."""
    code = detail.get("code") if isinstance(detail, dict) else None
    code = 400 if is_overflow(as_text(detail)) and not str(code).isdigit() else code
    if str(code).isdigit() and 400 <= int(str(code)) < 600:
        return fault(name, int(str(code)), detail, sent, {})
    return Transient(f"{name} sent an error in place of a reply: {shorten(_words(detail), 300).rstrip('.')}.")


def _uses(sent: Body, feature: Feature) -> bool:
    if feature in ("images", "files"):
        return any(kind_of(part) == feature for message in sent["messages"] for part in attachments_in(message))
    return sent["messages"][0]["role"] == "system" if feature == "system" else feature in (*sent, "max_tokens")


def _words(detail: Any) -> str:
    while isinstance(detail, dict) and (inner := detail.get("error") or detail.get("message") or detail.get("detail")):
        detail = inner
    return as_text(detail or "")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
