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
    """Validates data, reporting each mistake and setting it aside. Returns None if nothing valid is left."""
    data = copy_containers(data)
    set_aside: set[At] = set()
    while True:
        try:
            return model.model_validate(data, context={"folder": source.folder})
        except ValidationError as error:
            mistakes = {_locate_error(data, detail): detail for detail in reversed(error.errors())}
        # A misspelt key is put right first, since the key that it stands for will seem to be missing.
        unknown_keys = {place: detail for place, detail in mistakes.items() if detail["type"] == "extra_forbidden"}
        if unknown_keys:
            mistakes = unknown_keys

        for place, detail in mistakes.items():
            is_echo = any(other[: len(place)] == place for other in set_aside)
            if not is_echo:
                explain(model, detail, at, place, source)

        for place in sorted(mistakes, key=len, reverse=True):
            # A key that is missing cannot be set aside, so the mapping that lacks it is.
            faulty = place[:-1] if mistakes[place]["type"] == "missing" else place
            if not faulty:
                return None
            _set_aside(model, data, faulty, at, source, rename=bool(unknown_keys))
            if not unknown_keys:
                set_aside.add(place)


def copy_containers(value: Any) -> Any:
    """Copies a value's dicts and lists alone. A Python graph's functions and models stay the objects they are."""
    if isinstance(value, dict):
        return {key: copy_containers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [copy_containers(item) for item in value]
    return value


def explain(model: type[BaseModel], detail: ErrorDetails, at: At, place: At, source: Source) -> None:
    """Reports one of pydantic's errors in our own words. `place` is within the data, which is at `at` in the source."""
    whole_place = at + place
    key = next((str(part) for part in reversed(whole_place) if isinstance(part, str)), "")
    if detail["type"] == "explained":
        source.report(whole_place, detail["ctx"]["code"], detail["ctx"]["message"])
    elif detail["type"] == "extra_forbidden":
        fix = _suggest_key(key, _keys_at(model, place[:-1]))
        source.report(whole_place, "unknown-key", f'no key "{key}" is known here. {fix}')
    elif detail["type"] == "missing":
        source.report(whole_place, "missing-key", f'"{key}" is missing. Add it.')
    else:
        source.report(whole_place, "bad-value", _describe_bad_value(key, detail))


def _suggest_key(key: str, known: list[str]) -> str:
    if ":" in key:
        return "Put a space after the colon."
    if not known:
        return "Remove it."
    return suggest(key, known)


def _describe_bad_value(key: str, detail: ErrorDetails) -> str:
    if not detail["msg"].startswith("Input should be "):
        return f'"{key}" is wrong: {detail["msg"].removeprefix("Value error, ")}.'
    wanted = _EXPECTED.get(detail["type"]) or detail["msg"].removeprefix("Input should be ").split(", unable")[0]
    if key in ("api_key", "headers"):  # A secret is not quoted.
        return f'"{key}" should be {wanted}.'
    given = "nothing" if detail["input"] is None else shorten(repr(detail["input"]), 40)
    return f'"{key}" should be {wanted}, not {given}.'


def _locate_error(data: Any, detail: ErrorDetails) -> At:
    """Returns an error's place in the data, without the steps that pydantic adds for unions and short forms."""
    place: At = ()
    part: Any
    for part in detail["loc"]:
        if isinstance(data, dict) and part not in data and detail["type"] == "missing":
            return (*place, part)
        is_key = isinstance(data, dict) and part in data
        is_index = isinstance(data, list) and isinstance(part, int)
        if not is_key and not is_index:
            break
        data = data[part]
        place = (*place, part)
    return place


def _set_aside(model: type[BaseModel], data: Any, place: At, at: At, source: Source, rename: bool) -> None:
    """Removes a faulty value from the data. With `rename`, it moves to the key that was probably meant."""
    for part in place[:-1]:
        data = data[part]
    if isinstance(data, list):
        data.clear()
    elif place[-1] in data:
        value = data.pop(place[-1])
        meant = closest(str(place[-1]), _keys_at(model, place[:-1])) if rename else None
        if meant and meant not in data and value is not None:
            data[meant] = value
            line = source.lines.get(at + place)
            if line:
                source.lines[*at, *place[:-1], meant] = line


def _keys_at(annotation: Any, place: At) -> list[str]:
    """Returns the keys that a type allows at a place within it."""
    while get_origin(annotation) not in (None, dict, list):
        annotation = get_args(annotation)[0]  # Optional and Annotated put the type first.
    if get_origin(annotation) and place:
        return _keys_at(get_args(annotation)[-1], place[1:])
    fields = {field.alias or name: field for name, field in getattr(annotation, "model_fields", {}).items()}
    if not place:
        return list(fields)
    if place[0] not in fields:
        return []
    return _keys_at(fields[place[0]].annotation, place[1:])
