"""Images and files that come with a message, as parts in the OpenAI format."""

import base64
import hashlib
import mimetypes
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from cogloom.core.messages import Message
from cogloom.util.files import read_bytes, read_text
from cogloom.util.values import as_text

Part = dict[str, Any]
Attachment = str | os.PathLike[str] | Part
MAX_BYTES = 20 * 2**20
TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")
BINARY = "application/octet-stream"
# A machine need not know these, and would then take such a file for text.
TYPES_BY_SUFFIX = {
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".webp": "image/webp",
}


def part_of(given: Attachment) -> Part:
    """A part as it is, or one made from a file. A text file becomes text, which every model takes."""
    if isinstance(given, dict):
        return given
    path = Path(given)
    media_type = TYPES_BY_SUFFIX.get(path.suffix.lower()) or mimetypes.guess_type(path)[0] or "text/plain"
    if media_type.startswith(TEXT_TYPES):
        return quote_file(path.name, read_text(path, MAX_BYTES))
    return make_part(media_type, base64.b64encode(read_bytes(path, MAX_BYTES)).decode(), path.name)


def make_part(media_type: str, data: str, filename: str | None = None) -> Part:
    """Returns the part for an image or a file, whose `data` is in base64."""
    url = f"data:{media_type};base64,{data}"
    if media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    filename = filename or f"file{mimetypes.guess_extension(media_type) or ''}"
    return {"type": "file", "file": {"filename": filename, "file_data": url}}


def text_part(text: str) -> Part:
    return {"type": "text", "text": text}


def quote_file(filename: str, text: str) -> Part:
    return text_part(f"The attached file {filename}:\n{text}\n")


def is_attachment(part: object) -> bool:
    return isinstance(part, dict) and any(kind in str(part.get("type")) for kind in ("image", "file", "audio", "video"))


def attachments_in(message: Message) -> list[Part]:
    content = message.get("content")
    return list(filter(is_attachment, content)) if isinstance(content, list) else []


def kind_of(part: Part) -> Literal["images", "files"]:
    return "images" if "image" in part["type"] else "files"


def filename_of(part: Part) -> str:
    return str(part["file"].get("filename") or "") if isinstance(part.get("file"), dict) else ""


def name_of(part: Part) -> str:
    if filename_of(part):
        return f"the file {filename_of(part)}"
    return "an image" if kind_of(part) == "images" else "a file"


def content_of(part: Part) -> tuple[str, str]:
    """Returns an attachment's media type and its base64. Both are empty if it only says where its content is."""
    match part:
        case {"image_url": {"url": str(url)}} | {"file": {"file_data": str(url)}} if url.startswith("data:"):
            header, _, data = url.partition(",")
            return header.removeprefix("data:").partition(";")[0].lower(), data
    return "", ""


def id_of_part(part: Part) -> str:
    """Returns a name that attachments with the same content share."""
    content = content_of(part)[1] or as_text(part)
    return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:8]


def mention(part: Part) -> str:
    """Returns the words that stand for an attachment in a text."""
    return f"[{name_of(part)} #{id_of_part(part)}]"


def label_parts(parts: Iterable[Part]) -> list[Part]:
    """Returns each distinct attachment after its mention, so that a model can tell which one a text means."""
    distinct = {mention(part): part for part in parts}
    return [each for label, part in distinct.items() for each in (text_part(f"\n{label}:\n"), part)]


def with_parts(message: Message, parts: Sequence[Part]) -> Message:
    return {**message, "content": [*parts, text_part(message["content"])]} if parts else message


def with_text(message: Message, text: str) -> Message:
    """Returns a message with another text, and the same attachments."""
    return with_parts(message | {"content": text}, attachments_in(message))
