"""A LangGraph checkpointer whose every write can go into a run's record, and be read back from there."""

import base64
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import ormsgpack
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from cogloom.util.errors import NodeError
from cogloom.util.secrets import MIN_LENGTH, secrets_in
from cogloom.util.values import map_strings

Entry = dict[str, Any]
_PLACE = ("checkpoint_ns", "checkpoint_id")
_SECRET_TYPE = re.compile(rb"\xaepydantic\.types[\xa9\xab]Secret(Str|Bytes)")  # As msgpack names it.


class _Serializer(JsonPlusSerializer):
    """A graph that has no checkpointer may hold objects that cannot be stored. Those stay in memory."""

    def __init__(self) -> None:
        super().__init__(allowed_msgpack_modules=True)  # It reads only what the user's own graph wrote.
        self._objects: list[Any] = []

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            return super().dumps_typed(obj)
        except TypeError:
            self._objects.append(obj)
            return "object", str(len(self._objects) - 1).encode()

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return self._objects[int(data[1])] if data[0] == "object" else super().loads_typed(data)


class Checkpoints(InMemorySaver):
    def __init__(self) -> None:
        super().__init__(serde=_Serializer())
        self.log: Callable[[Entry], None] = lambda _: None
        self.on_writes: Callable[[str, Sequence[tuple[str, Any]]], None] = lambda *_: None
        self.returned: dict[str, Any] = {}  # By call, what a tool returned before the graph stopped.
        self.stand_ins: dict[str, str] = {}  # By secret.

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        new = {key: value for key, value in checkpoint["channel_values"].items() if key in new_versions}
        self._log("put", config, checkpoint | {"channel_values": new}, metadata, new_versions)
        return super().put(config, checkpoint, metadata, new_versions)

    def put_writes(self, config: Any, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = "") -> None:
        self._log("put_writes", config, list(writes), task_id, task_path)
        super().put_writes(config, writes, task_id, task_path)
        self.on_writes(task_id, writes)

    def restore(self, entries: Sequence[Entry], thread: str) -> None:
        secrets = {name: secret for secret, name in self.stand_ins.items()}
        for entry in (entry for entry in entries if "method" in entry):
            if "arguments" not in entry:
                raise NodeError(
                    "Its LangGraph graph cannot go on, since its state holds a SecretStr, or an object that could not "
                    "be stored. Pass such things in the tool context."
                )
            arguments = self.serde.loads_typed(("msgpack", _packed(_replaced(entry["arguments"], secrets))))
            config = {"configurable": entry["place"] | {"thread_id": thread}}
            if entry["method"] == "keep":
                self.returned.update([arguments])
            else:
                getattr(InMemorySaver, entry["method"])(self, config, *arguments)

    def keep(self, call: str, returned: Any) -> None:
        self._log("keep", {"configurable": {}}, call, returned)

    def _log(self, method: str, config: Any, *arguments: Any) -> None:
        kind, data = self.serde.dumps_typed(list(arguments))
        place = {key: config["configurable"].get(key) for key in _PLACE}
        is_storable = kind == "msgpack" and not _SECRET_TYPE.search(data)
        stored = {"arguments": _replaced(_unpacked(data), self.stand_ins)} if is_storable else {}
        self.log({"method": method, "place": place, **stored})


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
