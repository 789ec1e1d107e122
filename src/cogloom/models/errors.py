"""Decides what a server's error means: try again, ask another way, or tell the user."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, get_args

from cogloom.core.attachments import attachments_in, kind_of
from cogloom.core.messages import REASONING
from cogloom.models.base import Body, CacheMark, CapRefused, Overflow, Unsupported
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
    ("cache", r"cache_control|cache.?point|prompt_cache_breakpoint|prompt caching"),
    ("chat", r"/v1/responses"),
    ("bare_calls", r"(?=.*(reasoning_content|thought.signature|thinking))(?=.*(passed back|missing|must start with))"),
    ("reasoning", rf"(?=.*(reasoning(_content|_details)|\.reasoning|'reasoning'|extra_content)){_REFUSED}"),
    ("reasoning", r"invalid.{0,3}(signature|encrypted)|encrypted content.{0,60} not be|of type 'reasoning'"),
    ("store", rf"(?=.*\bstore\b){_REFUSED}"),
    ("include", r"encrypted content is not supported|\binclude\b"),
    ("names", rf"(?=.*(\.name\b|'name'|\"name\"))(?=.*message){_REFUSED}"),
    ("stream_options", r"stream_options|include_usage"),
    ("logprobs", r"log.?prob"),
    *((setting, rf"(?=.*\b{setting}(_?sequences)?\b){_REFUSED}") for setting in _SETTINGS),
    ("images", r"image|vision|\bmime|media.?type|multi.?modal|content must be a string"),
    (
        "files",
        r"\bfile|\bpdf|document|audio|video|\bmime|media.?type|content.type|multi.?modal|content must be a string",
    ),
    ("reasoning_effort", r"(?=.*(reasoning|thinking))(?=.*(not support|unknown|unrecogni|unsupported param|extra))"),
    ("bounds", r"(?=.*schema|.*grammar)(?=.*((min|max)(imum|_?items|_?length)|pattern|regex|'format'|uniqueItems))"),
    ("schema", _ONE_SCHEMA),
    (
        "response_format",
        r"response.format|text\.?format|output.?(config\.)?format|outputConfig|json.schema|json.object|json mode"
        r"|structured output|grammar|schema",
    ),
    ("max_tokens", rf"(?=.*{_CAP})(?=.*(unsupported|not supported|unknown|unrecogni|extra|instead))"),
    ("tool_choice", r"tool_?choice"),
    ("tools", r"(?=.*(\btools?\b|tool.(call|use|choice)|function.call))(?=.*(support|enable|requires|unknown|extra))"),
    ("these_tools", r"\btools\b|tool.(call|use|choice)|function.call|schema"),
    ("system", r"system (role|message|prompt|instruction)s? (is |are )?not|(not|n't) support.{0,20}system"),
    ("stream", r"\bstream"),
]
# One picture is at fault, and the model still takes others.
_BAD_IMAGE = re.compile(
    r"invalid_(base64_)?image|image_(too_|file_|parse_error|content_policy)|unsupported_image_media|empty_image_file"
    r"|failed_to_download_image|(could not|unable to) process (input )?image|image (exceeds|dimensions exceed)",
    re.I,
)
_SPENT_QUOTA = re.compile(r"insufficient_quota|billing_(error|hard_limit)|quotaId\W+\w*PerDay")
_TOO_LARGE = re.compile(r"request too large.*?limit (\d+)", re.I | re.S)
# An error inside a stream has a code and no HTTP status. These are the codes of each SDK, in lower case.
_CODES_BY_STATUS = {
    400: (
        *("invalid_request_error", "invalid_prompt", "data_residency_mismatch", "bio_policy"),
        *("misalignment_policy_violation", "validationexception", "servicequotaexceededexception"),
    ),
    401: ("authentication_error", "invalid_api_key"),
    402: ("insufficient_quota", "billing_error"),
    403: ("permission_error", "accessdeniedexception"),
    404: ("not_found_error", "resourcenotfoundexception"),
    408: ("timeout_error", "vector_store_timeout", "modeltimeoutexception"),
    413: ("request_too_large",),
    424: ("modelerrorexception", "modelstreamerrorexception"),
    429: ("rate_limit_exceeded", "rate_limit_error", "throttlingexception", "modelnotreadyexception"),
    500: ("server_error", "api_error", "internalserverexception"),
    503: ("overloaded_error", "serviceunavailableexception"),
}
_ECHOES = ("failed_generation", "input")  # Where Groq quotes the model's reply, and FastAPI the request.
_PASSING = (408, 409, 424, 429)  # With every 5xx. Bedrock's 424 is a fault of the model behind it.
DOCTOR = "`cogloom doctor` lists the server's models."


def is_overflow(words: str) -> bool:
    return _OVERFLOW.search(words) is not None


def classify_error(name: str, status: int, detail: Any, sent: Body, headers: Mapping[str, str]) -> ModelError:
    """Returns the exception for a server's error. Its type says what to do next.

    `name` says which model at which address, and `detail` is the error's body.
    """
    detail = _remove_echoes(detail)
    words = _extract_message(detail)
    whole = as_text(detail)[:20_000]
    message = f"{name} answered {status}: {shorten(words, 300).rstrip('.') or 'no details'}."
    if status == 403 and _find_refused_feature(whole, sent) == "cache":  # As Bedrock refuses it for older models.
        return Unsupported(message, "cache")
    if status in (401, 403):
        key = "OPENAI_API_KEY" if name.startswith("openai:") else "the provider's key"
        return SetupError(f"{message} Check {key}, or the model's api_key.")
    if _SPENT_QUOTA.search(whole):
        return ModelError(f"{message} The account's quota is spent. Raise it, or give the model a `fallback`.")
    if status < 500 and _BAD_IMAGE.search(whole):
        if "images" in _list_features(sent) and "content_policy" not in whole:
            return Unsupported(message, "images")
        return ModelError(f"{message} Mend or remove that image.")
    over_rate_limit = _TOO_LARGE.search(words)
    if over_rate_limit:
        return _classify_too_large(message, int(over_rate_limit[1]), sent)
    if status != 429:
        too_long = _classify_length_error(message, status, words, whole, sent)
        if too_long:
            return too_long
    if _BAD_GENERATION.search(whole):
        return Transient(message, 0)

    is_refusal = status in (400, 404, 422, 501) or (status == 500 and re.search("support|requires|conversion", words))
    if is_refusal:
        feature = _find_refused_feature(whole, sent)
        if feature:
            return Unsupported(message, feature)
        if _NO_SUCH_MODEL.search(whole):
            return SetupError(f"{message} Check the model's name. {DOCTOR}")
    if status in (404, 405) or 300 <= status < 400:
        return SetupError(f"{message} Check the model's name, and the base URL, which usually ends in /v1. {DOCTOR}")
    if status in _PASSING or status >= 500:
        return Transient(message, _read_delay(headers, whole), is_throttled=status == 429)
    return ModelError(message)


def classify_error_in_reply(name: str, detail: Any, sent: Body) -> ModelError:
    """Returns the exception for an error that came inside a 200. It is transient unless it says otherwise."""
    status = infer_status(detail)
    if status is not None and 400 <= status < 600:
        return classify_error(name, status, detail, sent, {})
    words = shorten(_extract_message(detail), 300).rstrip(".")
    return Transient(f"{name} sent an error in place of a reply: {words}.")


def infer_status(detail: Any) -> int | None:
    """Returns the HTTP status that an error's code stands for, or None if the code is not known."""
    if isinstance(detail, dict):
        if isinstance(detail.get("error"), dict):
            return infer_status(detail["error"])
        for key in ("code", "type"):
            code = str(detail.get(key)).lower()
            if code.isdigit():
                return int(code)
            for status, codes in _CODES_BY_STATUS.items():
                if code in codes:
                    return status
    words = as_text(detail)
    if is_overflow(words) or _BAD_IMAGE.search(words):
        return 400
    return None


