"""What memory holds, and whose it is."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator, model_validator

from cogloom.util.errors import InputError
from cogloom.util.frozen import Frozen, OneOrMore, value_error
from cogloom.util.values import digest, shorten, well_formed

DEFAULT_USER = "default"
MAX_TEXT_CHARACTERS = 100_000
Kind = Literal["fact", "message", "lesson", "feedback", "entity"]
FactType = Literal["fact", "opinion", "status"]


def checked_name(label: str, name: Any) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 256):
        raise InputError(f"The {label} must be 1 to 256 printable characters, not {shorten(ascii(name), 60)}.")
    return name


def _name(text: str) -> str:
    text = " ".join(text.split())
    if not text or len(text) > 256:
        raise value_error("bad-value", "it must be 1 to 256 characters")
    return text.replace("\0", "")


def _text(text: str) -> str:
    text = text.replace("\0", "").strip()
    if not text:
        raise value_error("bad-value", "it is blank")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise value_error("too-large", f"it is longer than {MAX_TEXT_CHARACTERS:,} characters. Split it")
    return text


def _time(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return datetime.fromisoformat(value.strip())
    except ValueError:
        if value.strip().replace(".", "", 1).isdigit() and float(value) > 1e8:
            return float(value)
        raise value_error("bad-value", f'"{shorten(value, 40)}" is no ISO time. Write 2026-03-01T09:00:00') from None


def _with_zone(given: Any, parse: Callable[[Any], datetime]) -> datetime:
    """Returns a time with the zone that it was written in, so that its day stays the speaker's."""
    time = parse(given)
    if not 1 < time.year < 9999:
        raise value_error("bad-value", "its year is out of range")
    if isinstance(given, int | float):  # Seconds since 1970 name no day, so this machine's is taken.
        return time.astimezone()
    return time if time.tzinfo else time.replace(tzinfo=UTC)


_WellFormed = BeforeValidator(lambda value: well_formed(value) if isinstance(value, str) else value)
_Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Name = Annotated[str, _WellFormed, AfterValidator(_name)]
Time = Annotated[datetime, WrapValidator(_with_zone), BeforeValidator(_time)]


class _Row(Frozen):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, value: Any) -> Any:
        """A null or an empty cell is as good as absent."""
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if key == "text" or item not in (None, "")}


class Item(_Row):
    text: Annotated[str, _WellFormed, AfterValidator(_text)]
    id: Name = ""
    kind: Annotated[Kind, _Folded] = "fact"
    type: Annotated[FactType, _Folded] | None = None  # Facts alone have one.
    role: Annotated[Literal["user", "assistant", "tool"], _Folded] | None = None  # Messages alone have one.
    speaker: Name | None = None
    thread: Name | None = None
    time: Time | None = None
    source: Name | None = None  # The id of the message that it came from, or a file's name.
    supersedes: Annotated[list[Name], OneOrMore] = Field([], exclude=True)
    superseded_by: Name | None = None
    user: str | None = None
    agent: str | None = None
    world: str | None = None


def id_of_reflected(source: str | None, claim: str) -> str:
    """Returns the id of a fact that a model drew from a message. By that it is told from one that a person stored."""
    return digest(source, claim)[:12]


class Hit(Item):
    score: float


class Relationship(_Row):
    source: Name
    target: Name
    tags: Annotated[list[Name], OneOrMore] = []
    interactions: int = Field(1, ge=1, lt=2**31)
    user: str | None = None
    agent: str | None = None
    world: str | None = None


class Assessment(_Row):
    name: Name
    result: Any = None
    error: str | None = None
    time: Time
    thread: str | None = None
    run_id: str | None = None
    upto: str | None = None  # The id of the last message that it saw.
    user: str | None = None
    agent: str | None = None
    world: str | None = None


class Filter(_Row):
    kind: Annotated[list[Kind], OneOrMore] = ["fact", "message", "lesson", "feedback"]
    type: FactType | None = None
    thread: Name | None = None
    speaker: Name | None = None
    since: Time | None = None
    until: Time | None = None
    superseded: bool = False


@dataclass(frozen=True)
class Scope:
    """Who is asking or telling. In a world, only what that world's users share is in reach."""

    user: str = DEFAULT_USER
    world: str | None = None
    agent: str | None = None  # None sees every agent's. "" has no name, and sees only what is common to all.
    sees_every_user: bool = False  # An operator also sees the lessons and feedback of each user in a world.

    @property
    def partition(self) -> str:
        """What can be searched together. No search crosses from one partition to another."""
        if self.world is not None:
            return f"world:{self.world}"
        return f"user:{self.user}" if self.user else "knowledge"
