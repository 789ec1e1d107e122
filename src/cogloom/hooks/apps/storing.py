"""Turns LangChain's and LangGraph's values into JSON for the record, and back."""

import base64
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from cogloom.util.secrets import MIN_LENGTH, secrets_in
from cogloom.util.values import map_strings

_SECRET_TYPE = re.compile(rb"\xaepydantic\.types[\xa9\xab]Secret(Str|Bytes)")  # As msgpack names it.
_SERIALIZER = JsonPlusSerializer(allowed_msgpack_modules=True)  # It reads only what the user's own code wrote.


def stored_form(values: list[Any], stand_ins: Mapping[str, str]) -> list[Any] | None:
    """Returns values as JSON, with each secret's stand-in in its place. None if they cannot be stored."""
    try:
        kind, data = _SERIALIZER.dumps_typed(values)
    except TypeError:
        return None
    if kind != "msgpack" or _SECRET_TYPE.search(data):
        return None
    return list(_replaced(_unpacked(data), stand_ins))


def restored(stored: list[Any], stand_ins: Mapping[str, str]) -> list[Any]:
    secrets = {name: secret for secret, name in stand_ins.items()}
    return list(_SERIALIZER.loads_typed(("msgpack", _packed(_replaced(stored, secrets)))))


def stand_ins_for(tool_context: Mapping[str, Any]) -> dict[str, str]:
    """A name for each secret, by which it is put back when it is given again."""
    named = [(each, key, n) for key, value in tool_context.items() for n, each in enumerate(secrets_in(value, key))]
    longest = sorted(named, key=lambda each: -len(each[0]))
    return {secret: f"[secret {key} {n}]" for secret, key, n in longest if len(secret) >= MIN_LENGTH}


def _replaced(data: Any, texts: Mapping[str, str]) -> Any:
    for old, new in texts.items():
        data = map_strings(data, methodcaller("replace", old, new))
    return data


# LangGraph's msgpack is kept as JSON, so that the record can mask secrets in it and store a repeated text once.


@dataclass(frozen=True)
class _Extension:
    code: int
    data: bytes


def _unpacked(data: bytes) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, _Extension):
            return {"$": value.code, "value": _unpacked(value.data)}
        if isinstance(value, bytes):
            return {"$": "bytes", "value": base64.b64encode(value).decode()}
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "value": str(value)}
        if isinstance(value, dict) and ("$" in value or not all(isinstance(key, str) for key in value)):
            return {"$": "pairs", "value": plain(list(value.items()))}
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    return plain(ormsgpack.unpackb(data, ext_hook=_Extension, option=ormsgpack.OPT_NON_STR_KEYS))


def _packed(data: Any) -> bytes:
    def original(value: Any) -> Any:
        if not isinstance(value, dict):
            return [original(item) for item in value] if isinstance(value, list) else value
        match value.get("$"):
            case None:
                return {key: original(item) for key, item in value.items()}
            case "bytes":
                return base64.b64decode(value["value"])
            case "float":
                return float(value["value"])
            case "pairs":
                return {tuple(k) if isinstance(k, list) else k: item for k, item in original(value["value"])}
            case code:
                return ormsgpack.Ext(code, _packed(value["value"]))

    return ormsgpack.packb(original(data), option=ormsgpack.OPT_NON_STR_KEYS)
