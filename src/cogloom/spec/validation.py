"""Validates declared data and carries on past each mistake, so that all of them are reported at once."""

from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from cogloom.spec.source import At, Source
from cogloom.util.errors import closest, suggest
from cogloom.util.values import shorten

M = TypeVar("M", bound=BaseModel)
_EXPECTED = {
    "dict_type": "keys and values",
    "model_type": "keys and values",
    "list_type": "a list",
    "string_type": "text",
}


def parse(model: type[M], data: dict[str, Any], at: At, source: Source) -> M | None:
    """What can be made of the data once its mistakes are reported and set aside."""
    data = copied(data)
    set_aside: set[At] = set()
    while True:
        try:
            return model.model_validate(data, context={"folder": source.folder})
        except ValidationError as error:
            details = {_existing(data, detail): detail for detail in reversed(error.errors())}
        # A misspelt key is put right first, since the key that it stands for will seem to be missing.
        unknown = {place: detail for place, detail in details.items() if detail["type"] == "extra_forbidden"}
        for place, detail in (unknown or details).items():
            is_echo = any(other[: len(place)] == place for other in set_aside)
            if not is_echo:
                explain(model, detail, at, place, source)
        for place, detail in sorted((unknown or details).items(), key=lambda item: -len(item[0])):
            is_missing = detail["type"] == "missing"
            if len(place) <= is_missing:
                return None
            _set_aside(model, data, place[:-1] if is_missing else place, at, source, rename=bool(unknown))
            set_aside |= set() if unknown else {place}


def copied(value: Any) -> Any:
    """A copy of the containers alone. A Python graph's functions and models stay the objects they are."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def explain(model: type[BaseModel], detail: ErrorDetails, at: At, place: At, source: Source) -> None:
    key = next((str(part) for part in reversed(at + place) if isinstance(part, str)), "")
    if detail["type"] == "explained":
        code, message = detail["ctx"]["code"], detail["ctx"]["message"]
    elif detail["type"] == "extra_forbidden":
        known = _keys_at(model, place[:-1])
        fix = "Put a space after the colon." if ":" in key else suggest(key, known, "" if known else "Remove it.")
        code, message = "unknown-key", f'no key "{key}" is known here. {fix}'
    elif detail["type"] == "missing":
        code, message = "missing-key", f'"{key}" is missing. Add it.'
    else:
        wanted = _EXPECTED.get(detail["type"]) or detail["msg"].removeprefix("Input should be ").split(", unable")[0]
        given = "nothing" if detail["input"] is None else shorten(repr(detail["input"]), 40)
        given = "" if key in ("api_key", "headers") else f", not {given}"
        code, message = "bad-value", f'"{key}" should be {wanted}{given}.'
        if not detail["msg"].startswith("Input should be "):
            message = f'"{key}" is wrong: {detail["msg"].removeprefix("Value error, ")}.'
    source.report(at + place, code, message)


def _existing(data: Any, detail: ErrorDetails) -> At:
    """The error's place in the data, without the steps that pydantic adds for unions and short forms."""
    place: At = ()
    part: Any
    for part in detail["loc"]:
        if isinstance(data, dict) and part not in data and detail["type"] == "missing":
            return (*place, part)
        if not ((isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int))):
            break
        data, place = data[part], (*place, part)
    return place


def _set_aside(model: type[BaseModel], data: Any, place: At, at: At, source: Source, rename: bool) -> None:
    for part in place[:-1]:
        data = data[part]
    if isinstance(data, list):
        data.clear()
    elif place[-1] in data:
        value = data.pop(place[-1])
        meant = closest(str(place[-1]), _keys_at(model, place[:-1])) if rename else None
        if meant and meant not in data and value is not None:
            data[meant] = value
            if line := source.lines.get(at + place):
                source.lines[*at, *place[:-1], meant] = line


def _keys_at(annotation: Any, place: At) -> list[str]:
    while get_origin(annotation) not in (None, dict, list):
        annotation = get_args(annotation)[0]  # Optional and Annotated put the type first.
    if get_origin(annotation) and place:
        return _keys_at(get_args(annotation)[-1], place[1:])
    fields = {field.alias or name: field for name, field in getattr(annotation, "model_fields", {}).items()}
    if not place:
        return list(fields)
    return _keys_at(fields[place[0]].annotation, place[1:]) if place[0] in fields else []
