"""Turns what a tool returned into the data that it holds. This cannot fail, since the tool has done its work."""

import base64
import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set, ValuesView
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from cogloom.util.values import to_json, well_formed

_MAX_DEPTH = 100


def as_data(result: Any, note: Callable[[str], None]) -> Any:
    """Returns a tool's result as JSON data. A part that has no such form is left out, and `note` is told."""
    left_out: dict[str, None] = {}  # The names of their types, as an ordered set.
    ancestors: set[int] = set()

    def convert(value: Any) -> Any:
        if isinstance(value, str):
            return well_formed(value) if type(value) is str else to_json(value)
        if value is None or type(value) is bool or (type(value) is float and math.isfinite(value)):
            return value
        if id(value) in ancestors or len(ancestors) > _MAX_DEPTH:
            return leave_out(value)
        ancestors.add(id(value))
        try:
            content = _unwrap(value)
            if isinstance(content, dict):
                return {_format_key(convert(key)): convert(item) for key, item in content.items()}
            if isinstance(content, list):
                return [convert(item) for item in content]
            return to_json(content, _require_text_form)
        except Exception:
            return leave_out(value)
        finally:
            ancestors.remove(id(value))

    def leave_out(value: Any) -> str:
        kind = type(value).__name__
        left_out[kind] = None
        return f"[{kind}: left out, since it has no form as data]"

    data = convert(result)
    if left_out:
        note(f"Its result has no form as data in part ({', '.join(left_out)}). Return dicts, lists, text and numbers.")
    return data


def _unwrap(value: Any) -> Any:
    """Returns the top level of a value as a dict, a list or a single value.

    Libraries are known by their methods, and not imported.
    """
    kind = type(value).__name__
    if isinstance(value, dict | list | int):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return _read_bytes(bytes(value))
    if kind in ("NaTType", "NAType"):
        return None
    if kind == "DataFrame" and hasattr(value, "reset_index"):  # pandas. An index that only counts the rows is no data.
        if value.index.names == [None] and value.index.dtype.kind == "i":
            return value.to_dict("records")
        return value.reset_index(allow_duplicates=True).to_dict("records")
    if kind == "Series" and hasattr(value, "index"):
        return value.tolist() if type(value.index).__name__ == "RangeIndex" else value.to_dict()
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":  # numpy's dates, whose `tolist` may give numbers.
        return value.astype("datetime64[us]").tolist()
    if callable(getattr(type(value), "to_image_content", None)):  # The `Image` of MCP's servers.
        return to_json(value.to_image_content())
    picture = value._repr_png_() if callable(getattr(type(value), "_repr_png_", None)) else None  # Such as Pillow's.
    if isinstance(picture, bytes):
        return _read_bytes(picture)
    if isinstance(value, BaseModel):
        try:
            return to_json(value)
        except ValueError:
            return value.model_dump(by_alias=True)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("to_dicts", "to_pylist", "tolist", "to_list"):  # polars, Arrow and numpy.
        if callable(getattr(value, method, None)):
            return getattr(value, method)()
    row = getattr(value, "_mapping", value)
    if isinstance(row, Mapping) or callable(getattr(row, "keys", None)):
        return {key: row[key] for key in row.keys()}  # noqa: SIM118  A database's row iterates over its values.
    if isinstance(value, tuple | Set | ValuesView | deque | range | Iterator):
        return list(value)
    return value


def _read_bytes(data: bytes) -> str:
    """Returns bytes as the text that they are, or else as a data URL."""
    if not data.startswith(b"%PDF-"):
        with suppress(UnicodeDecodeError):
            return data.decode()
    return f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"


def _require_text_form(value: Any) -> str:
    if not any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
        raise ValueError("a repr is not what it holds")
    return str(value)


def _format_key(key: Any) -> str:
    if isinstance(key, str):
        return key
    if isinstance(key, list):
        return ",".join(map(str, key))
    (as_json_writes_it,) = to_json({key: 0})
    return str(as_json_writes_it)