def _classify_too_large(message: str, limit: int, sent: Body) -> ModelError:
    """Returns the exception for one request that alone passes the limit on tokens a minute, which no wait can cure.

    The cap on the reply counts towards that limit, so it gives way first.
    """
    cap = sent.get("max_tokens") or sent.get("max_completion_tokens") or 0
    if cap > limit // 4:
        return CapRefused(message, limit // 4)
    return Overflow(f"{message} Shorten the prompt, or have the provider raise that limit.", limit)


def _classify_length_error(message: str, status: int, words: str, whole: str, sent: Body) -> ModelError | None:
    """Returns CapRefused or Overflow if an error is about the length of the reply or of the prompt."""
    words = re.sub(r"(?<=\d),(?=\d{3})", "", words)  # So that 8,192 is one number.
    window_match = _WINDOW.search(words)
    cap = sent.get("max_tokens") or sent.get("max_completion_tokens") or 0
    if not window_match and _CAP_TOO_HIGH.match(words[:2000]):
        numbers = [int(digits) for digits in re.findall(r"(?<![\w-])\d{3,7}\b", words)]
        lower_caps = [number for number in numbers if number < cap]
        if lower_caps or cap > 1024:
            return CapRefused(message, max(lower_caps, default=cap // 2))
    if is_overflow(whole) or status == 413:
        fix = "Shorten the prompt, add a `compact` node, or set the model's context_window and request.max_tokens."
        window = int(window_match[1] or window_match[2]) if window_match else None
        return Overflow(f"{message} {fix}", window)
    return None


def _find_refused_feature(error_text: str, sent: Body) -> str | None:
    used = _list_features(sent)
    for feature, pattern in _FEATURES:
        if feature in used and re.search(pattern, error_text[:2000], re.I | re.S):
            return feature
    return None


def _list_features(sent: Body) -> set[str]:
    """Returns the features that a request used, by their names in `_FEATURES`."""
    features = {*sent, "max_tokens"}
    if "tools" in sent:
        features.add("these_tools")
    schema = sent.get("response_format", {}).get("json_schema", {}).get("schema")
    if schema:
        features.add("schema")
    if sent["messages"][0]["role"] == "system":
        features.add("system")
    tool_schemas = [tool.get("function", {}).get("parameters") for tool in sent.get("tools", ())]
    if has_bounds(schema) or any(map(has_bounds, tool_schemas)):
        features.add("bounds")
    for message in sent["messages"]:
        features.update(map(kind_of, attachments_in(message)))
        if isinstance(message.get("content"), list) and any(map(_is_cache_mark, message["content"])):
            features.add("cache")
        if "name" in message:
            features.add("names")
        if REASONING in message:
            features.add("reasoning")
        elif message.get("tool_calls"):
            features.add("bare_calls")
    return features


def _is_cache_mark(part: Any) -> bool:
    return isinstance(part, dict) and any(mark in part for mark in get_args(CacheMark))


def _remove_echoes(detail: Any) -> Any:
    """Returns an error's body without the conversation's own words, which could be taken for the server's."""
    if isinstance(detail, list):
        return list(map(_remove_echoes, detail))
    if isinstance(detail, dict):
        return {key: _remove_echoes(value) for key, value in detail.items() if key not in _ECHOES}
    return detail


def _extract_message(detail: Any) -> str:
    """Returns the words of an error, however deep in its body the server has put them."""
    if isinstance(detail, list) and len(detail) == 1:  # As Gemini sends it.
        detail = detail[0]
    while isinstance(detail, dict):
        inner = detail.get("error") or detail.get("message") or detail.get("detail")
        if not inner:
            break
        metadata = detail.get("metadata")
        detail = inner
        if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter quotes the provider there.
            detail = f"{inner}: {as_text(metadata['raw'])}"
    return as_text(detail or "")


def _read_delay(headers: Mapping[str, str], body: str) -> float | None:
    """Returns the seconds that a server asks us to wait, in its headers or else in its words."""
    seconds = _read_delay_header(headers)
    if seconds is None:
        seconds = _read_delay_in_words(body)
    if seconds is None or not math.isfinite(seconds):
        return None
    return max(seconds, 0)


def _read_delay_header(headers: Mapping[str, str]) -> float | None:
    milliseconds = headers.get("retry-after-ms")
    value = milliseconds or headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value) / 1000 if milliseconds else float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return None


def _read_delay_in_words(body: str) -> float | None:
    """Reads a delay such as "try again in 1m30s"."""
    delay = _DELAY.search(body)
    if not delay:
        return None
    spans = re.findall(r"(\d+(?:\.\d+)?) ?(ms|mil|h|m|s)", delay[1].lower())
    if not spans:
        return None
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in spans)
