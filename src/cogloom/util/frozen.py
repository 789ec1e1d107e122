"""The base of every parsed value, and the bridge between our errors and pydantic's."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainValidator,
    ValidationError,
    ValidationInfo,
)
from pydantic_core import PydanticCustomError

from cogloom.util.errors import InputError


class Frozen(BaseModel):
    # Validators are built on first use, which keeps `cogloom check` quick.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        coerce_numbers_to_str=True,
        arbitrary_types_allowed=True,
        allow_inf_nan=False,
    )


def value_error(code: str, message: str) -> PydanticCustomError:
    """An error for a validator to raise, which `cogloom check` shows with this code and these words."""
    return PydanticCustomError("explained", "{message}", {"code": code, "message": message})


def parsed_by(parse: Callable[[Any, Path], Any]) -> PlainValidator:
    """Validates a setting with `parse(value, folder)`, where folder is that of the graph file."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        try:
            return parse(value, (info.context or {}).get("folder", Path.cwd()))
        except InputError as error:
            raise value_error(error.code, str(error)) from error

    return PlainValidator(validate)


def summarise(error: ValidationError) -> str:
    """Returns pydantic's complaints on one line, without its links."""
    complaints = []
    for detail in error.errors()[:5]:
        if detail["loc"]:
            place = ".".join(map(str, detail["loc"]))
            complaints.append(f"{place}: {detail['msg']}")
        else:
            complaints.append(detail["msg"])
    return "; ".join(complaints).replace("Value error, ", "")


def address_fault(url: str, example: str = "http://localhost:11434/v1") -> str | None:
    """Returns what is wrong with an HTTP address, or None if nothing is."""
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return None
    except ValueError:
        pass
    return f"that is not an HTTP address. Write it like {example}."


def _require_address(url: str) -> str:
    if fault := address_fault(url):
        raise value_error("bad-value", fault)
    return url.strip()


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset | Iterator) else [value]


OneOrMore = BeforeValidator(as_list)  # For a list, of which one item may be given bare.
Version = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]
Address = Annotated[str, AfterValidator(_require_address)]
