"""Decides what a server's error means: try again, ask another way, or tell the user."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from cogloom.core.attachments import attachments_in, kind_of
from cogloom.core.messages import REASONING
from cogloom.models.base import Body, CapRefused, Overflow, Unsupported
from cogloom.models.retry import Transient
from cogloom.models.strict_schema import has_bounds
from cogloom.util.errors import ModelError, SetupError
from cogloom.util.values import as_text, shorten

_OVERFLOW = re.compile(
    r"context[ _](length|size|window|limit)|too many (input )?tokens|(prompt|input) is too long|maximum prompt length"
    r"|input token(s| count).{0,20} exceed|reduce the length of the messages",
    re.I,
)
_WINDOW = re.compile(
    r"(?:(?:context|prompt) (?:length|size|window)(?: is| of)?(?: only)?|tokens allowed|configured limit of)"
    r" \(?(\d{3,8})|(?:>|with) (\d{3,8}) maximum",
    re.I,
)
_CAP = r"max_?(completion_|output_?|new_)?tokens"
_CAP_TOO_HIGH = re.compile(
    rf"(?=.*{_CAP})(?=.*(too large|at most|less than|<=| > \d|range|exceed|above max))", re.I | re.S
)
_BAD_GENERATION = re.compile(
    r"json_validate_failed|tool_use_failed|output_parse_failed|failed to parse (input|tool)", re.I
)
_NO_SUCH_MODEL = re.compile(
    r"model_not_found|model not exist|(invalid|unknown|no such) model|not a valid model|model_decommissioned"
    r"|model\b.{0,80}(does not exist|not found|has been (deprecated|decommissioned))",
    re.I,
)
_DELAY = re.compile(r"(?:(?:try again|retry) (?:in|after) |retryDelay\W+)((?:[\d.]+ ?(?:ms|h|m|s)[a-z]*)+)", re.I)
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600}
_REFUSED = r"(?=.*(support|deprecated|unknown|unrecogni|unexpected|extra|only|cannot|not (be )?(allowed|permitted)))"
_SETTINGS = ("temperature", "top_p", "top_k", "stop", "seed", "frequency_penalty", "presence_penalty")
_ONE_SCHEMA = r"invalid schema|schema[.:] ?(strict|schema|for)|\bstrict\b|keyword|too (complex|large|many)|conversion"
# The first that the error names, and that the request used, is the one to do without.
_FEATURES = [
    ("chat", r"/v1/responses"),
    ("bare_calls", r"(?=.*(reasoning_content|thought.signature|thinking))(?=.*(passed back|missing|must start with))"),
    ("reasoning", rf"(?=.*(reasoning(_content|_details)|\.reasoning|'reasoning'|extra_content)){_REFUSED}"),
    ("reasoning", r"invalid.{0,3}(signature|encrypted)|encrypted content.{0,60} not be|of type 'reasoning'"),
    ("include", r"encrypted content is not supported|\binclude\b"),
    ("names", rf"(?=.*(\.name\b|'name'|\"name\"))(?=.*message){_REFUSED}"),
    ("stream_options", r"stream_options|include_usage"),
    ("logprobs", r"log.?prob"),
    *((setting, rf"(?=.*\b{setting}(_?sequences)?\b){_REFUSED}") for setting in _SETTINGS),
    ("images", r"image|vision|multi.?modal|content must be a string"),
    ("files", r"\bfile|\bpdf|document|multi.?modal|content must be a string"),
    ("reasoning_effort", r"(?=.*(reasoning|thinking))(?=.*(not support|unknown|unrecogni|unsupported param|extra))"),
    ("bounds", r"(?=.*schema|.*grammar)(?=.*((min|max)(imum|_?items|_?length)|pattern|regex|'format'|uniqueItems))"),
    ("schema", _ONE_SCHEMA),
    (
        "response_format",
        r"response.format|text\.format|json.schema|json.object|json mode|structured output|grammar|schema",
    ),
    ("max_tokens", rf"(?=.*{_CAP})(?=.*(unsupported|not supported|unknown|unrecogni|extra|instead))"),
    ("tool_choice", r"tool_?choice"),
    ("tools", r"(?=.*(\btools?\b|tool.(call|use|choice)|function.call))(?=.*(support|enable|requires|unknown|extra))"),
    ("these_tools", r"\btools\b|tool.(call|use|choice)|function.call|schema"),
    ("system", r"system (role|message|prompt|instruction)s? (is |are )?not|not support.{0,20}system"),
    ("stream", r"\bstream"),
]
DOCTOR = "`cogloom doctor` lists the server's models."


def is_overflow(words: str) -> bool:
    return _OVERFLOW.search(words) is not None


def fault(name: str, status: int, detail: Any, sent: Body, headers: Mapping[str, str]) -> ModelError:
    """`name` says which model at which address; `detail` is the error's body."""
    words, whole = _words(detail), as_text(detail)[:20_000]
    said = f"{name} answered {status}: {shorten(words, 300).rstrip('.') or 'no details'}."
    if status in (401, 403):
        key = "OPENAI_API_KEY" if name.startswith("openai:") else "the provider's key"
        return SetupError(f"{said} Check {key}, or the model's api_key.")
    if status != 429 and (error := _too_long(said, status, words, whole, sent)):
        return error
    if _BAD_GENERATION.search(whole):
        return Transient(said, 0)
    if status in (400, 404, 422, 501) or (status == 500 and re.search("support|requires|conversion", words)):
        used = set(_features_of(sent))
        for feature, pattern in _FEATURES:
            if feature in used and re.search(pattern, whole[:2000], re.I | re.S):
                return Unsupported(said, feature)
        if _NO_SUCH_MODEL.search(whole):
            return SetupError(f"{said} Check the model's name. {DOCTOR}")
    if status in (404, 405) or 300 <= status < 400:
        return SetupError(f"{said} Check the model's name, and the base URL, which usually ends in /v1. {DOCTOR}")
    if (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in whole:
        return Transient(said, _delay(headers, whole), is_throttled=status == 429)
    return ModelError(said)


def fault_in_reply(name: str, detail: Any, sent: Body) -> ModelError:
    """For an error that came inside a 200. It is taken for a passing one unless it says otherwise."""
    code = detail.get("code") if isinstance(detail, dict) else None
    if not str(code).isdigit():
        code = 429 if code == "rate_limit_exceeded" else 400 if is_overflow(as_text(detail)) else code
    if str(code).isdigit() and 400 <= int(str(code)) < 600:
        return fault(name, int(str(code)), detail, sent, {})
    return Transient(f"{name} sent an error in place of a reply: {shorten(_words(detail), 300).rstrip('.')}.")


def _too_long(said: str, status: int, words: str, whole: str, sent: Body) -> ModelError | None:
    window = _WINDOW.search(words := re.sub(r"(?<=\d),(?=\d{3})", "", words))
    cap = sent.get("max_tokens") or sent.get("max_completion_tokens") or 0
    if not window and _CAP_TOO_HIGH.match(words[:2000]):
        lower = [number for number in map(int, re.findall(r"(?<![\w-])\d{3,7}\b", words)) if number < cap]
        if lower or cap > 1024:
            return CapRefused(said, max(lower, default=cap // 2))
    if is_overflow(whole) or status == 413:
        fix = "Shorten the prompt, add a `compact` node, or set the model's context_window and request.max_tokens."
        return Overflow(f"{said} {fix}", int(window[1] or window[2]) if window else None)
    return None


def _features_of(sent: Body) -> Iterator[str]:
    yield from (*sent, "max_tokens")
    yield from ["these_tools"] * ("tools" in sent)
    schema = sent.get("response_format", {}).get("json_schema", {}).get("schema")
    yield from ["schema"] * bool(schema) + ["system"] * (sent["messages"][0]["role"] == "system")
    if any(map(has_bounds, [schema, *(tool.get("function", {}).get("parameters") for tool in sent.get("tools", ()))])):
        yield "bounds"
    for message in sent["messages"]:
        yield from map(kind_of, attachments_in(message))
        yield from ["names"] * ("name" in message)
        yield from ["reasoning"] if REASONING in message else ["bare_calls"] * bool(message.get("tool_calls"))


def _words(detail: Any) -> str:
    detail = detail[0] if isinstance(detail, list) and len(detail) == 1 else detail  # As Gemini sends it.
    while isinstance(detail, dict) and (inner := detail.get("error") or detail.get("message") or detail.get("detail")):
        upstream = isinstance(detail.get("metadata"), dict) and detail["metadata"].get("raw")  # OpenRouter's.
        detail = f"{inner}: {as_text(upstream)}" if upstream else inner
    return as_text(detail or "")


def _delay(headers: Mapping[str, str], body: str) -> float | None:
    value = headers.get("retry-after-ms") or headers.get("retry-after", "")
    try:
        seconds = float(value) / (1000 if headers.get("retry-after-ms") else 1)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            told = _DELAY.search(body)
            spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|mil|h|m|s)", told[1].lower() if told else "")
            seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in spans) if spans else math.nan
    return max(seconds, 0) if math.isfinite(seconds) else None
