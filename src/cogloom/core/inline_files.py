"""Finds the images and files inside data and text, so that they reach a model as attachments and not as base64."""

import json
import re
from typing import Any, NamedTuple

from cogloom.core.attachments import (
    BINARY,
    Part,
    content_of,
    filename_of,
    id_of_part,
    is_attachment,
    make_part,
    mention,
)

# How each kind of file begins, in base64. A provider refuses an image that is not of the type that it claims.
_TYPES_BY_OPENING = {
    r"iVBORw0KGg": "image/png",
    r"/9j/": "image/jpeg",
    r"R0lGOD[dl]": "image/gif",
    r"UklGR.{6}XRUJQ": "image/webp",
    r"JVBERi0": "application/pdf",
}
_OPENING = "|".join(_TYPES_BY_OPENING)
_HEADER = r"data:(?P<type>[\w.+-]{1,40}\\?/[\w.+-]{1,100})(?:;[\w-]{1,20}=[\w.-]{1,100})?;base64,"
_BASE64 = r"[A-Za-z0-9+/]"
_SHORTEST_BARE = 60  # With no header, anything shorter may only happen to begin as a file does.
_SHORTEST_IN_TEXT = 2000  # A model can copy a shorter one, as it must to edit a page that has an icon.
_WHOLE = re.compile(rf"(?:{_HEADER}|(?={_OPENING})(?=.{{{_SHORTEST_BARE}}}))(?P<data>[A-Za-z0-9+/\r\n]++=*)\s*")
# In a text, base64 may be broken into lines of one width. In the text of some JSON, it may have escapes too.
_ESCAPES = {r"\/": "/", r"\u002B": "+", r"\u002b": "+", r"\u003d": "=", r"\r": "", r"\n": ""}
_ESCAPED_DIGIT = r"\\/|\\u002[Bb]"
_DIGIT = rf"(?:{_BASE64}|{_ESCAPED_DIGIT})"
_PAD = r"(?:=|\\u003d)"
_LINES = "|".join(rf"(?:{_DIGIT}{{{width}}}(?:\r?\n|(?:\\r)?\\n)){{30,}}+" for width in (76, 64, 60))
# With no padding it could be the next word, so it has to end its line or its value.
_LAST_LINE = rf"(?:{_DIGIT}{{4}})*+(?:{_DIGIT}{{2,3}}{_PAD}+|(?=[\r\n\\\"')<]|$))"
_ONE_LINE = rf"(?={_DIGIT}{{{_SHORTEST_IN_TEXT}}})(?:{_BASE64}++|{_ESCAPED_DIGIT})++{_PAD}*"
_IN_TEXT = re.compile(
    rf"(?:{_HEADER}|(?<!{_BASE64})(?={_OPENING}|\\/9j\\/))(?P<data>{_ONE_LINE}|(?:{_LINES})(?:{_LAST_LINE})?)"
)
_URL_SAFE = re.compile(rf"[A-Za-z0-9_-]{{{_SHORTEST_IN_TEXT},}}+=*")
# These are far quicker to look for than a pattern.
_HINTS = (";base64,", "iVBORw0KGg", "/9j", "_9j_", "R0lGOD", "UklGR", "JVBERi0")
_TYPE_OF_A_PART = re.compile(r'"type": "[^"]*(?:image|file|audio|video|document)')
_KEYS_OF_A_PART = {
    *("type", "image_url", "file", "base64", "data", "source", "source_type", "url", "file_data", "input_audio"),
    *("mime_type", "mimeType", "filename", "detail", "id", "extras", "annotations", "meta", "_meta"),
}


class Separated(NamedTuple):
    value: Any  # With a mention in the place of each attachment.
    attachments: list[Part]


