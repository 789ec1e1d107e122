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


Encoded = dict[tuple[int, bytes], Any]  # The JSON of objects, such as messages, by their msgpack.


def stored_form(values: list[Any], stand_ins: Mapping[str, str], known: Encoded | None = None) -> list[Any] | None:
    """Returns values as JSON, with each secret's stand-in in its place. None if they cannot be stored.

    Calls that share `known` give the same JSON object for an equal message, so each is converted and packed once.
    """
    try:
        kind, data = _SERIALIZER.dumps_typed(values)
    except TypeError:
        return None
    if kind != "msgpack" or _SECRET_TYPE.search(data):
        return None
    present = {secret: name for secret, name in stand_ins.items() if secret.encode(errors="replace") in data}
    return list(_replace_texts(_msgpack_to_json(data, {} if known is None else known), present))


def restored(stored: list[Any], stand_ins: Mapping[str, str]) -> list[Any]:
    secrets = {name: secret for secret, name in stand_ins.items()}
    return list(_SERIALIZER.loads_typed(("msgpack", _json_to_msgpack(_replace_texts(stored, secrets)))))


def stand_ins_for(tool_context: Mapping[str, Any]) -> dict[str, str]:
    """Returns a name for each secret in a tool context, by which it is put back when it is given again.

    The longest secrets come first, so that one which holds another is replaced whole.
    """
    named = []
    for key, value in tool_context.items():
        for number, secret in enumerate(secrets_in(value, key)):
            if len(secret) >= MIN_LENGTH:
                named.append((secret, f"[secret {key} {number}]"))
    return dict(sorted(named, key=lambda pair: -len(pair[0])))


def _replace_texts(data: Any, texts: Mapping[str, str]) -> Any:
    for old, new in texts.items():
        data = map_strings(data, methodcaller("replace", old, new))
    return data


# LangGraph's msgpack is kept as JSON, so that the record can mask secrets in it and store a repeated text once.


@dataclass(frozen=True)
class _Extension:
    code: int
    data: bytes


def _msgpack_to_json(data: bytes, known: Encoded) -> Any:
    return _encode(ormsgpack.unpackb(data, ext_hook=_Extension, option=ormsgpack.OPT_NON_STR_KEYS), known)


def _encode(value: Any, known: Encoded) -> Any:
    """Returns a value as JSON. What JSON has no form for becomes {"$": its kind, "value": ...}."""
    if isinstance(value, _Extension):
        key = (value.code, value.data)
        if key not in known:
            known[key] = {"$": value.code, "value": _msgpack_to_json(value.data, known)}
        return known[key]
    if isinstance(value, bytes):
        return {"$": "bytes", "value": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "value": str(value)}
    if isinstance(value, dict) and ("$" in value or not all(isinstance(key, str) for key in value)):
        return {"$": "pairs", "value": _encode(list(value.items()), known)}
    if isinstance(value, dict):
        return {key: _encode(item, known) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item, known) for item in value]
    return value


def _json_to_msgpack(data: Any) -> bytes:
    return ormsgpack.packb(_decode(data), option=ormsgpack.OPT_NON_STR_KEYS)


def _decode(value: Any) -> Any:
    """Undoes `_encode`."""
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    match value.get("$"):
        case None:
            return {key: _decode(item) for key, item in value.items()}
        case "bytes":
            return base64.b64decode(value["value"])
        case "float":
            return float(value["value"])
        case "pairs":
            return {tuple(key) if isinstance(key, list) else key: item for key, item in _decode(value["value"])}
        case code:
            return ormsgpack.Ext(code, _json_to_msgpack(value["value"]))
