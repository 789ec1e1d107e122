"""Images and files that come with a message, as parts in the OpenAI format."""

import base64
import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from cogloom.core.messages import Message, text_of
from cogloom.util.files import read_bytes, read_text

Part = dict[str, Any]
Attachment = str | os.PathLike[str] | Part
MAX_BYTES = 20 * 2**20
_TEXT = ("text/", "application/json", "application/xml", "application/yaml")


def part_of(given: Attachment) -> Part:
    """A part as it is, or one made from a file. A text file becomes text, which every model takes."""
    if isinstance(given, dict):
        return given
    path = Path(given)
    kind = mimetypes.guess_type(path)[0] or "text/plain"
    if kind.startswith(_TEXT):
        return {"type": "text", "text": f"The attached file {path.name}:\n{read_text(path, MAX_BYTES)}\n"}
    data = f"data:{kind};base64,{base64.b64encode(read_bytes(path, MAX_BYTES)).decode()}"
    if kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": data}}
    return {"type": "file", "file": {"filename": path.name, "file_data": data}}


def is_attachment(part: object) -> bool:
    return isinstance(part, dict) and any(kind in str(part.get("type")) for kind in ("image", "file", "audio", "video"))


def attachments_in(message: Message) -> list[Part]:
    content = message.get("content")
    return list(filter(is_attachment, content)) if isinstance(content, list) else []


def kind_of(part: Part) -> Literal["images", "files"]:
    return "images" if "image" in part["type"] else "files"


def name_of(part: Part) -> str:
    named = isinstance(part.get("file"), dict) and part["file"].get("filename")
    if named:
        return f"the file {named}"
    return "an image" if kind_of(part) == "images" else "a file"


def with_parts(message: Message, parts: Sequence[Part]) -> Message:
    return {**message, "content": [*parts, {"type": "text", "text": message["content"]}]} if parts else message


def as_accepted(message: Message, *, images: bool, files: bool) -> Message:
    """Returns a message with a remark for each part that the model does not take, so that it need not guess."""
    if not isinstance(message.get("content"), list):
        return message
    takes = {"images": images, "files": files}
    parts = [
        {"type": "text", "text": f"[The user attached {name_of(part)}, which you cannot see.]\n"}
        if is_attachment(part) and not takes[kind_of(part)]
        else part
        for part in message["content"]
    ]
    is_plain = all(isinstance(part, dict) and part.keys() == {"type", "text"} for part in parts)
    return {**message, "content": text_of(parts) if is_plain else parts}