def separate_attachments(value: Any, *, with_links: bool = False) -> Separated:
    """Takes the images and files out of JSON data, in the forms of OpenAI, Anthropic, LangChain and MCP, or as base64.

    A part that holds only an address is taken only `with_links`. Some clients fetch an address or open it as a path, so
    it must not come from a tool's result, which anybody may have written.
    """
    if not _may_hold_attachments(value):
        return Separated(value, [])
    found: dict[str, Part] = {}

    def take(part: Part) -> str:
        found.setdefault(id_of_part(part), part)
        return mention(part)

    def take_match(match: re.Match[str]) -> str:
        data = _unescape("".join(match["data"].split()))
        media_type = _recognise(data) or _unescape(match["type"] or "")
        if media_type and media_type != BINARY:
            return take(make_part(media_type, data))
        if len(data) < _SHORTEST_IN_TEXT:
            return match[0]
        return f"[{len(data) * 3 // 4:,} bytes of binary data, not shown]"

    def convert(item: Any) -> Any:
        if isinstance(item, str):
            return convert_text(item)
        if isinstance(item, list):
            return list(map(convert, item))
        if not isinstance(item, dict):
            return item
        part = read_part(item)
        if part:
            part = {key: part[key] for key in ("type", part["type"])}
            rest = {key: convert(each) for key, each in item.items() if key not in _KEYS_OF_A_PART}
            return {"attachment": take(part), **rest} if rest else take(part)
        if with_links and item.get("type") == "image_url" and "image_url" in item:
            return take(item)
        return {key: convert(each) for key, each in item.items()}

    def convert_text(text: str) -> str:
        whole = _WHOLE.fullmatch(_in_standard_alphabet(text))
        if whole:
            return take_match(whole)
        return _IN_TEXT.sub(take_match, text) if may_hold_base64(text) else text

    return Separated(convert(value), list(found.values()))


def _may_hold_attachments(value: Any) -> bool:
    """Searches a value as text, which for a large one is many times quicker than a look at each of its items."""
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    return any(hint in text for hint in _HINTS) or _TYPE_OF_A_PART.search(text) is not None


def _unescape(text: str) -> str:
    for escape, character in _ESCAPES.items():
        text = text.replace(escape, character)
    return text


def _in_standard_alphabet(text: str) -> str:
    """Returns URL-safe base64 as the usual kind, with its padding. Any other text is returned as it is."""
    if not _URL_SAFE.fullmatch(text):
        return text
    return text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4)


def may_hold_base64(text: str) -> bool:
    return len(text) > _SHORTEST_IN_TEXT and any(hint in text for hint in _HINTS)


def read_part(block: dict[str, Any]) -> Part | None:
    """Returns a content block that holds an image or a file as a part in OpenAI's format, or None for any other."""
    if not is_attachment(block) and block.get("type") != "document":
        return None
    claimed: Any
    match block:
        case {"type": "image_url", "image_url": {"url": str()}} | {"type": "file", "file": {"file_data": str()}}:
            claimed, data = content_of(block)
            if not data:
                return None
            if _recognise(data) in (None, claimed):
                return block
        case {"type": "input_audio", "input_audio": {"data": str()}}:
            return block
        case {"image_url": str(url)} | {"file_data": str(url)} | {"url": str(url)}:
            inline = _WHOLE.fullmatch(url)
            if inline is None:
                return None
            data = inline["data"]
            claimed = inline["type"]
        case {"source": {"type": "base64", "data": str(data), **source}}:
            claimed = source.get("media_type")
        case {"base64": str(data)} | {"data": str(data)} if block.get("source_type", "base64") == "base64":
            claimed = block.get("mime_type") or block.get("mimeType")
        case _:
            return None
    media_type = _recognise(data) or claimed
    if not isinstance(media_type, str) or not re.fullmatch(r"[A-Za-z0-9+/\r\n]++=*\s*", data):
        return None
    extras = block.get("extras")
    named = extras if isinstance(extras, dict) and "filename" in extras else block
    filename = filename_of(block) or str(named.get("filename") or "")
    return make_part(media_type, "".join(data.split()), filename)


def _recognise(data: str) -> str | None:
    """Returns the media type that some base64 shows by its first bytes, if it is one that models take."""
    return next((media_type for opening, media_type in _TYPES_BY_OPENING.items() if re.match(opening, data)), None)
