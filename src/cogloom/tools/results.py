"""Turns what a tool returned into the data that it holds. This cannot fail, since the tool has done its work."""

import base64
import dataclasses
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set, ValuesView
from typing import Any

from pydantic import BaseModel

from cogloom.util.values import to_json, well_formed

_MAX_DEPTH = 100


def as_data(result: Any, note: Callable[[str], None]) -> Any:
    left_out: dict[str, None] = {}
    within: set[int] = set()

    def convert(value: Any) -> Any:
        if isinstance(value, str):
            return well_formed(value) if type(value) is str else to_json(value)
        if value is None or type(value) is bool or (type(value) is float and math.isfinite(value)):
            return value
        try:
            if id(value) in within or len(within) > _MAX_DEPTH:
                raise ValueError
            within.add(id(value))
            try:
                held = _held(value)
                if isinstance(held, dict):
                    return {_key(convert(key)): convert(item) for key, item in held.items()}
                return [convert(item) for item in held] if isinstance(held, list) else to_json(held, _own_text)
            finally:
                within.remove(id(value))
        except Exception:
            left_out[kind := type(value).__name__] = None
            return f"[{kind}: left out, since it has no form as data]"

    data = convert(result)
    if left_out:
        note(f"Its result has no form as data in part ({', '.join(left_out)}). Return dicts, lists, text and numbers.")
    return data


def _held(value: Any) -> Any:
    """One level of it, as a dict, a list or a single value. Libraries are known by their methods, and not imported."""
    kind = type(value).__name__
    if isinstance(value, dict | list | int):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        try:
            return bytes(value).decode()
        except UnicodeDecodeError:
            return f"data:application/octet-stream;base64,{base64.b64encode(value).decode()}"
    if kind in ("NaTType", "NAType"):
        return None
    if kind == "DataFrame" and hasattr(value, "reset_index"):  # pandas. An index that only counts the rows is no data.
        is_count = value.index.names == [None] and value.index.dtype.kind == "i"
        return (value if is_count else value.reset_index(allow_duplicates=True)).to_dict("records")
    if kind == "Series" and hasattr(value, "index"):
        return value.tolist() if type(value.index).__name__ == "RangeIndex" else value.to_dict()
    if getattr(getattr(value, "dtype", None), "kind", "") == "M":  # numpy's dates, whose `tolist` may give numbers.
        return value.astype("datetime64[us]").tolist()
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
    if isinstance(row := getattr(value, "_mapping", value), Mapping) or callable(getattr(row, "keys", None)):
        return {key: row[key] for key in row.keys()}  # noqa: SIM118  A database's row iterates over its values.
    return list(value) if isinstance(value, tuple | Set | ValuesView | deque | range | Iterator) else value


def _own_text(value: Any) -> str:
    if not any("__str__" in vars(kind) for kind in type(value).__mro__[:-1]):
        raise ValueError("a repr is not what it holds")
    return str(value)


def _key(key: Any) -> str:
    return (
        key
        if isinstance(key, str)
        else ",".join(map(str, key))
        if isinstance(key, list)
        else next(iter(to_json({key: 0})))
    )
