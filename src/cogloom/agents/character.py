"""A character, parsed from any of the forms that ElizaOS has used."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cogloom.core.assessor import Line
from cogloom.core.items import Name
from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen, parsed_by, value_error
from cogloom.util.imports import locate

_DOCUMENTS = (".txt", ".md", ".markdown", ".mdx", ".rst", ".pdf")


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        return [entry for entry in value if entry is not None]
    return value


def _strip_texts(texts: list[str]) -> list[str]:
    return [text.strip() for text in texts if text.strip()]


def _join_lines(value: Any) -> Any:
    return "\n".join(map(str, value)) if isinstance(value, list) else value


def _as_style(value: Any) -> Any:
    return {"all": value} if isinstance(value, list | str) else value


def _as_conversation(value: Any) -> Any:
    return value["examples"] if isinstance(value, dict) and "examples" in value else value


def _as_conversations(value: Any) -> Any:
    """Takes a flat list of messages for one conversation."""
    if not isinstance(value, list) or not value:
        return value
    is_flat = all(isinstance(entry, dict) and "examples" not in entry for entry in value)
    return [value] if is_flat else value


def _find_path(value: Any, folder: Path) -> Path:
    # ElizaOS looks in a folder called knowledge.
    places = [locate(str(value), base) for base in (folder, folder / "knowledge", folder.parent / "knowledge")]
    try:
        return next(place for place in places if place.exists())
    except (StopIteration, OSError, ValueError):
        raise InputError(f"there is no {places[0]}. A path is relative to the character's file.", "no-file") from None


def _names_a_path(text: str) -> bool:
    """Says whether a piece of knowledge that is given as text is the name of a file or a folder."""
    if "://" in text:
        return False
    is_one_word = len(text.split()) == 1
    if text.lower().endswith(_DOCUMENTS) and (is_one_word or text.startswith(("./", "../"))):
        return True
    if is_one_word and text.startswith(("./", "../", "knowledge/")):
        return True
    return re.fullmatch(r"[\w.-]+/[^\n.]{1,80}\.(md|txt|pdf)|[\w./-]+\.(csv|json)", text) is not None


def _read_knowledge(value: Any) -> dict[str, Any]:
    """Returns the fields of a Knowledge, from any form that one may be written in."""
    if isinstance(value, str):
        return {"path": value} if _names_a_path(value) else {"text": value}
    if isinstance(value, dict):
        item = value.get("item")
        if isinstance(item, dict):  # As version 2 serialises it.
            given = item.get("value")
            return _read_knowledge(given if isinstance(given, dict) else {item.get("case"): given})
        content = value.get("content") or value.get("text")
        text = content.get("text") if isinstance(content, dict) else content
        path = value.get("path") or value.get("directory")
        shared = value.get("shared") or False
        if text:
            return {"text": text, "source": path, "shared": shared}
        if path:
            return {"path": path, "shared": shared}
    raise value_error("bad-value", "a piece of knowledge is text, a path, {path}, {directory} or {content}.")


Texts = Annotated[list[str], BeforeValidator(_as_list), AfterValidator(_strip_texts)]


class Knowledge(Frozen):
    text: str | None = None
    source: str | None = None
    path: Annotated[Path, parsed_by(_find_path)] | None = None
    shared: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_any_form(cls, value: Any) -> Any:
        return _read_knowledge(value)


class Style(Frozen):
    all: Texts = []
    chat: Texts = []
    post: Texts = []


class Character(Frozen):
    name: Name
    bio: Texts
    id: str | None = None
    username: str | None = None
    system: Annotated[str, BeforeValidator(_join_lines)] = ""
    lore: Texts = []
    topics: Texts = []
    adjectives: Texts = []
    style: Annotated[Style, BeforeValidator(_as_style)] = Field(default_factory=Style)
    message_examples: Annotated[
        list[Annotated[list[Line], BeforeValidator(_as_conversation)]], BeforeValidator(_as_conversations)
    ] = Field([], alias="messageExamples")
    post_examples: Texts = Field([], alias="postExamples")
    templates: dict[str, str] = {}
    knowledge: Annotated[list[Knowledge], BeforeValidator(_as_list)] = []
    plugins: Annotated[list[Any], BeforeValidator(_as_list)] = []
    settings: dict[str, Any] = {}
